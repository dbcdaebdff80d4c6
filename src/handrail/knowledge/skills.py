"""Skills: know-how in Markdown, listed in the prompt by name and read when it is needed. Commands are their kin."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from handrail.core.events import Event, Loaded, TurnResult
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.messages import ToolResult
from handrail.core.text import encodable
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.knowledge.documents import MAX_DEPTH, Conceals, Documents, title
from handrail.safety.boundary import Boundary
from handrail.safety.places import real
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.knowledge.sub_agents import SubAgent

PREAMBLE = "# Skills\n\nWhen a task fits one of these, first `read` its file, then follow it."
FOLDERS = (".agents/skills", ".claude/skills")
MAX_DESCRIPTION = 1024
MAX_FIRST_LINE = 200
WORD_PROCESSOR_FILES = {".doc", ".docx", ".odt", ".pages", ".pdf", ".rtf", ".wps"}


class Skill(NamedTuple):
    name: str
    description: str
    path: Path
    body: str
    fields: dict[str, str]
    is_projects: bool
    is_command: bool = False
    """It is from `.claude/commands`, which the model is not told of."""


class Skills(Hook):
    def __init__(
        self, settings: Settings, boundary: Boundary, conceals: Conceals = lambda path: False
    ) -> None:
        self._settings = settings
        self._boundary = boundary
        self.documents = Documents(settings, conceals)
        self._loaded: dict[str, str] = {}
        """Each skill in use, with its text if the user started it."""
        self.started: Hook | None = None
        """What a skill or command that the user has just typed does in its turn."""

    def all(self) -> list[Skill]:
        """The skills, and the commands whose names they leave free."""
        return list((self._commands | self._found).values())

    def find(self, name: str) -> Skill | None:
        """A command in a subfolder is `folder:name`, or just `name`. A skill also goes by its folder's name.

        `project:` and `user:` may lead any name.
        """
        known = self._commands | self._found
        short = {key.rpartition(":")[2]: skill for key, skill in reversed(known.items())}
        for skill in self._found.values():
            if (title(skill.path) or "").lower() == "skill":
                short.setdefault(skill.path.parent.name.casefold(), skill)
        name = name.casefold()
        plain = name.removeprefix("project:").removeprefix("user:")
        return known.get(name) or known.get(plain) or short.get(plain)

    def sub_agents(self) -> "dict[str, SubAgent]":
        if not (places := self.documents.places(".claude/agents")):
            return {}
        from handrail.knowledge.sub_agents import find_sub_agents

        return find_sub_agents(self.documents, places)

    def prompt(self) -> str:
        lines = [
            f"- {skill.name} ({self.documents.shown(skill.path)}): {skill.description}"
            for skill in self._found.values()
            if skill.fields.get("disable-model-invocation", "").lower() != "true"
        ]
        return "\n".join([PREAMBLE, *lines]) if lines else ""

    def as_note(self, skill: Skill, body: str) -> str:
        """The skill as the model gets it. A `Loaded` event makes it outlast compaction."""
        place = self.documents.shown(skill.path)
        if skill.is_command:
            return f"The user's command /{skill.name}, from {place}, stands for this message:\n\n{body}"
        return f"Follow the skill {skill.name}, from {place} (its paths start there):\n\n{body}"

    async def begin(self, turn: Turn) -> None:
        self.prompt()  # reads the files, and so finds what is wrong with them
        self.documents.report(turn.emit)

    async def before_step(self, turn: Turn) -> Sequence[str]:
        return await self.started.before_step(turn) if self.started else ()

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        started, self.started = self.started, None
        return await started.end(turn, result) if started else result

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if invocation.call.name == "read" and result.ok and (name := self._by_file.get(invocation.path)):
            invocation.emit(Loaded("skill", name))
        return result

    def observe(self, event: Event) -> None:
        if isinstance(event, Loaded) and event.kind == "skill":
            self._loaded[event.name.casefold()] = event.text

    def restore(self, events: Sequence[Event]) -> None:
        self._loaded, self.started = {}, None
        for event in events:
            self.observe(event)

    def pinned_notes(self) -> Sequence[str]:
        skills = [(self._found[name], text) for name, text in self._loaded.items() if name in self._found]
        return [text or self.as_note(skill, skill.body) for skill, text in skills]

    @cached_property
    def _by_file(self) -> dict[Path, str]:
        return {real(skill.path): name for name, skill in self._found.items()}

    @cached_property
    def _commands(self) -> dict[str, Skill]:
        """By folded name. They are read only once the user asks for one."""
        commands: dict[str, Skill] = {}
        for place, project in self.documents.places(".claude/commands"):
            for path in self.documents.markdown_under(place, project):
                if skill := self._parse(path, path, project):
                    parts = (*path.parent.relative_to(place).parts, title(path) or "")
                    name = "-".join(encodable(":".join(parts)).split())
                    commands.setdefault(name.casefold(), skill._replace(name=name, is_command=True))
        return commands

    @cached_property
    def _found(self) -> dict[str, Skill]:
        """By folded name. The nearest folder wins a clash, so the project's skill hides the user's."""
        places = self.documents.places(*FOLDERS)
        projects, users = [each for each in places if each[1]], [each for each in places if not each[1]]
        skills: dict[str, Skill] = {}
        for place, project in [*projects, (self._settings.config_dir / "skills", None), *users]:
            for path, owned in self._files(place, project):
                if not (found := self._parse(path, owned, project)):
                    continue
                first = skills.setdefault(found.name.casefold(), found)
                if first is found:
                    self._let_read(path, owned)
                elif first.path.is_relative_to(place) and first.body != found.body:
                    other = self.documents.shown(first.path)
                    self.documents.skip(path, tr_both("{path} has the same name", path=other))
        return skills

    def _files(self, folder: Path, project: Path | None, depth: int = 0) -> Iterator[tuple[Path, Path]]:
        """Each skill's file, with what belongs to it: its folder, or only itself. Other folders group."""
        entries = self.documents.entries(folder, project)
        main = next((path for path in entries if (title(path) or "").lower() == "skill"), None)
        if main and depth:
            yield main, folder
            return
        for path in entries:
            if os.path.isdir(path):
                if depth < MAX_DEPTH:
                    yield from self._files(path, project, depth + 1)
            elif (name := title(path)) is not None:
                if name.lower() not in ("readme", "license"):
                    yield path, path
            elif path.suffix.lower() in WORD_PROCESSOR_FILES:
                self.documents.skip(path, tr_both("it is not plain text; save it as a .md or .txt file"))
            elif not os.path.exists(path):
                self.documents.skip(path, tr_both("it is a link that leads nowhere"))

    def _parse(self, path: Path, owned: Path, project: Path | None) -> Skill | None:
        if (parsed := self.documents.parse(path, project)) is None:
            return None
        fields, body = parsed
        first_line = body.partition("\n")[0].strip("# \t\u3000")[:MAX_FIRST_LINE]
        if not (description := fields.get("description", "")[:MAX_DESCRIPTION] or first_line):
            self.documents.skip(path, tr_both("its first line should say when to use it, and is empty"))
            return None
        name = "-".join(encodable(fields.get("name") or title(owned) or owned.name).split())
        return Skill(name, encodable(description), path, body or description, fields, project is not None)

    def _let_read(self, path: Path, owned: Path) -> None:
        for needed in {real(owned), real(path)}:
            if not needed.is_relative_to(self._settings.workdir):
                self._boundary.allow_reading(needed)
