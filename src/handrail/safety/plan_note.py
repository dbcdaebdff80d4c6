"""The note that tells the model when it is to plan, and when that is over."""

from collections.abc import Sequence

from handrail.core.events import Event, Started
from handrail.core.hooks import Hook
from handrail.core.turn import Turn
from handrail.safety.gate import Gate

PLAN = (
    "The user wants a plan before anything is changed. Read what you need, then answer with the whole plan and "
    "nothing else: the steps in order, the files that each changes, and how the result will be checked. If the "
    "user approves it, you will be told to carry it out. When asked to revise it, answer with all of it again."
)
OVER = "Planning is over. Do what the user asks, as far as the mode allows."


class PlanNote(Hook):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._told: bool | None = False
        """Whether the model was last told to plan. None if that is not known."""

    def restore(self, events: Sequence[Event]) -> None:
        has_planned = any(isinstance(event, Started) and event.planning for event in events)
        self._told = None if has_planned else False

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if self._told == self._gate.is_planning:
            return ()
        self._told = self._gate.is_planning
        return self.pinned_notes() or [OVER]

    def pinned_notes(self) -> Sequence[str]:
        return [PLAN] if self._gate.is_planning else ()
