"""The choices made inside a conversation, and which of them hold when it is opened again."""

import contextlib
from typing import Any, NamedTuple

from msgspec.structs import replace

from handrail.build import enter_worktree
from handrail.conversation.resuming import with_model
from handrail.core.errors import SettingsError
from handrail.core.redaction import MASK
from handrail.llm.endpoint import resolve
from handrail.project.stored import Stored
from handrail.settings.modes import CAREFUL_MODES, most_careful
from handrail.settings.project import Choices
from handrail.settings.table import Mode, Settings
from handrail.settings.values import checked

OF_THE_SANDBOX = ("add_dirs", "read_dirs", "host_ports", "network")
OF_THE_MODEL = ("protocol", "max_tokens", "context_window", "price")
Changes = dict[str, Any]
"""What /set has changed, by the setting's name."""


class Picks(NamedTuple):
    """What the user can choose inside a conversation. An empty `model` or `effort` is the one in the settings."""

    mode: Mode | None
    worktree: str
    model: str = ""
    effort: str = ""
    planning: bool = False
    changed: Changes = {}

    def applied_to(self, given: Settings) -> Settings:
        settings = with_model(given, self.model) if self.model else given
        if self.changed:  # outside the worktree, so that entering it moves their paths too
            settings = replace(enter_worktree(settings, ""), **self.changed)
        return replace(enter_worktree(settings, self.worktree, may_make=False), mode=self.mode)

    def with_another_model(self, model: str) -> "Picks":
        """A price that was set is the old model's, so it goes."""
        changed = {name: value for name, value in self.changed.items() if name != "price"}
        return self._replace(model=model, changed=changed)


def resumed(given: Settings, stored: Stored, kept: Changes | None = None) -> Picks:
    """The stored choices that no flag overrules. A bolder mode, or a setting that widens, never carries over.

    `kept` is what /set had changed if this very run had the conversation open. Its choices are then later than the
    flags, and count against them.
    """
    if (started := stored.started) is None:
        return Picks(given.mode, given.worktree)
    flags, set_aside = _flags(given), overruled(given, stored, kept or {})
    mode, worktree = most_careful(given.mode, started.mode), started.worktree
    if kept is not None:
        flags = set()
    else:
        mode, worktree = most_careful(given.mode, stored.mode), given.worktree or worktree
        if "mode" in flags or stored.mode not in CAREFUL_MODES:
            mode = given.mode or mode
    model = "" if flags & {"model", "base_url"} else started.picked_model
    changed = {name: value for name, value in stored.changed.items() if name not in flags | set_aside.keys()}
    # The journal has a mask in place of a secret, with which a check would not run as it was set.
    changed = {name: value for name, value in changed.items() if not MASK.search(str(value))}
    if changed and not model and not _has_model(given, started.model):
        changed = {name: value for name, value in changed.items() if name not in OF_THE_MODEL}
    changed = checked(without_widenings(changed, given), "/set", given.workdir, given.user_home)
    effort = "" if "effort" in flags else started.picked_effort
    planning = started.planning and "mode" not in flags
    return Picks(mode, worktree, model, effort, planning, (kept or {}) | changed)


def overruled(given: Settings, stored: Stored, changed: Changes) -> Changes:
    """What /set had changed and a flag overrules for this run, unless it has been `changed` since."""
    names = _flags(given) - {*changed, *OF_THE_MODEL}
    return {name: value for name, value in stored.changed.items() if name in names}


def _flags(given: Settings) -> set[str]:
    return {name for name, origin in given.origins.items() if origin == "options"}


def without_widenings(changed: Changes, given: Settings) -> Changes:
    """Leave out what opens the sandbox, raises a limit on steps or cost, or drops a check."""
    return {name: value for name, value in changed.items() if not _widens(name, value, given)}


def _widens(name: str, value: Any, given: Settings) -> bool:
    if name in ("max_steps", "max_cost"):
        limit = getattr(given, name)
        return limit is not None and (value is None or value > limit)
    if name == "check":
        chosen = Choices.load(given.project_dir).check
        if value and chosen and not given.check:  # any check in the settings takes the place of /check's
            return chosen not in value
        return not set(given.check) <= set(value)
    if name == "price":  # a lower one would loosen the limit
        return given.max_cost is not None
    return name in OF_THE_SANDBOX and bool(value)


def _has_model(settings: Settings, name: str) -> bool:
    with contextlib.suppress(SettingsError):
        return resolve(settings).name == name
    return False
