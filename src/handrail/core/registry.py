"""The registry that runs the model's calls, with the hooks around each."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from handrail.core import aliases
from handrail.core.errors import Denied, ToolError, explained
from handrail.core.events import Notice
from handrail.core.history import NO_RESULT
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.messages import Arguments, ToolCall, ToolResult, ToolSchema
from handrail.core.redaction import Redactor, Unmasked, refuse_masks
from handrail.core.text import clip_middle, encodable
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.core.turn import Turn

MAX_OUTPUT_CHARACTERS = 60_000


class ToolRegistry:
    """The tools that a model is offered. A call never raises: every failure is a result.

    `hooks` are what the tools need from the agent that runs them, such as checkpoints. `gate` is the one among
    them that decides whether a call may run, so it also holds for calls made with no agent. `redact` masks secrets
    in the results, and in all else that the agent gives its model.
    """

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        hooks: Iterable[Hook] = (),
        gate: Hook | None = None,
        redact: Redactor | None = None,
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._registered: set[str] = set()
        """The user's own functions, to which no built-in tool's dialect applies."""
        self.hooks = list(hooks)
        self._gate = gate
        self.redact = redact or Unmasked()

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
        self.add(tool := tool_from(function, Effect(effect), name=name, description=description))
        self._registered.add(tool.name)

    def to_schemas(self) -> list[ToolSchema]:
        return [tool.schema for tool in self if tool.is_advertised]

    async def invoke(self, name: str, arguments: Arguments | None = None) -> ToolResult:
        """Call a tool as the model would, with nobody to ask for approval."""
        call = self.normalise(ToolCall("direct", name, arguments or {}))
        return await self.run(call, Turn(), [self._gate] if self._gate else [])

    def normalise(self, call: ToolCall) -> ToolCall:
        """Return the call under the names that the tool really has."""
        name, arguments = call.name, call.arguments
        if name not in self._tools:
            name, arguments = aliases.split_by_action(name, arguments)
        if (meant := aliases.tool_name(name, self._tools)) is None:
            return call
        tool = self._tools[meant]
        dialect = "" if meant in self._registered else meant
        if accepted := [*tool.schema["parameters"].get("properties", ()), *tool.hidden_arguments]:
            arguments = aliases.normalise_arguments(arguments, accepted, dialect)
        if (
            dialect == "bash"
            and "apply_patch" in self._tools
            and (patch := aliases.patch_in_command(arguments))
        ):
            meant, arguments = "apply_patch", patch
        return msgspec.structs.replace(call, name=meant, arguments=arguments)

    def effect_of(self, call: ToolCall) -> Effect:
        tool = self._tools.get(call.name)
        return tool.effect_of(call.arguments) if tool and not call.fault else Effect.READ

    async def run(self, call: ToolCall, turn: Turn, hooks: Sequence[Hook]) -> ToolResult:
        """Run one call between the hooks' `before_call` and `after_call`."""
        entered: list[Hook] = []
        result = ToolResult(call.id, call.name, False, NO_RESULT)  # what the hooks see after an interrupt
        try:
            invocation = Invocation(self._tool_for(call), call, turn)
            if invocation.effect is Effect.WRITE and not invocation.tool.refuses_masks:
                refuse_masks(call.arguments)
            for hook in hooks:
                await hook.before_call(invocation)
                entered.append(hook)
            result = self._result(call, _as_output(await invocation.tool.run(invocation)))
        except Exception as error:
            result = self._result(call, Output(explained(error), ok=False), denied=isinstance(error, Denied))
        finally:
            for hook in entered:
                try:
                    result = await hook.after_call(invocation, result)
                except Exception as error:
                    turn.emit(Notice(explained(error), "warning"))
        return result

    def _result(self, call: ToolCall, output: Output, denied: bool = False) -> ToolResult:
        self.redact.refresh()
        text = encodable(clip_middle(self.redact(output.text), MAX_OUTPUT_CHARACTERS)) or tr_both(
            "(no output)"
        )
        diff = encodable(self.redact(output.diff))
        return ToolResult(
            call.id, call.name, output.ok, text, output.images, diff, output.pending, denied, output.exit_code
        )

    def _tool_for(self, call: ToolCall) -> Tool:
        if call.fault:
            raise ToolError(call.fault)
        if call.name not in self._tools:
            names = ", ".join(schema["name"] for schema in self.to_schemas())
            raise ToolError(
                tr_both(
                    "There is no tool named {name!r}. The tools are: {names}.", name=call.name, names=names
                )
            )
        return self._tools[call.name]


def _as_output(returned: object) -> Output:
    match returned:
        case Output():
            return returned
        case str():
            return Output(returned)
        case None:
            return Output("")
    return Output(msgspec.json.encode(returned, enc_hook=str).decode())
