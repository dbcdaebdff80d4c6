"""One MCP server: what it offers, and requests that outlast its sessions."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.settings.table import Settings
from handrail.tools.mcp.connection import CALL_SECONDS, CONNECT_SECONDS, Connection

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

MAX_PAGES = 100
T = TypeVar("T")


class McpServer:
    """Starts in the background. Once `settled` is set, it has its `tools` or a `problem`."""

    def __init__(self, name: str, config: Mapping[str, Any], settings: Settings) -> None:
        self.name = name
        self.tools: list[Tool] = []
        self.instructions = ""
        self.has_resources = self.has_prompts = False
        self.problem = ""
        self.settled = asyncio.Event()
        self._config, self._settings = config, settings
        self._connection: Connection | None = None
        self._opened: list[Connection] = []
        """Former connections stay open too, since other requests may still be under way on them."""
        self._starting = asyncio.create_task(self.start())

    @property
    def wants_login(self) -> bool:
        return bool(self.problem and self._connection and self._connection.wants_login)

    async def request(self, send: Callable[["Client"], Awaitable[T]], may_repeat: bool = True) -> T:
        """Send a request, on a new connection if the last one is lost.

        It is repeated only if the session had expired, which means that the server did nothing.
        """
        from mcp import ConnectionClosedError

        if self._connection is None or self._connection.problem:
            self._connection = Connection(self.name, self._config, self._settings)
            self._opened.append(self._connection)
        connection = self._connection
        await connection.settled.wait()
        if connection.client is None:
            raise ToolError(
                tr_both("The MCP server {name} failed: {problem}", name=self.name, problem=connection.problem)
            )
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await send(connection.client)
        except Exception as error:
            has_expired = connection.has_expired(error)
            if self._connection is connection and (has_expired or isinstance(error, ConnectionClosedError)):
                self._connection = None
            if has_expired and may_repeat:
                return await self.request(send, may_repeat=False)
            raise ToolError(
                tr_both(
                    "The MCP server {name} failed: {error}", name=self.name, error=connection.explain(error)
                )
            ) from None

    async def listing(
        self, kind: Literal["tools", "resources", "resource_templates", "prompts"]
    ) -> list[Any]:
        """All pages of one of the server's lists."""

        async def read_pages(client: "Client") -> list[Any]:
            read_page = {
                "tools": client.list_tools,
                "resources": client.list_resources,
                "resource_templates": client.list_resource_templates,
                "prompts": client.list_prompts,
            }[kind]
            items, cursor = [], None
            for _ in range(MAX_PAGES):
                page: Any = await asyncio.wait_for(read_page(cursor=cursor), CONNECT_SECONDS)
                items += getattr(page, kind)
                if not (cursor := page.next_cursor):
                    break
            return items

        return await self.request(read_pages)

    async def aclose(self) -> None:
        self._starting.cancel()
        await asyncio.gather(*(connection.aclose() for connection in self._opened))

    async def start(self) -> None:
        """Find out what it offers. That is worth doing again once the user has signed in."""

        async def read_greeting(client: "Client") -> bool:
            capabilities = client.server_capabilities
            self.instructions = (client.instructions or "").strip()
            self.has_resources, self.has_prompts = bool(capabilities.resources), bool(capabilities.prompts)
            return bool(capabilities.tools) or not (self.has_resources or self.has_prompts)

        try:
            if await self.request(read_greeting):
                self.tools = await self.listing("tools")
            self.problem = ""
        except ToolError as error:
            self.problem = str(error)
        finally:
            self.settled.set()
