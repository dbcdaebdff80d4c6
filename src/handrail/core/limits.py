"""What ends a turn that would not end by itself."""

import re
from collections.abc import Sequence

from handrail.core.advice import Advice, Remedy
from handrail.core.errors import TurnStopped
from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.messages import AssistantMessage, ToolResult
from handrail.core.text import error_lines
from handrail.core.turn import Turn

NUDGE_AT = 3
STOP_AT = 5
LONGEST_CYCLE = 3
_VOLATILE = (
    r"\d{1,9}(\.\d+ ?(s|ms|seconds)| ?ms)\b|duration_ms:? [\d.]+|(-\d\d[T ]|Start at +)\d\d[:_]\d\d[:_]\d\d([.,_]\d+)?"
    r"|0x[\da-f]{6,}|/pytest-\d+/|/tmp[._]?\w{8,10}\b|\(node:\d+\)|' \(\d+\) panicked|(?<=\d:) +\d+ (?=Segm|Abort|Kill)"
)
"""Measured durations, time stamps, addresses, temporary names, and the ids of processes and threads."""


def check_cost(turn: Turn, max_cost: float | None) -> None:
    cost = turn.spending.cost_usd
    if max_cost is not None and cost is not None and cost >= max_cost:
        cause = tr_both("Stopped at the limit of ${max_cost:g}.", max_cost=max_cost)
        remedy = Remedy("max_cost", f"{2 * max_cost:g}")
        raise TurnStopped("limit", Advice(cause, tr_both("--max-cost raises it."), (remedy,)))


class Limits(Hook):
    def __init__(self, max_steps: int, max_cost: float | None = None) -> None:
        self.max_steps = max_steps
        self.max_cost = max_cost

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if turn.steps >= self.max_steps:
            cause = tr_both("Stopped at the limit of {max_steps} steps.", max_steps=self.max_steps)
            remedy = Remedy("max_steps", str(2 * self.max_steps))
            raise TurnStopped("limit", Advice(cause, tr_both("--max-steps raises it."), (remedy,)))
        check_cost(turn, self.max_cost)
        return ()


class LoopGuard(Hook):
    """Notices a model that makes the same calls and gets the same results, in one step or a cycle of a few."""

    def __init__(self) -> None:
        self._step: list[object] = []
        self._steps: list[list[object]] = []

    def observe(self, event: Event) -> None:
        if isinstance(event, AssistantMessage):
            self._step = [(call.name, call.arguments) for call in event.tool_calls]
        elif isinstance(event, ToolResult):
            self._step.append(object() if event.pending else _gist(event))

    async def begin(self, turn: Turn) -> None:
        self._step = []

    async def before_step(self, turn: Turn) -> Sequence[str]:
        self._steps = [*self._steps[-STOP_AT * LONGEST_CYCLE :], self._step] if self._step else []
        for length in range(1, LONGEST_CYCLE + 1):
            steps = self._repeating(length)
            calls, results = ("call", "result") if length == 1 else (f"{length} calls", "results")
            if steps >= STOP_AT * length:
                raise TurnStopped("limit", _stopped(length))
            if steps == NUDGE_AT * length:
                return [
                    f"You made the same {calls} {NUDGE_AT} times and got the same {results}. "
                    "Try another way, or tell the user what is stopping you."
                ]
        return ()

    def _repeating(self, length: int) -> int:
        """How many of the latest steps go round in a cycle of this length."""
        steps, count = self._steps, length
        while count < len(steps) and steps[-count - 1] == steps[-count - 1 + length]:
            count += 1
        return count


def _gist(result: ToolResult) -> str:
    """The output, but for what differs each time that the same failure is reported."""
    is_failure = not result.ok or error_lines(result.output, 1000)
    return re.sub(_VOLATILE, "", result.output) if is_failure else result.output


def _stopped(length: int) -> str:
    if length == 1:
        return tr_both("Stopped: the same call gave the same result {times} times running.", times=STOP_AT)
    return tr_both(
        "Stopped: the same {count} calls gave the same results {times} times running.",
        count=length,
        times=STOP_AT,
    )
