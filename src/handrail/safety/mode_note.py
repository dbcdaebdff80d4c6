"""The note that tells the model which mode is in force, and whether it is to plan."""

from collections.abc import Sequence

from handrail.core.events import Event, Started
from handrail.core.hooks import Hook
from handrail.core.turn import Turn
from handrail.safety.gate import Gate
from handrail.settings.modes import MODES

PLAN = (
    "The user wants a plan before anything is changed. Read what you need, then answer with the whole plan and "
    "nothing else: the steps in order, the files that each changes, and how the result will be checked. If the "
    "user approves it, you will be told to carry it out. When asked to revise it, answer with all of it again."
)
OVER = "Planning is over. Do what the user asks, as far as the mode allows."


class ModeNote(Hook):
    def __init__(self, gate: Gate, has_network: bool) -> None:
        self._gate = gate
        self._has_network = has_network
        self._told_mode = ""
        self._told_to_plan: bool | None = False
        """None if that is not known."""

    def restore(self, events: Sequence[Event]) -> None:
        has_planned = any(isinstance(event, Started) and event.planning for event in events)
        self._told_mode, self._told_to_plan = "", None if has_planned else False

    async def before_step(self, turn: Turn) -> Sequence[str]:
        gate, notes = self._gate, []
        if self._told_mode != gate.mode:
            notes.append(self._mode())
        if self._told_to_plan != gate.is_planning:
            notes.append(PLAN if gate.is_planning else OVER)
        self._told_mode, self._told_to_plan = gate.mode, gate.is_planning
        return notes

    def pinned_notes(self) -> Sequence[str]:
        return [self._mode(), PLAN] if self._gate.is_planning else [self._mode()]

    def _mode(self) -> str:
        note = f"Mode {self._gate.mode}: {MODES[self._gate.mode]}."
        return f"{note} The network is open." if self._has_network else note
