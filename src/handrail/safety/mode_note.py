"""The note that tells the model which mode is in force."""

from collections.abc import Sequence

from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.turn import Turn
from handrail.safety.gate import Gate
from handrail.settings.modes import MODES


class ModeNote(Hook):
    def __init__(self, gate: Gate, has_network: bool) -> None:
        self._gate = gate
        self._has_network = has_network
        self._told = ""

    def restore(self, events: Sequence[Event]) -> None:
        self._told = ""

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if self._told == self._gate.mode:
            return ()
        self._told = self._gate.mode
        return self.pinned_notes()

    def pinned_notes(self) -> Sequence[str]:
        note = f"Mode {self._gate.mode}: {MODES[self._gate.mode]}."
        return [f"{note} The network is open." if self._has_network else note]
