"""One MCP server, connected in the background through the official SDK."""

import asyncio
import contextlib
import importlib
import re
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from handrail.core.errors import SettingsError, ToolError
from handrail.safety.environment import command_environment, own_program
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, Tool

CONNECT_SECONDS = 60
CALL_SECONDS = 300


class Entry(msgspec.Struct):
    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}


async def load_sdk() -> None:
    """Off the event loop, since it takes about a second."""
    import logging

    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())  # a failure is reported once, in words
    await asyncio.to_thread(importlib.import_module, "mcp")


class McpServer:
    def __init__(self, name: str, entry: Mapping[str, Any], settings: Settings) -> None:
        self.name = name
        self.tools: list[Tool] = []
        self.problem = ""
        self.settled = asyncio.Event()
        self._settings = settings
        self._client: Client | None = None
        self._task = asyncio.create_task(self._live(entry))

    async def call(self, tool: str, arguments: dict[str, Any]) -> "CallToolResult":
        if self._client is None:
            raise ToolError(f"The MCP server {self.name} is not running: {self.problem}.")
        return await self._client.call_tool(tool, arguments, read_timeout_seconds=CALL_SECONDS)

    async def aclose(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task], timeout=8)

    async def _live(self, entry: Mapping[str, Any]) -> None:
        """The SDK wants its connection opened and closed by one task."""
        from mcp import Client

        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(CONNECT_SECONDS) as deadline, contextlib.AsyncExitStack() as stack:
                    client = await stack.enter_async_context(Client(await self._transport(entry, log, stack)))
                    page = await client.list_tools()
                    self.tools = list(page.tools)
                    while page.next_cursor:
                        page = await client.list_tools(cursor=page.next_cursor)
                        self.tools += page.tools
                    deadline.reschedule(None)
                    self._client = client
                    self.settled.set()
                    await asyncio.Future()
            except Exception as error:
                log.seek(0)
                self.problem = " ".join(f"{_cause(error)} {log.read()[-300:]}".split())
            finally:
                self._client = None
                self.settled.set()

    async def _transport(self, raw: Mapping[str, Any], log: Any, stack: contextlib.AsyncExitStack) -> Any:
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        from handrail.llm.http import open_client

        entry = msgspec.convert(self._expanded(raw), Entry)
        if entry.command:
            words = [entry.command, *entry.args]
            if setpriv := own_program("setpriv", self._settings):  # it dies with handrail, however that ends
                words[:0] = [str(setpriv), "--pdeathsig=KILL"]
            variables = command_environment(self._settings) | entry.env
            parameters = StdioServerParameters(
                command=words[0], args=words[1:], env=variables, cwd=self._settings.workdir
            )
            return stdio_client(parameters, log)
        if not entry.url.startswith("http"):
            raise SettingsError("it needs a command, or an http url")
        if entry.type == "sse":
            return sse_client(entry.url, entry.headers)
        client = await stack.enter_async_context(open_client(entry.url, self._settings.environ, CALL_SECONDS))
        client.headers.update(entry.headers)
        return streamable_http_client(entry.url, http_client=client)

    def _expanded(self, value: Any) -> Any:
        def variable(found: re.Match[str]) -> str:
            if (text := self._settings.environ.get(found[1]) or found[2]) is None:
                raise SettingsError(f"the variable {found[1]} is not set")
            return text

        if isinstance(value, Mapping):
            return {name: self._expanded(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item) for item in value]
        return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", variable, str(value))


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return "it did not answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
