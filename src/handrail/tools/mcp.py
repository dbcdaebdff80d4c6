"""MCP servers' tools: offered directly if they come in time and are small, else through one `mcp` tool."""

import asyncio
import base64
import contextlib
import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from handrail.core.access import Access, Use
from handrail.core.errors import HandrailError, ToolError, require_extra
from handrail.core.events import Notice
from handrail.core.hooks import Hook
from handrail.core.messages import Arguments, ToolSchema
from handrail.core.registry import ToolRegistry
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.core.turn import Turn
from handrail.knowledge.mcp import McpServer, load_sdk
from handrail.settings.table import Settings
from handrail.workspace.pictures import picture

if TYPE_CHECKING:
    from mcp import types

PATIENCE_SECONDS = 3
SCHEMA_BYTES = 16_000


class McpTools(Hook):
    def __init__(self, settings: Settings, registry: ToolRegistry) -> None:
        self._settings = settings
        self._registry = registry
        self._servers: dict[str, McpServer] = {}
        self._late: list[McpServer] = []
        self._is_offered = False

    async def begin(self, turn: Turn) -> None:
        if self._is_offered:
            return
        try:
            require_extra("mcp", "mcp")
        except HandrailError as error:
            turn.emit(Notice(f"The MCP servers were not started. {error}", "warning"))
        else:
            await load_sdk()
            entries = {
                name: entry for name, entry in self._settings.mcp_servers.items() if not entry.get("disabled")
            }
            self._servers = self._servers or {
                name: McpServer(name, entries[name], self._settings) for name in entries
            }
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    for server in self._servers.values():
                        await server.settled.wait()
            self._offer(turn)
        self._is_offered = True

    async def before_step(self, turn: Turn) -> Sequence[str]:
        for server in [server for server in self._late if server.settled.is_set()]:
            self._late.remove(server)
            if server.problem:
                turn.emit(Notice(f"The MCP server {server.name} failed: {server.problem}", "warning"))
        return ()

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))

    async def mcp(self, server: str, tool: str = "", arguments: dict[str, Any] | None = None) -> Output:
        if (found := self._servers.get(server)) is None:
            raise ToolError(f"The servers are: {', '.join(self._servers)}.")
        await found.settled.wait()
        if found.problem:
            raise ToolError(f"The MCP server {server} failed: {found.problem}")
        if (wanted := next((each for each in found.tools if each.name == tool), None)) is None:
            lines = (
                f"{each.name}: {' '.join((each.description or '').split())[:150]}" for each in found.tools
            )
            return Output("\n".join(lines), ok=not tool)
        if arguments is None:
            return Output(msgspec.json.encode(_schema(found, wanted)).decode())
        return await _call(found, wanted.name, arguments)

    def _indirect_access(self, server: str, tool: str, arguments: Arguments | None) -> list[Access]:
        """A call is a use of the server's tool, which counts as writing unless it is known to only read."""
        if arguments is None or server not in self._servers:
            return []
        reads = any(
            each.name == tool and _effect(each) is Effect.READ for each in self._servers[server].tools
        )
        return [Use(_name(server, tool), writes=not reads)]

    def _offer(self, turn: Turn) -> None:
        room, indirect = SCHEMA_BYTES, []
        self._late = list(self._servers.values())
        for server in self._servers.values():
            size = len(msgspec.json.encode([_schema(server, tool) for tool in server.tools]))
            if not server.settled.is_set():
                turn.emit(
                    Notice(f"The MCP server {server.name} is slow to start; the work goes on.", "warning")
                )
            if not server.settled.is_set() or size > room:
                indirect.append(server.name)
            elif not server.problem:
                room -= size
                for tool in server.tools:
                    run = functools.partial(_run, server, tool.name)
                    self._registry.add(Tool(_schema(server, tool), run, _effect(tool)))
        if indirect:
            about = (
                f"Use the MCP servers {', '.join(indirect)}. With server alone it lists the tools, with tool too "
                "it shows that tool's schema, and with arguments too it calls it."
            )
            self._registry.add(
                tool_from(self.mcp, _indirect_effect, self._indirect_access, description=about)
            )


def _name(server: str, tool: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", f"mcp__{server}__{tool}")[:64]


def _schema(server: McpServer, tool: "types.Tool") -> ToolSchema:
    parameters = {name: value for name, value in tool.input_schema.items() if name != "$schema"}
    return {
        "name": _name(server.name, tool.name),
        "description": tool.description or "",
        "parameters": parameters,
    }


def _effect(tool: "types.Tool") -> Effect:
    return Effect.READ if tool.annotations and tool.annotations.read_only_hint else Effect.WRITE


def _indirect_effect(arguments: Arguments) -> Effect:
    return Effect.READ if arguments.get("arguments") is None else Effect.WRITE


async def _run(server: McpServer, tool: str, invocation: Invocation) -> Output:
    return await _call(server, tool, invocation.call.arguments)


async def _call(server: McpServer, tool: str, arguments: Arguments) -> Output:
    result = await server.call(tool, arguments)
    texts, images = [], []
    for part in result.content:
        if part.type == "image":
            images.append(picture(base64.b64decode(part.data)))
        else:
            texts.append(getattr(getattr(part, "resource", part), "text", f"[{part.type} content]"))
    structured = msgspec.json.encode(result.structured_content).decode() if result.structured_content else ""
    return Output("\n".join(texts) or structured, not result.is_error, tuple(images))
