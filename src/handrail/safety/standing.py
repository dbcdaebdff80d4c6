"""What every command of a conversation sees, before anything is granted to it."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from handrail.safety import mirrors
from handrail.safety.boundary import Boundary
from handrail.safety.caches import CacheFolder, package_caches
from handrail.safety.environment import SHIMS
from handrail.safety.mounts import Mounts
from handrail.safety.places import is_secret_name, private_folders, real, within
from handrail.safety.pnpm import pnpm_settings, pnpm_store
from handrail.safety.policy import VISIBLE, Kind
from handrail.settings.table import Settings

ROOT, TMP, RUN = Path("/"), Path("/tmp"), Path("/run")
NEEDED_FROM_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")


class Standing:
    """With `can_mount`, the back end can show one path at another's place. Stand-ins are kept in `folder`."""

    def __init__(self, settings: Settings, boundary: Boundary, can_mount: bool, folder: CacheFolder) -> None:
        self._settings = settings
        self._boundary = boundary
        self._can_mount = can_mount
        self._folder = folder
        self._home = settings.user_home

    def mounts(self, user_toolchains: Iterable[Path]) -> Mounts:
        settings, boundary, mounts = self._settings, self._boundary, Mounts()
        toolchains = [SHIMS, *user_toolchains]
        private = [*private_folders(settings), *(settings.copy.private if settings.copy else ())]
        mounts.put(ROOT, Kind.READ)
        if self._can_mount:
            mounts.put(TMP, Kind.WRITE, boundary.temporary)
        elif sys.platform == "linux":
            mounts.put(TMP, Kind.ABSENT)
        for path in map(real, (*boundary.readable, self._home, *toolchains)):
            if within(path.parent, [TMP]):
                mounts.put(Path(*path.parts[:3]), Kind.READ)
        if self._can_mount and RUN.is_dir():  # sockets there, such as Docker's, work even when read-only
            mounts.put(RUN, Kind.ABSENT)
            toolchains += map(Path, NEEDED_FROM_RUN)
        for folder in private:
            if not boundary.can_read(folder):
                mounts.put(folder, Kind.ABSENT)
        for folder in (*boundary.readable, boundary.checkout):
            mounts.put(folder, Kind.READ)
        state = real(settings.home)
        if os.path.isdir(state) and not (mounts.get(state) or within(self._home, [state])):
            mounts.put(state, Kind.ABSENT)  # it holds other projects' conversations
        mounts.put(boundary.scratch, Kind.WRITE)
        mounts.put(boundary.temporary, Kind.WRITE)
        mounts.link(Path(settings.environ.get("HOME", "/")))
        self._add_caches(mounts)
        self._add_toolchains(mounts, toolchains)
        return mounts

    def _add_caches(self, mounts: Mounts) -> None:
        for cache in package_caches(self._settings):
            folder = real(cache.folder)
            holds_more = any(within(path, [folder]) for path in (self._home, TMP))
            if holds_more or self._boundary.can_write(folder):
                continue
            mounts.link(cache.folder)
            (own := self._folder.part("own", folder)).mkdir(exist_ok=True)
            mounts.put(folder, Kind.WRITE, own)
            shared = ["."] if self._boundary.can_read(folder) else cache.shared.split()
            for part in (folder / name for name in shared):
                if self._can_mount and os.path.isdir(part) and not self._boundary.can_write(part):
                    source = real(part) if os.path.islink(part) else None
                    mounts.put(part, Kind.LAYER, source, self._folder.part("layers", part))

    def _add_toolchains(self, mounts: Mounts, toolchains: list[Path]) -> None:
        git, named = mirrors.git_settings(self._settings)
        before = set(mounts)
        for path in (*toolchains, *named):
            if not within(self._home, [real(path)]):
                mounts.reveal(path)
        opened = [mount.path for mount in mounts if mount not in before and mount.kind is Kind.READ]
        for folder in filter(os.path.isdir, opened):
            with suppress(OSError):
                for name in filter(is_secret_name, os.listdir(folder)):
                    mounts.deny(real(folder / name))
        files = {**dict(mirrors.package_settings(self._settings, opened)), self._home / ".gitconfig": git}
        self._add_pnpm(mounts, files)
        for path, text in files.items():
            place = real(path.parent) / path.name
            if mounts.kind_at(place) in VISIBLE and not within(place, opened):
                continue
            # cargo finds its file by walking up from the workspace, and fails if it is there but unreadable.
            if not self._can_mount and place.parent.name == ".cargo" and mirrors.is_clean(path):
                mounts.reveal(path)
                continue
            (copy := self._folder.part("settings", place)).write_text(text, "utf-8", "surrogateescape")
            mounts.link(path.parent)
            mounts.put(place, Kind.READ, copy)

    def _add_pnpm(self, mounts: Mounts, files: dict[Path, str]) -> None:
        store = pnpm_store(self._settings)
        if (mount := mounts.get(real(store))) is None:
            return
        if not self._can_mount:
            store = mount.source or store
            locks = real(TMP) / f"pnpm-store-operation-locks-{os.getuid()}"  # whatever TMPDIR says
            with suppress(OSError):
                locks.mkdir(0o700, exist_ok=True)
                if not locks.is_symlink():
                    mounts.put(locks, Kind.WRITE)
        # Before version 11 it does not read its variable, and npm warns of the one that it does read.
        rc = pnpm_settings(self._settings) / "rc"
        files[rc] = f"{files.get(rc, '')}store-dir={store}\n"
