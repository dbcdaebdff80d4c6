"""Where and when the model is working. It is told once, in the first message."""

import asyncio
import itertools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.text import encodable
from handrail.core.turn import Turn
from handrail.settings.table import Settings
from handrail.workspace.user_repo import user_repo

STATUS_LINES = 20
LISTED_NAMES = 30


class EnvironmentNote(Hook):
    def __init__(self, settings: Settings, hides_name: Callable[[Path], bool] | None = None) -> None:
        """With `hides_name` it also lists the folder, for small models, which would make names up."""
        self._hides_name = hides_name
        self._settings = settings
        self._is_told = False

    def restore(self, events: Sequence[Event]) -> None:
        self._is_told = False

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if self._is_told:
            return ()
        status = await asyncio.to_thread(user_repo, self._settings, "status", "--short", "--branch", ".")
        self._is_told = True
        lines = status.decode(errors="replace").splitlines()
        if len(lines) > STATUS_LINES:
            lines[STATUS_LINES:] = [f"and {len(lines) - STATUS_LINES} more"]
        git = ["git status:", *lines] if lines else []
        system = os.uname().sysname.replace("Darwin", "macOS")
        folders = [
            f"You may also use {folder}." for folder in (*self._settings.add_dirs, *self._settings.read_dirs)
        ]
        opening = f"{system}, {time.strftime('%Y-%m-%d')}. The workspace is {self._settings.workdir}."
        return [encodable("\n".join([opening, *folders, *git, *self._listing()]))]

    def _listing(self) -> list[str]:
        if (hides := self._hides_name) is None:
            return []
        paths = (path for path in sorted(self._settings.workdir.glob("[!.]*")) if not hides(path))
        names = [
            f"{path.name}/" if path.is_dir() else path.name
            for path in itertools.islice(paths, LISTED_NAMES + 1)
        ]
        if len(names) > LISTED_NAMES:
            names[LISTED_NAMES:] = ["and more"]
        return [f"It holds: {', '.join(names) or 'nothing'}"]
