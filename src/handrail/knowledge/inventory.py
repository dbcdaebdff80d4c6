"""What handrail took over of the user's set-up, and what it did not understand."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from handrail.core.events import Event, Notice
from handrail.core.language import tr, tr_later
from handrail.knowledge import templates
from handrail.knowledge.instructions import Instructions
from handrail.knowledge.skills import Skills
from handrail.knowledge.sub_agents import SubAgent
from handrail.safety.boundary import Boundary
from handrail.safety.rules import Rules
from handrail.settings.foreign.permissions import READING, TOOLS, listed, translate
from handrail.settings.path_rules import binding_rules, is_for_env_files, path_rules, source_of
from handrail.settings.project import Choices
from handrail.settings.table import Settings

SKILL_FIELDS = {
    "name",
    "description",
    "argument-hint",
    "arguments",
    "allowed-tools",
    "disable-model-invocation",
}
AGENT_FIELDS = {"name", "description", "tools", "disallowedtools", "maxturns"}
LABELS = {"license", "compatibility", "metadata", "version", "author", "color"}
"""Fields that change nothing in any agent."""
UNREAD = (
    ".claude/output-styles",
    ".claude/plugins",
    ".claude.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".cursor/rules",
    ".cursor/hooks.json",
    ".cursorrules",
    ".codex/hooks.json",
    ".github/copilot-instructions.md",
)
HOOK = tr_later("Hook {event}, from {source}: {command}")
OUTSIDE_HOOK = tr_later("Hook {event}, from {source}, outside the sandbox: {command}")
BINDING = tr_later("Deny rule {rule}, from {source}: it also binds builds, tests and git.")
MASKING = tr_later("Deny rule {rule}, from {source}: programs can read the file, and its values are masked.")
EXEMPT = tr_later("Deny rule {rule}, from {source}: you have let programs pass it.")


class Inventory:
    def __init__(self, settings: Settings) -> None:
        boundary, deny = Boundary(settings), Rules([*settings.deny, *settings.ask], settings)

        def conceals(path: Path) -> bool:
            return bool(deny.match_path("read", path)) or boundary.is_secret(path)

        self._settings = settings
        self._instructions = Instructions(settings, conceals)
        self._skills = Skills(settings, boundary, conceals)
        self._agents = list(self._skills.sub_agents().values())
        self._shown = self._skills.documents.shown

    def taken(self) -> Iterator[str]:
        settings, skills = self._settings, self._skills.all()
        kinds = {
            tr_later("Rules: {names}"): self._instructions.files(),
            tr_later("Commands: {names}"): [f"/{each.name}" for each in skills if each.is_command],
            tr_later("Skills: {names}"): [f"/{each.name}" for each in skills if not each.is_command],
            tr_later("Sub-agents: {names}"): [each.name for each in self._agents],
            tr_later("Always asked about: {names}"): settings.ask,
            tr_later("MCP servers: {names}"): list(settings.mcp_servers),
        }
        yield from (tr(label, names=", ".join(names)) for label, names in kinds.items() if names)
        for hook in settings.hook_commands:
            sentence = OUTSIDE_HOOK if hook.is_unsandboxed else HOOK
            yield tr(
                sentence,
                event=f"{hook.event} {hook.matcher}".strip(),
                source=self._shown(settings.workdir / hook.source),
                command=hook.title,
            )
        binding = binding_rules(settings)
        for rule in path_rules(settings):
            sentence = BINDING if rule in binding else EXEMPT
            if is_for_env_files(rule):
                sentence = MASKING
            yield tr(sentence, rule=rule, source=source_of(settings, "deny", rule))

    def left(self) -> Iterator[str]:
        settings = self._settings
        yield from (each.text(settings.workdir) for each in settings.omissions)
        yield from self._skipped()
        trusted = Choices.load(settings.project_dir).commands
        for skill in self._skills.all():
            file = self._shown(skill.path)
            yield from _unused_fields(file, skill.fields, SKILL_FIELDS)
            if unknown := list(filter(_is_unknown, listed(skill.fields.get("allowed-tools", "")))):
                yield tr(
                    "{file}: these allowed-tools have no effect: {names}", file=file, names=", ".join(unknown)
                )
            if templates.powers(skill) and not (
                settings.trusts_all or templates.fingerprint(skill) in trusted
            ):
                yield tr("{file}: its inline shell and allowed-tools wait for `handrail trust`.", file=file)
        for agent in self._agents:
            yield from self._left_of(agent)
        for folder in dict.fromkeys([settings.workdir, settings.user_home]):
            paths = filter(os.path.exists, (folder / name for name in UNREAD))
            yield from (tr("{file}: handrail does not read it.", file=self._shown(path)) for path in paths)

    def _skipped(self) -> list[str]:
        self._instructions.files()
        self._skills.all()
        events: list[Event] = []
        for documents in (self._instructions.documents, self._skills.documents):
            documents.report(events.append)
        return [event.text for event in events if isinstance(event, Notice)]

    def _left_of(self, agent: SubAgent) -> Iterator[str]:
        file = self._shown(agent.path)
        fields = {
            name: value for name, value in agent.fields.items() if (name, value) != ("model", "inherit")
        }
        yield from _unused_fields(file, fields, AGENT_FIELDS)
        tools = listed(fields.get("tools", ""))
        if lost := [name for name in tools if TOOLS.get(name.lower(), name.lower()) not in READING]:
            yield tr(
                "{file}: sub-agents only read, so it lacks these tools: {names}",
                file=file,
                names=", ".join(lost),
            )


def _unused_fields(file: str, fields: Collection[str], used: set[str]) -> Iterator[str]:
    if names := [name for name in fields if name not in used | LABELS]:
        yield tr("{file}: these fields have no effect: {names}", file=file, names=", ".join(names))


def _is_unknown(rule: str) -> bool:
    try:
        translate(rule, allows=True)
    except ValueError:
        return True
    return False
