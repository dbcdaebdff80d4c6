"""Hooks in Claude Code's shape, from its files or the `hooks` setting."""

import re
import shlex
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from handrail.core.language import tr_later
from handrail.settings.foreign import Omission
from handrail.settings.foreign.permissions import TOOLS, translate

SECONDS = {
    "SessionStart": 600,
    "UserPromptSubmit": 30,
    "PreToolUse": 600,
    "PostToolUse": 600,
    "PostToolUseFailure": 600,
    "Stop": 600,
    "SessionEnd": 1.5,
}
"""The events, each with the time that its hooks get unless they name another."""
NO_SUCH_EVENT = tr_later("handrail runs no hooks for this event.")
NO_SUCH_TYPE = tr_later("handrail runs only hooks of the type command.")
RULE_AS_MATCHER = tr_later('A matcher names only tools; a rule belongs under "if".')
STAYS_INSIDE = tr_later("Only a hook in your own settings can leave the sandbox.")
MALFORMED = tr_later("This hook is malformed; docs/switching.md shows the shape.")


class HookCommand(NamedTuple):
    event: str
    matcher: str
    command: str
    seconds: float
    condition: tuple[str, ...]
    """Rules, of which one must name the call."""
    is_heard: bool
    """False for an `async` hook, whose answer does not count."""
    source: str
    is_projects: bool
    is_unsandboxed: bool = False
    """The user's own settings say that it runs outside the sandbox."""

    @property
    def title(self) -> str:
        return " ".join(self.command.split())[:100]

    def matches(self, *names: str) -> bool:
        if self.matcher in ("", "*") or not names:
            return True
        if re.fullmatch(r"[\w ,|-]+", self.matcher):
            return any(name.lower() in re.split(r"[ ,|]+", self.matcher.lower()) for name in names)
        return any(re.search(self.matcher, name) for name in names)


class _Entry(msgspec.Struct, rename={"condition": "if", "is_async": "async"}):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    condition: str = ""
    is_async: bool = False
    unsandboxed: bool = False


class _Group(msgspec.Struct):
    hooks: list[Any]
    matcher: str | None = None


def read_hooks(table: Any, source: str, is_projects: bool) -> Iterator[HookCommand | Omission]:
    """Each hook in the table, or why it will not run."""
    if not isinstance(table, dict):
        yield Omission(source, "hooks", MALFORMED, is_urgent=True)
        return
    for key, groups in table.items():
        if not (event := next((name for name in SECONDS if name.lower() == key.strip().lower()), "")):
            yield Omission(source, f"hooks.{key}", NO_SUCH_EVENT)
            continue
        for group in groups if isinstance(groups, list) else [groups]:
            yield from _read_group(event, group, source, is_projects)


def _read_group(event: str, given: Any, source: str, is_projects: bool) -> Iterator[HookCommand | Omission]:
    malformed = Omission(source, f"hooks.{event}", MALFORMED, is_urgent=True)
    try:
        group = msgspec.convert(given, _Group)
        if (matcher := (group.matcher or "").strip()) != "*":
            re.compile(matcher)
    except (msgspec.ValidationError, re.error):
        yield malformed
        return
    if (rule := re.fullmatch(r"(\w+)\([^|]+\)", matcher)) and rule[1].lower() in TOOLS:
        yield Omission(source, f"hooks.{event} {matcher}", RULE_AS_MATCHER, is_urgent=True)
        return
    for each in group.hooks:
        try:
            entry = msgspec.convert(each, _Entry, strict=False)
            yield _command(event, matcher, entry, source, is_projects)
            if entry.unsandboxed and is_projects:
                yield Omission(source, f"hooks.{event} unsandboxed", STAYS_INSIDE, is_urgent=True)
        except (ValueError, msgspec.ValidationError):
            yield malformed


def _command(
    event: str, matcher: str, entry: _Entry, source: str, is_projects: bool
) -> HookCommand | Omission:
    if entry.type.strip().lower() != "command":
        return Omission(source, f"hooks.{event} ({entry.type})", NO_SUCH_TYPE, event == "PreToolUse")
    if not (command := entry.command).strip():
        raise ValueError("no command")
    if entry.args is not None:
        command = shlex.join([command, *entry.args])
        command = command.replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
    condition = tuple(translate(entry.condition, allows=False)) if entry.condition else ()
    seconds = entry.timeout or SECONDS[event]
    is_outside = entry.unsandboxed and not is_projects
    return HookCommand(
        event, matcher, command, seconds, condition, not entry.is_async, source, is_projects, is_outside
    )
