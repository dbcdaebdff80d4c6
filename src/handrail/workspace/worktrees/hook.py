"""A conversation's stay in a copy."""

import os
from collections.abc import Sequence

from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.turn import Turn
from handrail.settings.copied import Copied
from handrail.workspace.worktrees.places import Place, hold

NOTE = "The workspace is a copy of the project. Work only in it, with relative paths; your changes are taken from it."


class InCopy(Hook):
    """Tells the model where it is, and keeps a lasting worktree from being removed under it."""

    def __init__(self, copy: Copied) -> None:
        self._lock = hold(copy.folder) if Place.exists(copy.folder) else None
        self._is_told = False

    def restore(self, events: Sequence[Event]) -> None:
        self._is_told = False

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if self._is_told:
            return ()
        self._is_told = True
        return self.pinned_notes()

    def pinned_notes(self) -> Sequence[str]:
        return [NOTE]

    async def aclose(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)
