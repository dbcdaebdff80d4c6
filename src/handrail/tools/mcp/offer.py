"""Offering MCP servers to the model: tools directly if they come in time and fit, all else through `mcp`."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from handrail.core.access import Access, Use
from handrail.core.errors import HandrailError, ToolError, require_extra
from handrail.core.events import Event, Notice
from handrail.core.hooks import Hook
from handrail.core.language import tr, tr_both
from handrail.core.messages import Arguments, ToolSchema, UserMessage
from handrail.core.registry import ToolRegistry
from handrail.core.text import clip_middle
from handrail.core.tools import Effect, Output, Tool, tool_from
from handrail.core.turn import Turn
from handrail.settings.table import Settings
from handrail.tools.mcp.connection import load_sdk
from handrail.tools.mcp.content import content_output, result_output
from handrail.tools.mcp.schemas import portable_schema, tool_name
from handrail.tools.mcp.server import McpServer

if TYPE_CHECKING:
    from mcp import types

PATIENCE_SECONDS = 3
SCHEMA_BYTES = 16_000
INSTRUCTION_CHARACTERS = 4_000
ABOUT = (
    "Use the MCP servers {}. With server alone it lists the tools, resources and prompts. With tool it shows "
    "that tool's schema, and with arguments too it calls it. With resource, a URI, it reads that. With prompt "
    "and its arguments it gets that prompt."
)


class McpTools(Hook):
    """Starts the servers at the first turn, and adds their tools to the registry once."""

    def __init__(self, settings: Settings, registry: ToolRegistry) -> None:
        self._settings = settings
        self._registry = registry
        self._servers: dict[str, McpServer] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._unreported: list[McpServer] = []
        self._notes_given: set[str] = set()
        self._is_offered = False

    def restore(self, events: Sequence[Event]) -> None:
        self._notes_given = {
            note for event in events if isinstance(event, UserMessage) for note in event.notes
        }

    async def begin(self, turn: Turn) -> None:
        if self._is_offered:
            return
        try:
            require_extra("mcp", "mcp")
        except HandrailError as error:
            turn.emit(Notice(tr("The MCP servers were not started. {error}", error=error), "warning"))
        else:
            await self._start_servers()
            self._offer(turn)
        self._is_offered = True

    async def before_step(self, turn: Turn) -> Sequence[str]:
        for server in [server for server in self._unreported if server.settled.is_set()]:
            self._unreported.remove(server)
            if server.problem:
                turn.emit(Notice(server.problem, "warning"))
        notes = [note for note in self.pinned_notes() if note not in self._notes_given]
        self._notes_given.update(notes)
        return notes

    def pinned_notes(self) -> Sequence[str]:
        return [
            f"The MCP server {server.name} says this about its use:\n"
            + clip_middle(server.instructions, INSTRUCTION_CHARACTERS)
            for server in self._servers.values()
            if server.instructions
        ]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))

    async def mcp(
        self,
        server: str,
        tool: str = "",
        arguments: dict[str, Any] | None = None,
        resource: str = "",
        prompt: str = "",
    ) -> Output:
        if (found := self._servers.get(server)) is None:
            raise ToolError(tr_both("The servers are: {names}.", names=", ".join(self._servers)))
        await found.settled.wait()
        if found.wants_login:
            await found.start()
        if found.problem:
            raise ToolError(found.problem)
        if tool:
            return await _use_tool(found, tool, arguments)
        if resource:
            contents = (await found.request(lambda client: client.read_resource(resource))).contents
            return await asyncio.to_thread(content_output, contents)
        if prompt:
            words = {name: str(value) for name, value in (arguments or {}).items()}
            messages = (await found.request(lambda client: client.get_prompt(prompt, words))).messages
            return await asyncio.to_thread(content_output, [message.content for message in messages])
        return Output(await _catalogue(found))

    def _mcp_access(
        self, server: str, tool: str, arguments: Arguments | None, resource: str, prompt: str
    ) -> list[Access]:
        """A call is a use of the server's tool, which counts as writing unless it is known to only read."""
        if server not in self._servers:
            return []
        if tool and arguments is not None:
            reads = any(
                each.name == tool and _effect(each) is Effect.READ for each in self._servers[server].tools
            )
            name = self._names.get((server, tool)) or tool_name(server, tool)
            return [Use(name, writes=not reads, is_outside=True)]
        if not tool and (resource or prompt):
            return [Use(tool_name(server, "resource" if resource else "prompt"), writes=False)]
        return []

    async def _start_servers(self) -> None:
        await load_sdk()
        for name, config in self._settings.mcp_servers.items():
            # An interrupted turn may have started it.
            if not config.get("disabled") and name not in self._servers:
                self._servers[name] = McpServer(name, config, self._settings)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                for server in self._servers.values():
                    await server.settled.wait()

    def _offer(self, turn: Turn) -> None:
        room, indirect = SCHEMA_BYTES, []
        self._unreported = list(self._servers.values())
        for server in self._servers.values():
            if not server.settled.is_set():
                text = tr("The MCP server {name} is slow to start; the work goes on.", name=server.name)
                turn.emit(Notice(text, "warning"))
                indirect.append(server.name)
                continue
            tools = self._direct_tools(server, room)
            room -= _size(tools)
            for tool in tools:
                self._registry.add(tool)
            has_more = len(tools) < len(server.tools) or server.has_resources or server.has_prompts
            if has_more or server.wants_login:
                indirect.append(server.name)
        if indirect:
            about = ABOUT.format(", ".join(indirect))
            self._registry.add(tool_from(self.mcp, _mcp_effect, self._mcp_access, description=about))

    def _direct_tools(self, server: McpServer, room: int) -> list[Tool]:
        """The server's tools that providers take, or none if together they pass `room` bytes."""
        tools = []
        for tool in server.tools:
            name = tool_name(server.name, tool.name, self._names.values())
            self._names[server.name, tool.name] = name
            if schema := portable_schema(name, tool):
                tools.append(_direct(server, tool, schema))
            if _size(tools) > room:
                return []
        return tools


def _size(tools: Sequence[Tool]) -> int:
    return sum(len(msgspec.json.encode(tool.schema)) for tool in tools)


def _effect(tool: "types.Tool") -> Effect:
    return Effect.READ if tool.annotations and tool.annotations.read_only_hint else Effect.WRITE


def _direct(server: McpServer, tool: "types.Tool", schema: ToolSchema) -> Tool:
    use = Use(schema["name"], writes=_effect(tool) is Effect.WRITE, is_outside=True)
    return Tool(
        schema, lambda run: _use_tool(server, tool.name, run.call.arguments), _effect(tool), lambda _: [use]
    )


def _mcp_effect(arguments: Arguments) -> Effect:
    return Effect.WRITE if arguments.get("tool") and arguments.get("arguments") is not None else Effect.READ


async def _use_tool(server: McpServer, name: str, arguments: Arguments | None) -> Output:
    """Call a tool, or without `arguments` describe it."""
    if (tool := next((each for each in server.tools if each.name == name), None)) is None:
        raise ToolError(
            tr_both(
                "{server} has no tool {name}. It has:\n{tools}",
                server=server.name,
                name=name,
                tools=await _catalogue(server),
            )
        )
    if arguments is None:
        about = {"name": name, "description": tool.description or "", "parameters": tool.input_schema}
        return Output(msgspec.json.encode(about).decode())
    result = await server.request(lambda client: client.call_tool(name, arguments))
    return await asyncio.to_thread(result_output, result)


async def _catalogue(server: McpServer) -> str:
    """A line for each of the server's tools, prompts and resources."""
    named = [(tool.name, tool.description) for tool in server.tools]
    if server.has_prompts:
        for each in await server.listing("prompts"):
            arguments = ", ".join(argument.name for argument in each.arguments or ())
            named.append((f"prompt {each.name}({arguments})", each.description))
    if server.has_resources:
        with contextlib.suppress(ToolError):  # a server with resources need not have templates
            templates = await server.listing("resource_templates")
            named += [(f"resource {each.uri_template}", each.description or each.name) for each in templates]
        resources = await server.listing("resources")
        named += [(f"resource {each.uri}", each.description or each.name) for each in resources]
    return "\n".join(f"{name}: {' '.join((about or '').split())[:150]}" for name, about in named)
