"""A tool, and one call of it."""

import asyncio
import enum
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.access import Access, Grant, Read, Use, Write
from handrail.core.events import Event
from handrail.core.messages import Arguments, Image, ToolCall, ToolSchema
from handrail.core.signature import Signature
from handrail.core.turn import Turn


class Effect(enum.StrEnum):
    """Reads run together and unasked. Writes run alone, after a checkpoint, as the mode allows."""

    READ = "read"
    WRITE = "write"


class Output(Struct, frozen=True):
    """What a tool returns when a string is not enough. The fields are those of `ToolResult`."""

    text: str
    ok: bool = True
    images: tuple[Image, ...] = ()
    diff: str = ""
    pending: bool = False
    exit_code: int | None = None


EffectOf = Effect | Callable[[Arguments], Effect]


class Tool(Struct, frozen=True):
    """`access` says what a call needs. Without it, a call is a `Use` of the tool, with the tool's effect."""

    schema: ToolSchema
    run: Callable[["Invocation"], Awaitable[object]]
    effect: EffectOf = Effect.WRITE
    access: Callable[[Arguments], Sequence[Access]] | None = None
    is_advertised: bool = True
    hidden_arguments: tuple[str, ...] = ()
    """Accepted, but left out of the schema."""
    stands_for: tuple[str, ...] = ()
    """The tools whose work it can do. A rule that denies one of them denies it too."""
    refuses_masks: bool = False
    """It tells by itself a mask that it would write from one that a call only quotes."""

    def hiding(self, *names: str) -> "Tool":
        """Return the tool with these arguments no longer advertised."""
        parameters = self.schema["parameters"]
        shown = {name: kind for name, kind in parameters["properties"].items() if name not in names}
        schema: ToolSchema = {**self.schema, "parameters": {**parameters, "properties": shown}}
        return replace(self, schema=schema, hidden_arguments=(*self.hidden_arguments, *names))

    @property
    def name(self) -> str:
        return self.schema["name"]

    def effect_of(self, arguments: Arguments) -> Effect:
        return self.effect if isinstance(self.effect, Effect) else self.effect(arguments)


class Invocation:
    """The current tool call, with what it needs and what the gate granted.

    A tool gets it by having a parameter of this type.
    """

    def __init__(self, tool: Tool, call: ToolCall, turn: Turn) -> None:
        self.tool = tool
        self.call = call
        self.turn = turn
        self.grant = Grant(write=False)
        self.amend(call.arguments)

    def amend(self, arguments: Arguments) -> None:
        """Replace the call's arguments. Only for hooks that come before the gate."""
        self.call = replace(self.call, arguments=arguments)
        self.effect = self.tool.effect_of(arguments)
        plain_use = Use(self.tool.name, writes=self.effect is Effect.WRITE)
        self.access: Sequence[Access] = self.tool.access(arguments) if self.tool.access else [plain_use]

    def emit(self, event: Event) -> None:
        self.turn.emit(event)

    @property
    def path(self) -> Path:
        """The file or folder that the gate decided on, which a tool must use in place of its argument."""
        return next(access.path for access in self.access if isinstance(access, Read | Write))


def tool_from(
    function: Callable[..., object],
    effect: EffectOf,
    access: Callable[..., Sequence[Access]] | None = None,
    *,
    name: str = "",
    description: str = "",
) -> Tool:
    """Make a tool whose schema is the function's signature, and whose description is its docstring.

    `access` is called with the same checked arguments as the function, all by name.
    """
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

    description = description or " ".join((inspect.getdoc(function) or "").split())
    tool = Tool({"name": name, "description": description, "parameters": signature.schema}, run, effect)
    if access is None:
        return tool
    return replace(tool, access=lambda arguments: access(**signature.bind(arguments)))
