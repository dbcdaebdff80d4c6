"""The hooks at the start and end of a conversation and its turns."""

from collections.abc import Sequence

from msgspec.structs import replace

from handrail.core.errors import MessageRefused, TurnStopped
from handrail.core.events import Compacted, Event, Notice, TurnResult, TurnStarted
from handrail.core.hooks import Hook
from handrail.core.language import join_both, tr, tr_both
from handrail.core.messages import UserMessage
from handrail.core.turn import Turn
from handrail.workspace.user_hooks.running import Runner

MAX_OBJECTIONS = 8


class AroundTurns(Hook):
    """SessionStart, UserPromptSubmit and Stop. It comes before the checks, which must see what Stop changes."""

    def __init__(self, runner: Runner) -> None:
        self.started_in = ""
        """The last turn in which SessionStart was due."""
        self._runner = runner
        self._is_vetted = runner.is_attempt
        """Whether the next message has passed UserPromptSubmit already."""
        self._source = "" if runner.is_attempt else "startup"
        """Why SessionStart is due; empty if it is not."""
        self._objections = 0

    def observe(self, event: Event) -> None:
        if isinstance(event, Compacted):
            self._source = self._source or "compact"

    def restore(self, events: Sequence[Event]) -> None:
        was_heard = any(isinstance(each, TurnStarted) and each.id == self.started_in for each in events)
        if (events or self.started_in) and not (was_heard or self._runner.is_attempt):
            self._source = "resume"

    async def begin(self, turn: Turn) -> None:
        self._runner.turn, self._runner.stop, self._objections = turn, None, 0

    async def before_message(self, turn: Turn, message: UserMessage) -> UserMessage:
        if self._is_vetted:
            self._is_vetted = False
            return message
        await self._start(turn)
        outcome = await self._runner.run(self._runner.matching("UserPromptSubmit"), prompt=message.text)
        if outcome.objections or outcome.stop is not None:
            reason = "\n".join(outcome.objections) or outcome.stop
            raise MessageRefused(tr("A hook refused the message: {reason}", reason=reason))
        return replace(message, notes=(*message.notes, *self._take_notes(), *map(_note, outcome.context)))

    async def before_step(self, turn: Turn) -> Sequence[str]:
        await self._start(turn)
        if (reason := self._runner.stop) is not None:
            raise TurnStopped(
                "failed", join_both(" ", filter(None, [tr_both("A hook stopped the turn."), reason]))
            )
        return self._take_notes()

    async def before_finish(self, turn: Turn) -> str | None:
        runner = self._runner
        outcome = await runner.run(
            runner.matching("Stop"), stop_hook_active=self._objections > 0, last_assistant_message=turn.answer
        )
        if outcome.stop is not None or not outcome.objections:
            runner.stop = None
            return None
        self._objections += 1
        reason = "\n".join(outcome.objections)
        if self._objections > MAX_OBJECTIONS:
            runner.tell(
                Notice(tr("A Stop hook still objects, but the turn ends: {reason}", reason=reason), "warning")
            )
            return None
        runner.tell(Notice(tr("A Stop hook sent the model back to work: {reason}", reason=reason)))
        return f"A hook of the user's says that you are not done:\n{reason}"

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        self._runner.turn = None
        return result

    def _take_notes(self) -> list[str]:
        notes, self._runner.notes = self._runner.notes, []
        return list(map(_note, notes))

    async def _start(self, turn: Turn) -> None:
        if source := self._source:
            outcome = await self._runner.run(self._runner.matching("SessionStart", [source]), source=source)
            self._runner.notes += outcome.context
            self._source, self.started_in = "", turn.id


class AtClose(Hook):
    """SessionEnd. It comes last, and so closes while commands can still run."""

    def __init__(self, runner: Runner, turns: AroundTurns) -> None:
        self._runner = runner
        self._turns = turns

    async def aclose(self) -> None:
        if self._turns.started_in and not self._runner.is_attempt:
            self._turns.started_in = ""
            await self._runner.run(self._runner.matching("SessionEnd", ["other"]), reason="other")


def _note(text: str) -> str:
    return f"From a hook of the user's:\n{text}"
