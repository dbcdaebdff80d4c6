"""Tools, and the registry that runs the model's calls to them."""

import asyncio
import enum
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator

import msgspec
from msgspec import Struct

from handrail.core import spelling
from handrail.core.approval import Ask, nobody
from handrail.core.errors import HandrailError, ToolError
from handrail.core.events import Emit, discard
from handrail.core.hooks import Hook
from handrail.core.messages import Arguments, Image, ToolCall, ToolResult, ToolSchema
from handrail.core.signature import Signature
from handrail.core.text import clip_middle, encodable

MAX_OUTPUT_CHARACTERS = 60_000


class Effect(enum.StrEnum):
    """Reads run together and unasked. Writes run alone, after a checkpoint, as the mode allows."""

    READ = "read"
    WRITE = "write"


class Invocation(Struct, frozen=True):
    """A running call's line to the user. A tool gets it by having a parameter of this type."""

    call: ToolCall
    emit: Emit = discard
    ask: Ask = nobody


class Output(Struct, frozen=True):
    """What a tool returns when a string is not enough. The fields are those of `ToolResult`."""

    text: str
    ok: bool = True
    images: tuple[Image, ...] = ()
    diff: str = ""
    pending: bool = False


EffectOf = Effect | Callable[[Arguments], Effect]


class Tool(Struct, frozen=True):
    schema: ToolSchema
    run: Callable[[Invocation], Awaitable[object]]
    effect: EffectOf = Effect.WRITE
    self_guarded: bool = False
    """It puts its own, more exact question to the guard, so the registry's gate lets it by."""

    @property
    def name(self) -> str:
        return self.schema["name"]

    def effect_of(self, arguments: Arguments) -> Effect:
        return self.effect if isinstance(self.effect, Effect) else self.effect(arguments)


def tool_from(
    function: Callable[..., object],
    effect: EffectOf,
    *,
    name: str = "",
    description: str = "",
    self_guarded: bool = False,
) -> Tool:
    """The signature is the schema and the docstring is what the model reads."""
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        raise ValueError(f"{name!r} cannot name a tool: pass name= with letters, digits, _ or -.")
    signature = Signature(function, Invocation)

    async def run(invocation: Invocation) -> object:
        arguments = signature.bind(invocation.call.arguments)
        if signature.injected:
            arguments[signature.injected] = invocation
        if inspect.iscoroutinefunction(function):
            return await function(**arguments)
        returned = await asyncio.to_thread(function, **arguments)
        return await returned if inspect.isawaitable(returned) else returned

    described = description or " ".join((inspect.getdoc(function) or "").split())
    return Tool(
        {"name": name, "description": described, "parameters": signature.schema}, run, effect, self_guarded
    )


Gate = Callable[[Invocation, Effect], Awaitable[None]]
"""Raises `ToolError` for a call that may not run."""


class ToolRegistry:
    """The tools that a model is offered. A call never raises: every failure is a result."""

    def __init__(
        self, tools: Iterable[Tool] = (), gate: Gate | None = None, hooks: Iterable[Hook] = ()
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._gate = gate
        self.hooks = list(hooks)
        """What these tools need from the agent that runs them, such as stopping jobs at the end."""

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def add(self, tool: Tool) -> None:
        self._tools[tool.name] = tool

    def register(
        self,
        function: Callable[..., object],
        description: str = "",
        *,
        effect: Effect | str = Effect.WRITE,
        name: str = "",
    ) -> None:
        """Offer a function, sync or async, to the model. Its schema comes from its annotations."""
        self.add(tool_from(function, Effect(effect), name=name, description=description))

    def to_schemas(self) -> list[ToolSchema]:
        return [tool.schema for tool in self]

    async def invoke(self, name: str, arguments: Arguments | None = None) -> ToolResult:
        """Call a tool as the model would, with nobody to ask for approval."""
        return await self.run(Invocation(self.respell(ToolCall("direct", name, arguments or {}))))

    def respell(self, call: ToolCall) -> ToolCall:
        """The call under the names that the tool really has."""
        name = spelling.tool_name(call.name, self._tools)
        if name is None:
            return call
        accepted = self._tools[name].schema["parameters"].get("properties")
        arguments = spelling.respell_arguments(call.arguments, accepted) if accepted else call.arguments
        return msgspec.structs.replace(call, name=name, arguments=arguments)

    def effect_of(self, call: ToolCall) -> Effect:
        tool = self._tools.get(call.name)
        return tool.effect_of(call.arguments) if tool and not call.fault else Effect.READ

    async def run(self, invocation: Invocation) -> ToolResult:
        try:
            output = await self._output(invocation)
        except HandrailError as error:
            output = Output(str(error), ok=False)
        except Exception as error:
            output = Output(f"{type(error).__name__}: {error}", ok=False)
        text = encodable(clip_middle(output.text, MAX_OUTPUT_CHARACTERS)) or "(no output)"
        call = invocation.call
        return ToolResult(
            call.id, call.name, output.ok, text, output.images, encodable(output.diff), output.pending
        )

    async def _output(self, invocation: Invocation) -> Output:
        call = invocation.call
        if call.fault:
            raise ToolError(call.fault)
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {', '.join(self._tools)}.")
        if self._gate and not tool.self_guarded:
            await self._gate(invocation, tool.effect_of(call.arguments))
        match await tool.run(invocation):
            case Output() as output:
                return output
            case str() as text:
                return Output(text)
            case None:
                return Output("")
            case value:
                return Output(msgspec.json.encode(value, enc_hook=str).decode())
