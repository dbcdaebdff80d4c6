"""How limits, the gate, checkpoints, checks, jobs and the journal plug into the loop."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from handrail.core.events import Event, TurnResult
from handrail.core.messages import ToolResult, UserMessage
from handrail.core.turn import Turn

if TYPE_CHECKING:
    from handrail.core.tools import Invocation


class Hook:
    """Override what you need. Hooks are called in the order of their list.

    `begin`, `before_step` and `before_finish` may raise `TurnStopped` to end the turn.
    """

    guards_sub_agents = False
    """Whether a sub-agent's calls pass through it too."""

    def observe(self, event: Event) -> None:
        """Called with every event as it happens."""

    def restore(self, events: Sequence[Event]) -> None:
        """Replace the hook's state with what these events imply, on resuming or rewinding."""

    async def begin(self, turn: Turn) -> None:
        """Called once a turn, before the user's message is recorded."""

    async def before_message(self, turn: Turn, message: UserMessage) -> UserMessage:
        """Return a message of the user's as the model should get it, or raise `MessageRefused`."""
        return message

    async def before_step(self, turn: Turn) -> Sequence[str]:
        """Return notes for the model. Those before the first step join the user's message."""
        return ()

    async def before_call(self, invocation: "Invocation") -> None:
        """Called before a tool runs. Raise `ToolError` to refuse the call, or amend the invocation."""

    async def after_call(self, invocation: "Invocation", result: ToolResult) -> ToolResult:
        """Return the result, amended or not. It follows each `before_call` that returned, however the call ended."""
        return result

    async def before_finish(self, turn: Turn) -> str | None:
        """Called when the model thinks that it is done. Return an objection to send it back to work."""
        return None

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        """Return the result with what this hook has to report. Called however the turn ended."""
        return result

    def pinned_notes(self) -> Sequence[str]:
        """Return what the model must still know after a compaction."""
        return ()

    async def aclose(self) -> None:
        """Release what the hook holds, as the conversation closes."""
