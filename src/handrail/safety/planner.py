"""From what the gate granted a command to the policy under which it runs."""

import os
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from handrail.core.access import Grant
from handrail.safety import mirrors
from handrail.safety.boundary import Boundary
from handrail.safety.caches import CacheFolder, trim
from handrail.safety.denied import DeniedPaths, settle_index
from handrail.safety.in_copy import lend_to_copy, move_to_copy, show_at_originals
from handrail.safety.mounts import Mounts
from handrail.safety.places import KERNEL, private_folders, real, within
from handrail.safety.pnpm import pnpm_store, switch_store
from handrail.safety.policy import VISIBLE, Kind, Mount, Policy, Ruled
from handrail.safety.standing import ROOT, Standing
from handrail.safety.toolchains import Toolchains
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.settings.trust import CLAUDE_FILES


class Planner:
    """Makes each command's policy. With `can_mount`, the back end can show one path at another's place."""

    def __init__(self, settings: Settings, boundary: Boundary, can_mount: bool) -> None:
        self._settings = settings
        self._boundary = boundary
        self._can_mount = can_mount
        self._home = settings.user_home
        self._toolchains = Toolchains(self._home, settings.environ, boundary.writable)
        self._denied = DeniedPaths(settings, boundary)
        self._index = boundary.git_dirs[0] / "index" if boundary.git_dirs else None
        """The repository's index, until it has been settled."""
        self._cwds: set[Path] = set()
        self._lock = threading.Lock()
        caches = settings.home / "caches"
        self.folder = CacheFolder(caches, settings.project_dir.name, settings.cache_limit)
        threading.Thread(target=trim, args=(caches, settings.cache_limit), daemon=True).start()

    def policy(self, grant: Grant, cwd: Path, ports: Collection[int]) -> Policy:
        with self._lock:
            mounts, boundary = Mounts(self._standing), self._boundary
            for path in boundary.readable:  # it grows as skills are loaded
                if mounts.kind_at(path) not in VISIBLE:
                    mounts.reveal(path)
            for path in (*self._toolchains.of_project(boundary.root, cwd), *grant.helpers):
                mounts.reveal(path)
            self._grant(mounts, grant)
            if grant.write:
                self._protect(mounts, grant)
                self._lock_down(mounts, grant)
            ruled = tuple(each for each in self._denied.existing(grant) if grant.write or each.kind == "read")
            self._apply(mounts, ruled)
            for path in boundary.hidden:
                mounts.deny(path)
            mounts.link(cwd)
            copy = self._settings.copy if self._can_mount else None
            if copy:
                lend_to_copy(mounts, copy)
            if grant.stand_in:
                move_to_copy(mounts, boundary.root, boundary.git_dirs, grant.stand_in, self._can_mount)
            elif grant.write and self._moved_store:
                self._cwds.add(cwd)
                switch_store(boundary.root, self._cwds, *self._moved_store)
            if copy:
                show_at_originals(mounts, copy)
            variables = self._variables() | self._git_variables(ruled)
        return Policy(mounts.ordered(), variables, grant.network, tuple(ports), ruled)

    def rules_alone(self, grant: Grant) -> Policy | None:
        """For `full` mode: the whole machine but for what deny rules name. None if they name nothing."""
        with self._lock:
            if not (ruled := tuple(self._denied.existing(grant))):
                return None
            mounts = Mounts([Mount(ROOT, Kind.WRITE)])
            self._keep_exemptions(mounts)
            self._apply(mounts, ruled)
            return Policy(mounts.ordered(), self._git_variables(ruled), network=True, ruled=ruled)

    def shows_whole(self, path: Path) -> bool:
        """Whether a command that was granted nothing finds the machine's own `path`, and all that is in it."""
        with self._lock:
            mounts = Mounts(self._standing)
            for toolchain in self._toolchains.of_project(self._boundary.root, self._boundary.root):
                mounts.reveal(toolchain)
        if mounts.kind_at(path) not in VISIBLE or within(path, KERNEL) or path == ROOT:
            return False
        return all(inner.kind in VISIBLE and not inner.source for inner in mounts.inside(path))

    def tidy(self) -> None:
        """Take back what was changed in the workspace for the sake of commands."""
        with self._lock:
            if self._cwds and self._moved_store:
                usual, own = self._moved_store
                switch_store(self._boundary.root, self._cwds, own, usual)

    @cached_property
    def _moved_store(self) -> tuple[Path, Path] | None:
        """pnpm's usual store and the project's own, if commands know the latter by another path."""
        usual = pnpm_store(self._settings)
        mount = self._standing.get(real(usual))
        return (usual, mount.source) if mount and mount.source and not self._can_mount else None

    @cached_property
    def _standing(self) -> Mounts:
        return Standing(self._settings, self._boundary, self._can_mount, self.folder).mounts(
            self._toolchains.of_user()
        )

    def _grant(self, mounts: Mounts, grant: Grant) -> None:
        for path in (*grant.reads, *grant.writes):
            if mounts.kind_at(path) not in (Kind.READ, Kind.WRITE):
                mounts.put(path, Kind.READ)
            for inner in mounts.inside(path):
                if inner.kind is Kind.ABSENT and inner.path in private_folders(self._settings):
                    mounts.put(inner.path, Kind.READ)
        if grant.write:
            for path in (*self._boundary.writable, *grant.writes):
                for inner in mounts.inside(path):
                    if inner.kind is Kind.READ and not inner.source:
                        del mounts[inner.path]
                if path not in grant.writes or mounts.kind_at(path) is not Kind.WRITE:
                    mounts.put(path, Kind.WRITE)

    def _protect(self, mounts: Mounts, grant: Grant) -> None:
        """Make read-only what lies in writable folders and yet may not be written."""
        for entry in map(real, self._boundary.repositories()):
            if mounts.kind_at(entry) is Kind.WRITE:
                mounts.put(entry, Kind.WRITE)  # renaming it would free its hooks
        for path in grant.read_only:
            if mounts.kind_at(path) is Kind.WRITE:
                mounts.pin_parents(path)
                mounts.put(path, Kind.READ)
        for path in grant.writes:
            if mounts.kind_at(path) is not Kind.WRITE:  # a mount point could not be moved or deleted
                mounts.put(path, Kind.WRITE)
        for original in self._settings.copy.originals if self._settings.copy else ():
            if mounts.kind_at(original) is Kind.WRITE:  # an added folder holds it
                mounts.put(original, Kind.READ)

    def _lock_down(self, mounts: Mounts, grant: Grant) -> None:
        """Make read-only what no approval opens: git's and handrail's own files."""
        mounts.pin_parents(real(self._settings.home))
        for path in self._boundary.protected():
            if mounts.kind_at(path) is Kind.WRITE and not self._stays_open(path, grant):
                if path.name == "hooks":  # a mount needs something to cover
                    with suppress(OSError):
                        path.mkdir()
                if path.parent.name == ".claude" and os.path.exists(path):
                    mounts.pin_parents(path)
                mounts.put(path, Kind.READ)

    def _keep_exemptions(self, mounts: Mounts) -> None:
        """Make read-only the places where the user exempts programs and lets hooks out."""
        settings, boundary = self._settings, self._boundary
        with suppress(OSError):
            private_dir(settings.config_dir)  # a mount needs something to cover
        for path in map(real, (settings.home, settings.config_dir, self._home / CLAUDE_FILES[0])):
            if os.path.exists(path) and not within(self._home, [path]):
                mounts.pin_parents(path)
                mounts.put(path, Kind.READ)
        copies = [real(settings.copy.folder)] if settings.copy else []
        for path in (*copies, *boundary.writable, boundary.scratch):
            if mounts.kind_at(path) is Kind.READ:
                mounts.put(path, Kind.WRITE)

    def _stays_open(self, path: Path, grant: Grant) -> bool:
        if grant.opens_git and self._boundary.is_replaced_by_git(path):
            return True  # git would fail half way, so `Controls` takes back what must not stay
        # No mount can cover a settings file that is not there. A new one counts only once it is trusted.
        is_missing = path in self._boundary.project_files and not os.path.exists(path)
        return is_missing and self._can_mount and not grant.stand_in

    def _apply(self, mounts: Mounts, ruled: Sequence[Ruled]) -> None:
        for path in (each.path for each in ruled if each.kind == "write"):
            for inner in mounts.inside(path):
                if inner.kind is Kind.WRITE and not inner.source:
                    mounts.put(inner.path, Kind.READ)
            if mounts.kind_at(path) is Kind.WRITE:
                mounts.pin_parents(path)
                mounts.put(path, Kind.READ)
        for path in (each.path for each in ruled if each.kind == "read"):
            mounts.deny(path)

    def _variables(self) -> dict[str, str]:
        environ = self._settings.environ
        # uv would try hard links across mounts, and pnpm would move its store and break the user's next install.
        variables = {"UV_LINK_MODE": "copy", "pnpm_config_store_dir": str(pnpm_store(self._settings))}
        variables = {name: value for name, value in variables.items() if name not in environ}
        variables.update(mirrors.mirror_variables(self._settings))
        if "GIT_CONFIG_GLOBAL" in environ and self._standing.get(self._home / ".gitconfig"):
            variables["GIT_CONFIG_GLOBAL"] = str(self._home / ".gitconfig")
        return variables

    def _git_variables(self, ruled: Sequence[Ruled]) -> dict[str, str]:
        """Have git take denied files for unchanged. What covers one has only its size and time."""
        if not any(each.kind == "read" for each in ruled):
            return {}
        if self._index and self._settings.mode != "read-only":
            settle_index(self._settings, self._index)
            self._index = None
        if not self._can_mount:
            return {}
        given = self._settings.environ.get("GIT_CONFIG_PARAMETERS", "")
        return {"GIT_CONFIG_PARAMETERS": f"{given} 'core.checkstat=minimal' 'core.trustctime=no'".strip()}
