"""Keeping a command from lifting a rule by changing the file that holds it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from handrail.safety.boundary import Boundary
from handrail.safety.places import real, within
from handrail.safety.saved_files import Reverted, Saved, put_back, saved
from handrail.settings.kept import Forbidden, forbidden_in, keep_lost_rules
from handrail.settings.table import Settings
from handrail.settings.trust import CLAUDE_FILES


class RuleFiles:
    """Watches the settings files across commands. `can_guard` says that the sandbox protects those that exist."""

    def __init__(self, settings: Settings, boundary: Boundary, can_guard: bool) -> None:
        self._settings = settings
        self._boundary = boundary
        self._can_guard = can_guard
        self._forbidden: Forbidden | None = None
        """The rules in the project's files, before a command could change those."""
        self._users: dict[Path, Saved | None] = {}
        """The user's own settings for Claude Code, while a command can write them. They need no trust."""

    def watch(self, opens_git: bool, opened: Sequence[Path]) -> None:
        """Note how things stand. `opened` may be written this once. A sandbox guards no link that leads to a file."""
        boundary, users = self._boundary, self._settings.user_home / CLAUDE_FILES[0]
        has_links = any(real(path) != path for path in boundary.project_files)
        if self._forbidden is None and (opens_git or has_links or not self._can_guard):
            self._forbidden = forbidden_in(self._settings.workdir)
        for path in (real(users), real(users.parent) / users.name):
            is_guarded = (
                self._can_guard and boundary.can_write(path) and path.is_file() and not path.is_symlink()
            )
            if within(path, [*boundary.writable, *opened]) and not is_guarded:
                self._users.setdefault(path, saved(path))

    def watch_unsandboxed(self) -> None:
        """For `full` mode, where a command may change git's hooks, but must not lift a deny rule."""
        self._forbidden = forbidden_in(self._settings.workdir)
        if not os.path.lexists(users := real(self._settings.user_home / CLAUDE_FILES[0])):
            self._users[users] = None

    def release(self) -> None:
        """From now on, changes are the user's."""
        self._forbidden, self._users = None, {}

    def revert(self) -> list[Reverted]:
        """Put back the user's own file, and store the rules that the project's files have lost."""
        reverted = []
        for path, old in self._users.items():
            if saved(path) != old:
                with suppress(OSError):
                    reverted.append(put_back(path, old))
        if self._forbidden:
            with suppress(OSError):
                keep_lost_rules(self._forbidden, self._settings.workdir, self._settings.project_dir)
        return reverted
