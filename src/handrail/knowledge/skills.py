"""Skills: know-how in Markdown, listed in the prompt by name and read when it is needed."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from handrail.core.errors import HandrailError
from handrail.core.events import Event, Loaded
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.messages import ToolResult
from handrail.core.text import encodable
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.knowledge import front_matter
from handrail.knowledge.documents import Conceals, Documents, real, title
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.safety.boundary import Boundary

PREAMBLE = "# Skills\n\nWhen a task fits one of these, first `read` its file, then follow it."
FOLDERS = (".agents/skills", ".claude/skills")
MAX_DEPTH = 3
MAX_DESCRIPTION = 1024
MAX_FIRST_LINE = 200
WORD_PROCESSOR_FILES = {".doc", ".docx", ".odt", ".pages", ".pdf", ".rtf", ".wps"}


class Skill(NamedTuple):
    name: str
    description: str
    path: Path


class _Found(NamedTuple):
    skill: Skill
    body: str
    offered: bool
    """False when only the user may start it."""


class Skills(Hook):
    def __init__(self, settings: Settings, boundary: "Boundary", conceals: Conceals | None = None) -> None:
        """`conceals` says which of the project's files the model may not see."""
        self._settings = settings
        self._boundary = boundary
        self._documents = Documents(settings, conceals)
        self._loaded: dict[str, None] = {}

    def all(self) -> list[Skill]:
        return [found.skill for found in self._found.values()]

    def prompt(self) -> str:
        lines = [
            f"- {skill.name} ({self._documents.shown(skill.path)}): {skill.description}"
            for skill, _, offered in self._found.values()
            if offered
        ]
        return "\n".join([PREAMBLE, *lines]) if lines else ""

    def load(self, name: str) -> str:
        """The skill as a note for the model. A `Loaded` event makes it outlast compaction."""
        if not (found := self._found.get(name.casefold())):
            known = ", ".join(skill.name for skill in self.all()) or tr_both(
                "none yet; put them in {folder}", folder=FOLDERS[0]
            )
            raise HandrailError(
                tr_both("There is no skill named {name}. The skills are: {known}.", name=name, known=known)
            )
        place = self._documents.shown(found.skill.path)
        return f"Follow the skill {found.skill.name}, from {place} (its paths start there):\n\n{found.body}"

    async def begin(self, turn: Turn) -> None:
        self.all()
        self._documents.report(turn.emit)

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if invocation.call.name == "read" and result.ok and (name := self._by_file.get(invocation.path)):
            invocation.emit(Loaded("skill", name))
        return result

    def observe(self, event: Event) -> None:
        if isinstance(event, Loaded) and event.kind == "skill":
            self._loaded[event.name.casefold()] = None

    def restore(self, events: Sequence[Event]) -> None:
        self._loaded = {}
        for event in events:
            self.observe(event)

    def pinned_notes(self) -> Sequence[str]:
        return [self.load(name) for name in self._loaded if name in self._found]

    @cached_property
    def _by_file(self) -> dict[Path, str]:
        return {real(found.skill.path): name for name, found in self._found.items()}

    @cached_property
    def _found(self) -> dict[str, _Found]:
        """By folded name. The nearest folder wins a clash, so the project's skill hides the user's."""
        settings, folders = self._settings, self._documents.project_folders()
        own = [settings.config_dir / "skills", *(settings.user_home / name for name in FOLDERS)]
        shared = [folder / name for folder in reversed(folders) for name in FOLDERS]
        places: list[tuple[Path, Path | None]] = [(place, folders[0]) for place in shared if place not in own]
        skills: dict[str, _Found] = {}
        for place, project in places + [(place, None) for place in own]:
            for path, owned in self._files(place, project):
                if not (found := self._parse(path, owned, project)):
                    continue
                first = skills.setdefault(found.skill.name.casefold(), found)
                if first is found:
                    self._let_read(path, owned)
                elif first.skill.path.is_relative_to(place) and first.body != found.body:
                    self._documents.skip(
                        path,
                        tr_both("{path} has the same name", path=self._documents.shown(first.skill.path)),
                    )
        return skills

    def _files(self, folder: Path, project: Path | None, depth: int = 0) -> Iterator[tuple[Path, Path]]:
        """Each skill's file, with what belongs to it: its folder, or only itself. Other folders group."""
        entries = [path for path in self._documents.entries(folder, project) if path.name[0] not in ".~"]
        main = next((path for path in entries if (title(path) or "").lower() == "skill"), None)
        if main and depth:
            yield main, folder
            return
        for path in entries:
            if os.path.isdir(path):
                yield from self._files(path, project, depth + 1) if depth < MAX_DEPTH else ()
            elif (name := title(path)) is not None:
                if name.lower() not in ("readme", "license"):
                    yield path, path
            elif path.suffix.lower() in WORD_PROCESSOR_FILES:
                self._documents.skip(path, tr_both("it is not plain text; save it as a .md or .txt file"))
            elif not os.path.exists(path):
                self._documents.skip(path, tr_both("it is a link that leads nowhere"))

    def _parse(self, path: Path, owned: Path, project: Path | None) -> _Found | None:
        if (text := self._documents.read(path, project)) is None:
            return None
        try:
            fields, body = front_matter.split(text)
        except ValueError as error:
            self._documents.skip(path, str(error))
            return None
        first_line = body.partition("\n")[0].strip("# \t\u3000")[:MAX_FIRST_LINE]
        if not (description := fields.get("description", "")[:MAX_DESCRIPTION] or first_line):
            self._documents.skip(path, tr_both("its first line should say when to use it, and is empty"))
            return None
        name = "-".join(encodable(fields.get("name") or title(owned) or owned.name).split())
        offered = fields.get("disable-model-invocation", "").lower() != "true"
        return _Found(Skill(name, encodable(description), path), body or description, offered)

    def _let_read(self, path: Path, owned: Path) -> None:
        for needed in {real(owned), real(path)}:
            if not needed.is_relative_to(self._settings.workdir):
                self._boundary.allow_reading(needed)
