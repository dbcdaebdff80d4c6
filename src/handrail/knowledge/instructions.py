"""AGENTS.md and CLAUDE.md: the user's, the project's, and those of subfolders as they are entered."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from handrail.core.access import Access, Bash, Read, Write
from handrail.core.events import Event, Loaded
from handrail.core.hooks import Hook
from handrail.core.language import tr
from handrail.core.messages import ToolResult
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.knowledge.documents import SUFFIXES, Conceals, Documents
from handrail.safety.places import real, within
from handrail.settings.table import Settings

PREAMBLE = (
    "Follow these rules. Where they conflict, the file nearest to the code wins, and the user wins over all."
)
STEMS = ("agents", "claude", "claude.local")
FILE_NAMES = [stem + suffix for stem in STEMS for suffix in SUFFIXES if ".md" in suffix]
OTHER_PEOPLES_CODE = {"node_modules", "site-packages", ".git"}
MAX_COMMAND_WORDS = 50
MAX_IMPORT_DEPTH = 5

_POINTER = re.compile(r"^@?(\./)?(AGENTS|CLAUDE)\.md$\n?", re.MULTILINE)
"""A line that only names the other file: an import, or a link as git checks it out on Windows."""
_IMPORT = r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`|<!--.*?-->|(?<![A-Za-z0-9_/@])@((?:\\ |[^\s`，。；：、（）])+)"
"""Code or a comment, in which nothing is an import, or an `@path`."""


class Instructions(Hook):
    def __init__(self, settings: Settings, conceals: Conceals) -> None:
        self._settings = settings
        self.documents = Documents(settings, conceals)
        self._visited: list[Path] = []
        self._told: dict[str, str] = {}

    def files(self) -> list[str]:
        """The files whose rules hold everywhere in the workspace."""
        return list(self._standing.values())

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
            for text, name in self._rules_in(folder, project):
                note = f"Rules from {name}, for that folder:\n{text}"
                if text not in standing and self._told.get(name) != note:
                    self._told[name] = note
                    notes.append(note)
                    turn.emit(Loaded("rules", name, note))
        self.documents.report(turn.emit)
        return notes

    def pinned_notes(self) -> Sequence[str]:
        return list(self._told.values())

    @cached_property
    def _standing(self) -> dict[str, str]:
        """Each text, once, with the name of its file; the most general first."""
        home, folders = self._settings.user_home, self.documents.project_folders()
        own = [self._settings.config_dir, home / ".agents", home / ".claude", home]
        found = [self._rules_in(folder, None) for folder in own]
        found += [self._rules_in(folder, folders[0]) for folder in folders if folder not in own]
        return dict(rules for each in found for rules in each)

    def _rules_in(self, folder: Path, project: Path | None) -> Iterator[tuple[str, str]]:
        """The text and name of each of the folder's files of rules, and of what those import."""
        documents, seen = self.documents, set[Path]()
        entries = documents.entries(folder, project) + documents.entries(folder / ".claude", project)
        files = [path for path in entries if path.name.lower() in FILE_NAMES]
        for path in sorted(files, key=lambda path: FILE_NAMES.index(path.name.lower())):
            yield from self._with_imports(path, documents.read(path, project), project, seen)
        for path in documents.markdown_under(folder / ".claude/rules", project):
            fields, text = documents.parse(path, project) or ({}, "")
            scope = f"Only for files that match {fields['paths']}:\n" if fields.get("paths") else ""
            yield from self._with_imports(path, scope + text, project, seen)

    def _with_imports(
        self, path: Path, text: str | None, project: Path | None, seen: set[Path], depth: int = 0
    ) -> Iterator[tuple[str, str]]:
        if not text or real(path) in seen:
            return
        seen.add(real(path))
        if own := _POINTER.sub("", text).strip():
            yield own, self.documents.shown(path)
        for file in self._imports(path, text, project):
            if depth == MAX_IMPORT_DEPTH:
                self.documents.skip(file, tr("imports go only {n} deep", n=MAX_IMPORT_DEPTH))
            elif real(file) not in seen:
                yield from self._with_imports(
                    file, self.documents.read(file, project), project, seen, depth + 1
                )

    def _imports(self, path: Path, text: str, project: Path | None) -> Iterator[Path]:
        """The files that the text names as `@path`. Other words with an @ are people and packages."""
        for _, word in re.findall(_IMPORT, text) if "@" in text else ():
            name = word.replace("\\ ", " ").replace("\\", "/").partition("#")[0].rstrip(".,;:!?)*\"'")
            start = self._settings.user_home if name.startswith("~/") else real(path).parent
            file = Path(os.path.normpath(start / name.removeprefix("~/")))
            if not (os.path.isfile(file) or name.lower().endswith(".md")):
                continue
            if project and not real(file).is_relative_to(project):
                self.documents.skip(file, tr("a project's rules can import only its own files"))
            else:
                yield file

    @cached_property
    def _projects(self) -> dict[Path, Path]:
        """Each folder that the agent works in, with the project that links in its rules must stay inside."""
        workdir = self._settings.workdir
        added = {folder: folder for folder in self._settings.add_dirs if not folder.is_relative_to(workdir)}
        return {workdir: self.documents.project_folders()[0]} | added

    def _entered(self, path: Path) -> Iterator[tuple[Path, Path]]:
        """Yield the folders on the way to `path`, outermost first, each with its project."""
        for folder, project in self._projects.items():
            if not within(path, [folder]):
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
            paths = (word for word in _words(command) if "/" in word or os.path.lexists(f"{cwd}/{word}"))
            return [cwd, *(real(cwd / path) for path in paths)]
    return []


def _words(command: str) -> list[str]:
    """The command's words from where its `cd`s lead, and those of any script that it quotes."""
    from handrail.safety.shell import parse

    script = parse(command)
    whole = [os.path.join(part.folder, word) for part in script.parts for word in part.words[1:]]
    pieces = re.findall(r"""[^\s;&|<>()'"=]+""", command)
    words = [*whole[:MAX_COMMAND_WORDS], *pieces[:MAX_COMMAND_WORDS], *script.reads, *script.writes]
    return [word for word in dict.fromkeys(words) if "\0" not in word]
