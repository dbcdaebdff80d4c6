"""Where the model is working, and with what. It is told once, in the first message."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.text import encodable
from handrail.core.turn import Turn
from handrail.safety.environment import PROJECT_PROGRAMS
from handrail.safety.user_repo import user_repo
from handrail.settings.table import Settings
from handrail.workspace.checks.finding import LOCK_FILES, find_check, named_checks
from handrail.workspace.paths import readable

MAX_BYTES = 980
PROGRAMS = (
    "python3",
    "python",
    "uv",
    "conda",
    "node",
    "pnpm",
    "bun",
    "go",
    "cargo",
    "java",
    "mvn",
    "gcc",
    "make",
)
ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")
PACKAGE_MANAGERS = {
    **LOCK_FILES,
    "package-lock.json": "npm",
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile": "pipenv",
    "pixi.lock": "pixi",
    "environment.yml": "conda",
    "Cargo.toml": "cargo",
    "pom.xml": "maven",
    "gradlew": "./gradlew",
    "Gemfile": "bundler",
    "composer.json": "composer",
}


class EnvironmentNote(Hook):
    def __init__(self, settings: Settings, hides_name: Callable[[Path], bool]) -> None:
        self._hides_name = hides_name
        self._settings = settings
        self._is_told = False

    def restore(self, events: Sequence[Event]) -> None:
        self._is_told = False

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if self._is_told:
            return ()
        copy = self._settings.copy
        # In a new copy git would read every file, only to say the same.
        asked = copy.source if copy and copy.is_temporary else self._settings
        status, lines = await asyncio.gather(
            asyncio.to_thread(user_repo, asked, "status", "--short", "--branch", "."),
            asyncio.to_thread(lambda: list(self._facts())),
        )
        self._is_told = True
        if changes := status.decode(errors="replace").splitlines():
            lines.append(_fitted("git status:\n", changes, "\n", _room(lines) // 2))
        lines.append(_fitted("It holds: ", self._names(), ", ", _room(lines)))
        return [encodable("\n".join(lines))]

    def _facts(self) -> Iterator[str]:
        """The system, programs and check. Nothing here runs a program, which would slow the launch."""
        settings, root = self._settings, self._settings.workdir
        system = os.uname().sysname.replace("Darwin", "macOS")
        # A path that soon goes would stay in the history, and no two attempts could share a cached prompt.
        place = "the current folder" if settings.copy and settings.copy.is_temporary else root
        yield f"{system}, {time.strftime('%Y-%m-%d')}. The workspace is {place}."
        yield from (f"You may also use {folder}." for folder in (*settings.add_dirs, *settings.read_dirs))
        own = [name for name in PROJECT_PROGRAMS if os.path.isdir(root / name)]
        path = os.pathsep.join(
            [*(str(root / name) for name in own), settings.environ.get("PATH", os.defpath)]
        )
        if programs := [name for name in PROGRAMS if shutil.which(name, path=path)]:
            yield f"On PATH: {', '.join(programs)}."
        active = list(filter(None, map(settings.environ.get, ENVIRONMENTS)))
        if leading := own or active[:1]:
            yield f"PATH is led by {', '.join(leading)}."
        if managers := {tool: None for name, tool in PACKAGE_MANAGERS.items() if os.path.exists(root / name)}:
            yield f"Package manager: {', '.join(managers)}."
        found = find_check(root)
        if checks := named_checks(settings.check, found):
            yield f"Your changes must pass: {'; '.join(checks)[:150]}"
        elif found:
            yield f"The project's check seems to be: {found}"

    def _names(self) -> Iterator[str]:
        paths = [
            path for path in sorted(self._settings.workdir.glob("[!.]*"))[:200] if not self._hides_name(path)
        ]
        for path in paths:
            yield readable(f"{path.name}/" if os.path.isdir(path) else path.name)
        if not paths:
            yield "nothing"


def _room(lines: Sequence[str]) -> int:
    return MAX_BYTES - sum(len(encodable(line).encode()) + 1 for line in lines)


def _fitted(label: str, items: Iterable[str], separator: str, room: int) -> str:
    """Join as many items as fit in `room` bytes."""
    kept = []
    room -= len(f"{label}{separator}and more")
    for item in items:
        if (room := room - len(encodable(item + separator).encode())) < 0:
            kept.append("and more")
            break
        kept.append(item)
    return label + separator.join(kept)
