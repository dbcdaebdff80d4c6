"""Doing what a flag would, from inside a conversation: each remedy is a slash command."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from handrail.conversation.updates import Failed, Shown, Update
from handrail.core.advice import Remedy, advice_in
from handrail.core.events import CheckRun, Decision, Notice, TurnResult
from handrail.settings.modes import most_careful
from handrail.settings.project import Choices
from handrail.settings.table import Settings

COMMANDS = {
    "allow": "/permissions allow",
    "exempt": "/permissions exempt",
    "mode": "/mode",
    "model": "/model",
    "effort": "/effort",
    "trust": "/trust",
}
"""Any other setting takes /set."""
LIMITS = ("max_steps", "max_cost", "check_timeout")


def remedies_in(update: Update) -> Sequence[Remedy]:
    """What would lift the obstacles that the update tells of, for a user who is there to be asked."""
    return [Remedy("mode", "ask") if each == Remedy("mode", "auto") else each for each in _named_in(update)]


def _named_in(update: Update) -> Sequence[Remedy]:
    match update:
        case Decision(by="user"):
            return ()
        case Decision(remedies=remedies) | CheckRun(remedies=remedies):
            return remedies
        case Shown(checks=checks):
            return [remedy for check in checks for remedy in check.remedies]
        case Notice(advice=advice) | TurnResult(advice=advice) if advice:
            return advice.remedies
        case Failed(error, command) if given := advice_in(error):
            # A price would go to the model in use, and not to the one that was asked for.
            return [
                each for each in given.remedies if each.setting != "price" or not command.startswith("/model")
            ]
    return ()


def command_for(remedy: Remedy) -> str:
    if remedy.setting in COMMANDS:
        return f"{COMMANDS[remedy.setting]} {remedy.value}".strip()
    return f"/set {remedy.setting} {shlex.quote(remedy.value) if remedy.value else ''}".strip()


def is_in_force(remedy: Remedy, settings: Settings, mode: str) -> bool:
    name, value = remedy.setting, remedy.value
    if name == "trust":
        return not settings.untrusted
    if not value:
        return False
    if name == "mode":
        return most_careful(mode, value) == value
    now = getattr(settings, name)
    if name in ("allow", "exempt"):
        return value in (*now, *getattr(Choices.load(settings.project_dir), name))
    if name in LIMITS:
        return now is None or now >= float(value)
    if name in ("add_dirs", "read_dirs"):
        return (settings.user_home if value == "~" else Path(value)) in now
    return value in map(str, now) if isinstance(now, tuple) else str(now).lower() == value.lower()
