"""Taking away what a command made where a deny rule forbids writing. A sandbox can cover only what exists."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.safety.boundary import Boundary
from handrail.safety.denied import DeniedPaths
from handrail.safety.places import real, within
from handrail.safety.rules import Rules
from handrail.safety.user_repo import no_filters, user_repo
from handrail.settings.path_rules import binding_rules
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings


class SetAside(NamedTuple):
    path: Path
    rule: str
    kept: Path
    """Where it is now. It is never deleted, since the user may have made it meanwhile."""


class NewPaths:
    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self._settings = settings
        self._boundary = boundary
        self._denied = DeniedPaths(settings, boundary)
        self._rules: Rules | None = None
        """Those that bound programs when the watch began."""
        self._writable: list[Path] = []
        self._before: set[Path] = set()
        self._files: set[tuple[int, int]] = set()
        """The same by device and inode, since a folder above one may be renamed."""
        self._tips: list[bytes] = []
        """The commits of the branches and tags."""

    def watch(self, opened: Sequence[Path]) -> None:
        """Note what exists, unless it is being watched already. `opened` may be written this once."""
        rules = Rules(binding_rules(self._settings), self._settings)
        writable = [*self._boundary.writable, *opened]
        if self._rules is not None and (rules.texts, writable) == (self._rules.texts, self._writable):
            return
        found = dict(self._existing(rules, writable))
        self._before, self._files = set(found), set(filter(None, map(_identity, found)))
        self._rules, self._writable = rules, writable
        if rules.path_patterns("write"):
            self._tips = self._git("rev-parse", "--all").split()

    def release(self) -> None:
        """From now on, what appears is the user's."""
        self._rules = None

    def set_aside(self) -> list[SetAside]:
        """Move what has appeared since `watch` to the state folder."""
        if self._rules is None:
            return []
        moved = []
        for path, rule in sorted(self._existing(self._rules, self._writable)):
            is_new = path not in self._before and _identity(path) not in self._files
            # It may have gone with its folder.
            if is_new and os.path.lexists(path) and not self._is_checked_out(path):
                with suppress(OSError):
                    folder = tempfile.mkdtemp(
                        prefix="", dir=private_dir(self._settings.project_dir / "denied")
                    )
                    shutil.move(path, kept := Path(folder, path.name))
                    moved.append(SetAside(path, rule, kept))
        return moved

    def _is_checked_out(self, path: Path) -> bool:
        """Whether it is just as an earlier or a remote branch has it, as after a switch or a pull."""
        name = os.path.relpath(path, self._boundary.checkout)
        status = ("--literal-pathspecs", "status", "--porcelain", "--ignored", "-uall", "--ignore-submodules")
        if self._git(*no_filters(self._settings), *status, "--", str(path)):
            return False
        commits = [b"HEAD", *self._tips, *self._git("rev-parse", "--remotes").split()]
        wanted = b"".join(b"%b:%b\n" % (commit, os.fsencode(name)) for commit in commits)
        own, *others = self._git("cat-file", "--batch-check", given=wanted).splitlines() or [b""]
        return own in others

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        return user_repo(self._settings, *arguments, given=given)

    def _existing(self, rules: Rules, writable: Sequence[Path]) -> Iterator[tuple[Path, str]]:
        for path, rule in self._denied.named(rules, "write", writable).items():
            # A command may have made a link that leads the rule to something else.
            if within(path.parent, writable) and real(path.parent) == path.parent and os.path.lexists(path):
                yield path, rule


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.lstat()
        return status.st_dev, status.st_ino
    return None
