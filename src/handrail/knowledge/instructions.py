"""AGENTS.md and CLAUDE.md: the user's, the project's, and those of subfolders as they are entered."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from handrail.core.access import Access, Bash, Read, Write
from handrail.core.events import Event, Loaded
from handrail.core.hooks import Hook
from handrail.core.messages import ToolResult
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.knowledge.documents import SUFFIXES, Conceals, Documents, real
from handrail.settings.table import Settings

PREAMBLE = (
    "Follow these rules. Where they conflict, the file nearest to the code wins, and the user wins over all."
)
FILE_NAMES = [name + suffix for name in ("agents", "claude") for suffix in SUFFIXES if ".md" in suffix]
OTHER_PEOPLES_CODE = {"node_modules", "site-packages", ".git"}
MAX_COMMAND_WORDS = 50

_POINTER = re.compile(r"^@?(\./)?(AGENTS|CLAUDE)\.md$\n?", re.MULTILINE)
"""A line that only names the other file: an import, or a link as git checks it out on Windows."""


class Instructions(Hook):
    def __init__(self, settings: Settings, conceals: Conceals | None = None) -> None:
        """`conceals` says which of the project's files the model may not see."""
        self._settings = settings
        self._documents = Documents(settings, conceals)
        self._visited: list[Path] = []
        self._told: dict[str, str] = {}

    def prompt(self) -> str:
        """The rules that hold everywhere in the workspace, for the system prompt."""
        sections = [f"# Rules from {name}\n\n{text}" for text, name in self._standing.items()]
        return "\n\n".join([PREAMBLE, *sections]) if sections else ""

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        self._visited += [path for access in invocation.access for path in _paths_named(access)]
        return result

    def restore(self, events: Sequence[Event]) -> None:
        self._told = {
            each.name: each.text for each in events if isinstance(each, Loaded) and each.kind == "rules"
        }

    async def before_step(self, turn: Turn) -> Sequence[str]:
        standing, notes = self._standing, []
        visited, self._visited = self._visited, []
        for folder, project in dict.fromkeys(entry for path in visited for entry in self._entered(path)):
            if rules := self._rules_in(folder, project):
                text, name = rules
                note = f"Rules from {name}, for that folder:\n{text}"
                if text not in standing and self._told.get(name) != note:
                    self._told[name] = note
                    notes.append(note)
                    turn.emit(Loaded("rules", name, note))
        self._documents.report(turn.emit)
        return notes

    def pinned_notes(self) -> Sequence[str]:
        return list(self._told.values())

    @cached_property
    def _standing(self) -> dict[str, str]:
        """Each text, once, with the name of its file; the most general first."""
        home, folders = self._settings.user_home, self._documents.project_folders()
        own = [self._settings.config_dir, home / ".agents", home / ".claude", home]
        found = [self._rules_in(folder, None) for folder in own]
        found += [self._rules_in(folder, folders[0]) for folder in folders if folder not in own]
        return dict(filter(None, found))

    def _rules_in(self, folder: Path, project: Path | None) -> tuple[str, str] | None:
        """The text and name of the folder's AGENTS.md or, failing that, its CLAUDE.md."""
        files = [path for path in self._documents.entries(folder, project) if path.name.lower() in FILE_NAMES]
        for path in sorted(files, key=lambda path: FILE_NAMES.index(path.name.lower())):
            if text := _POINTER.sub("", self._documents.read(path, project) or "").strip():
                return text, self._documents.shown(path)
        return None

    @cached_property
    def _projects(self) -> dict[Path, Path]:
        """Each folder that the agent works in, with the project that links in its rules must stay inside."""
        workdir = self._settings.workdir
        added = {folder: folder for folder in self._settings.add_dirs if not folder.is_relative_to(workdir)}
        return {workdir: self._documents.project_folders()[0]} | added

    def _entered(self, path: Path) -> Iterator[tuple[Path, Path]]:
        """Yield the folders on the way to `path`, outermost first, each with its project."""
        for folder, project in self._projects.items():
            if path.parts[: len(folder.parts)] != folder.parts:
                continue
            if folder != self._settings.workdir:
                yield folder, project
            for name in path.parts[len(folder.parts) :]:
                if name in OTHER_PEOPLES_CODE or not os.path.isdir(folder := folder / name):
                    break
                yield folder, project


def _paths_named(access: Access) -> list[Path]:
    """A call's file or folder, and any word of its command, which may be a path too."""
    match access:
        case Read(path) | Write(path):
            return [path]
        case Bash(command, cwd):
            words = re.findall(r"""[^\s\0;&|<>()'"=]+""", command)[:MAX_COMMAND_WORDS]
            return [cwd, *(real(cwd / word) for word in dict.fromkeys(words))]
    return []
