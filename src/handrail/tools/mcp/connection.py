"""One session with an MCP server, through the official SDK."""

import asyncio
import contextlib
import importlib
import logging
import re
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from handrail.core.errors import SettingsError
from handrail.core.language import tr_both
from handrail.core.text import clip_middle
from handrail.llm.http import open_client
from handrail.safety.environment import command_environment, own_program
from handrail.settings.files import read_variables
from handrail.settings.table import Settings
from handrail.tools.mcp.login import stored_login

if TYPE_CHECKING:
    import httpx2
    from mcp import Client

CONNECT_SECONDS = 60
CALL_SECONDS = 300


class ServerConfig(msgspec.Struct, rename={"env_file": "envFile"}):
    """One entry of `mcp_servers`."""

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}


def read_config(entry: Mapping[str, Any], settings: Settings) -> ServerConfig:
    """The entry with each ${NAME} and ${NAME:-default} filled in, and VS Code's variables too."""
    folders = dict.fromkeys(("workspaceFolder", "CLAUDE_PROJECT_DIR"), settings.workdir)
    variables = {**settings.environ, **folders, "userHome": settings.user_home}

    def variable(found: re.Match[str]) -> str:
        name = re.sub(r"\W", "_", found[2]).upper() if found[1] == "input:" else found[2]
        if (text := variables.get(name) or found[3]) is None:
            raise SettingsError(tr_both("the variable {name} is not set", name=name))
        return str(text)

    def expanded(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: expanded(item) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return list(map(expanded, value))
        return re.sub(r"\$\{(env:|input:)?([\w.-]+)(?::-([^}]*))?\}", variable, str(value))

    return msgspec.convert(expanded(entry), ServerConfig)


async def load_sdk() -> None:
    """Import the SDK off the event loop, since that takes about a second."""
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())  # a failure is reported once, in words
    for module in ("mcp", "jsonschema"):
        await asyncio.to_thread(importlib.import_module, module)


async def _mend(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Mend the slips that servers make, for one of which the SDK would discard a whole list or result."""
    result = await send(message)
    if message.method == "tools/list":
        for tool in result.get("tools") or ():
            schema = {
                key: value for key, value in (tool.get("inputSchema") or {}).items() if value is not None
            }
            tool["inputSchema"] = schema | {"type": "object"}
            tool.pop("outputSchema", None)
    elif message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        result["content"] = list(map(_known_part, result.get("content") or ()))
    return result


def _known_part(part: Any) -> Any:
    """A part of a result or, if the SDK cannot read it, its JSON as text."""
    from mcp.types import CallToolResult

    try:
        CallToolResult.model_validate({"content": [part]})
    except ValueError:
        return {"type": "text", "text": clip_middle(msgspec.json.encode(part).decode(), 10_000)}
    return part


class Connection:
    """Connects in the background. Once `settled` is set, it has a `client` or a `problem`."""

    def __init__(self, name: str, config: Mapping[str, Any], settings: Settings) -> None:
        self.client: Client | None = None
        self.problem = ""
        self.settled = asyncio.Event()
        self.wants_login = False
        self._name = name
        self._settings = settings
        self._status = 0
        self._uses_oauth = False
        self._task = asyncio.create_task(self._hold_open(config))

    def explain(self, error: BaseException) -> str:
        """Why a request failed. The SDK does not pass on the HTTP status."""
        from mcp.client.oauth import AuthorizationRequiredError

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError) or (self._status == 401 and self._uses_oauth):
            self.wants_login = True
            return tr_both(
                "it wants authorization. Sign in with OAuth by typing /mcp login {name}, or give it a token in headers",
                name=self._name,
            )
        if self._status in (401, 403):
            return tr_both(
                "it refuses access (HTTP {status}). Check the token in its headers, or what your account may do",
                status=self._status,
            )
        if isinstance(error, TimeoutError):
            return tr_both("it did not answer")
        status = f" (HTTP {self._status})" if self._status >= 400 else ""
        return (str(error) or type(error).__name__) + status

    def has_expired(self, error: Exception) -> bool:
        """Whether the server has forgotten the session. It should say so with 404, and many do with 400."""
        from mcp import SessionNotFoundError

        return isinstance(error, SessionNotFoundError) or (
            self._status == 400 and "session" in str(error).lower()
        )

    async def aclose(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task], timeout=8)

    async def _hold_open(self, config: Mapping[str, Any]) -> None:
        """Connect, and stay so until cancelled. The SDK wants one task to open and close a connection."""
        from mcp import Client

        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(CONNECT_SECONDS) as deadline, contextlib.AsyncExitStack() as stack:
                    transport = await self._transport(read_config(config, self._settings), log, stack)
                    # Only the model reads a result, so one that strays from its schema is still of use.
                    client = Client(transport, middleware=[_mend], validate_tool_results=False)
                    self.client = await stack.enter_async_context(client)
                    deadline.reschedule(None)
                    self.settled.set()
                    await asyncio.Future()
            except Exception as error:
                log.seek(0)
                self.problem = " ".join(f"{self.explain(error)} {log.read()[-300:]}".split())
            finally:
                self.client = None
                self.settled.set()

    async def _transport(self, config: ServerConfig, log: TextIO, stack: contextlib.AsyncExitStack) -> Any:
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        if config.command:
            words = [config.command, *config.args]
            if setpriv := own_program("setpriv", self._settings):  # it dies with handrail, however that ends
                words[:0] = [str(setpriv), "--pdeathsig=KILL"]
            root = self._settings.workdir
            from_file = read_variables(root / config.env_file) if config.env_file else {}
            variables = command_environment(self._settings) | from_file | config.env
            parameters = StdioServerParameters(
                command=words[0], args=words[1:], env=variables, cwd=root / config.cwd
            )
            return stdio_client(parameters, log)
        if not config.url.startswith("http"):
            raise SettingsError(tr_both("it needs a command, or an http url"))
        http = open_client(config.url, self._settings.environ, CALL_SECONDS)
        http.headers.update(config.headers)
        if "authorization" not in http.headers and not http.build_request("GET", config.url).url.userinfo:
            http.auth, self._uses_oauth = stored_login(config.url, self._settings), True
        http.event_hooks["response"].append(self._note_status)
        if config.type == "sse":
            return sse_client(
                config.url, httpx_client_factory=lambda headers=None, timeout=None, auth=None: http
            )
        return streamable_http_client(config.url, http_client=await stack.enter_async_context(http))

    async def _note_status(self, response: "httpx2.Response") -> None:
        """Keep the status of the last message sent, or of the request that opens an SSE stream."""
        if response.request.method == "POST" or not self._status:
            self._status = response.status_code
