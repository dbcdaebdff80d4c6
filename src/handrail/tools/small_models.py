"""Help for small models, which stop before the task is done."""

import re

from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.messages import ToolResult
from handrail.core.turn import Turn

PROMISE = re.compile(r"\b(I will|I'll|let me(?! know)|let's)\b|我将|我会|我来|让我", re.IGNORECASE)
NUDGES = 2
DO_IT = "The task is not done yet, and only you can do it. Reply with nothing but the next <tool_call>."


class SmallModelNudge(Hook):
    """Sends back a model that stopped at a failed edit, or said what it would do instead of doing it."""

    async def begin(self, turn: Turn) -> None:
        self._nudges, self._has_failed = 0, False

    def observe(self, event: Event) -> None:
        if isinstance(event, ToolResult):
            # A failed search may be the answer, and a nudge then leads to a change that nobody asked for.
            self._has_failed = not event.ok and event.name in ("edit", "write", "apply_patch")

    async def before_finish(self, turn: Turn) -> str | None:
        if turn.denied or self._nudges == NUDGES or not (self._has_failed or PROMISE.search(turn.answer)):
            return None
        self._nudges += 1
        return DO_IT
