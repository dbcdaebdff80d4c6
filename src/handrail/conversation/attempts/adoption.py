"""Making an attempt the conversation's own turn: its files, its history and its proof."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from handrail.conversation.attempts.kept import Kept
from handrail.conversation.conversation import Conversation
from handrail.core.errors import HandrailError, TurnStopped
from handrail.core.events import (
    AttemptInfo,
    Briefed,
    Charged,
    CheckRun,
    Choice,
    Event,
    Notice,
    Retrying,
    Started,
    TextDelta,
    TurnResult,
    TurnStarted,
)
from handrail.core.language import tr
from handrail.core.messages import AssistantMessage, Usage, UserMessage
from handrail.core.reports import FileChange
from handrail.core.turn import Turn
from handrail.text import attempts as says
from handrail.text.checks import verdict
from handrail.workspace.checkpoints.history import Checkpoints
from handrail.workspace.checkpoints.spans import Spans
from handrail.workspace.checks.branch import prove
from handrail.workspace.checks.running import Runner
from handrail.workspace.copy import State
from handrail.workspace.worktrees.merge import Conflict, apply_work

OVER = Started | TurnStarted | TurnResult | Charged | Retrying | Notice
"""Events that were dealt with while the attempt ran."""


class Adoption:
    """`apply` changes the files, `replay` the history, and `conclude` ends the turn as the attempt ended."""

    def __init__(
        self, conversation: Conversation, attempt: AttemptInfo, events: Sequence[Event], choice: Choice
    ) -> None:
        self._conversation = conversation
        self._attempt = attempt
        self._events = events
        self._choice = choice
        self._kept = Kept(conversation.settings, attempt.id)
        self._changes: tuple[FileChange, ...] = ()
        self._checks: tuple[CheckRun, ...] = ()
        self._result = next(event for event in reversed(events) if isinstance(event, TurnResult))
        self._left = [each.name for each in self._result.remainders if each.kind == "disposable"]
        """What changed in the copy and cannot be carried over."""

    def apply(self, title: str, turn: str) -> None:
        """Merge the attempt's changes as that turn's, or raise having changed nothing. It blocks."""
        conversation, work = self._conversation, self._kept.work()
        if not self._attempt.changes:
            return
        try:
            self._changes = apply_work(conversation.settings, work, title, conversation.id, turn)
        except Conflict as conflict:
            raise HandrailError(says.conflict(self._attempt.number, conflict.paths)) from None
        self._left = list(dict.fromkeys([*self._left, *work.left]))

    def replay(self, turn: Turn) -> None:
        turn.emit(Briefed(opening_of(self._events).notes))
        turn.emit(Notice(tr("This is what attempt {number} did:", number=self._attempt.number)))
        for event in self._events[self._events.index(opening_of(self._events)) + 1 :]:
            if isinstance(event, AssistantMessage):
                turn.emit(TextDelta(event.text))
                turn.emit(replace(event, usage=Usage(), cost_usd=0))  # it was charged as it came
            elif not isinstance(event, OVER):
                turn.emit(event)
        turn.answer = self._attempt.answer
        if self._left:
            turn.emit(Notice(says.not_carried(self._left), "warning"))
        if jobs := [job.command for job in self._result.jobs if job.exit_code is None]:
            turn.emit(Notice(says.jobs_stopped(jobs), "warning"))

    async def conclude(self, turn: Turn) -> None:
        result = self._result
        checks = await self._checks_here(turn) if self._changes and self._attempt.checks else None
        self._checks = self._attempt.checks if checks is None else checks
        if checks is None and result.status != "done":
            raise TurnStopped(result.status, result.advice or result.error or "")
        if any(check.is_failure for check in self._checks):
            raise TurnStopped("checks_failed", verdict(self._checks))
        if any(check.doubt for check in self._checks):
            raise TurnStopped("unproven", verdict(self._checks))

    def report(self, result: TurnResult) -> TurnResult:
        paths = tuple(change.path for change in self._changes)
        return replace(
            result, changes=self._changes, changed_files=paths, checks=self._checks, choice=self._choice
        )

    async def _checks_here(self, turn: Turn) -> tuple[CheckRun, ...] | None:
        """Check again if the workspace is not just as the attempt's copy was. Otherwise its proof holds."""
        settings, workspace = self._conversation.settings, self._conversation.runtime.workspace
        turns = await asyncio.to_thread(Checkpoints(settings).turns, 1)
        span = await asyncio.to_thread(Spans(settings).since_turns, [past.id for past in turns])
        now = await asyncio.to_thread(State.of, Runner(settings, workspace).objects, span.now)
        if now.id == self._kept.state_id() and not self._left:
            return None
        turn.emit(Notice(tr("The workspace differs from the attempt's copy, so the checks run again.")))
        commands = [check.command for check in self._attempt.checks]
        checks = await prove(settings, workspace, span, commands, turn)
        for check in checks:
            turn.emit(check)
        return tuple(checks)


def opening_of(events: Sequence[Event]) -> UserMessage:
    """The user's message as the attempt was given it, with the harness's notes."""
    return next(event for event in events if isinstance(event, UserMessage))
