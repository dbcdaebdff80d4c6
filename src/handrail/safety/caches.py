"""Package caches: where they are, and the folder in which a project keeps its own layer over them."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.safety.places import folder_of, named_by, names
from handrail.safety.pnpm import pnpm_store
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder, remove_tree

DOWNLOADS = """
    uv pip pypoetry pdm pre-commit pnpm yarn node/corepack node-gyp deno go-build composer ccache
    ms-playwright puppeteer Cypress huggingface/hub torch
"""
VARIABLES = names("""
    UV_CACHE_DIR PIP_CACHE_DIR POETRY_CACHE_DIR PRE_COMMIT_HOME npm_config_cache NPM_CONFIG_CACHE
    YARN_CACHE_FOLDER BUN_INSTALL_CACHE_DIR GOCACHE GOMODCACHE CCACHE_DIR
""")
USED, SIZE = "used", "size"
DISCARDED = "discarded@"


class Cache(NamedTuple):
    """A folder that a tool must be able to write in. Only its `shared` parts hold nothing private."""

    folder: Path
    shared: str = "."
    programs: str = ""
    """If it names any, a folder that does not exist yet is given only when one of them is installed."""


def package_caches(settings: Settings) -> Iterator[Cache]:
    home = settings.user_home
    known = [
        Cache(folder_of(settings, "XDG_CACHE_HOME", ".cache"), DOWNLOADS),
        Cache(home / ".npm", "_cacache _npx", "npm"),
        Cache(pnpm_store(settings), ".", "pnpm corepack"),
        Cache(home / ".yarn/berry", ".", "yarn"),
        Cache(home / ".bun/install/cache", ".", "bun"),
        Cache(folder_of(settings, "CARGO_HOME", ".cargo"), "registry git", "cargo"),
        Cache(folder_of(settings, "GOPATH", "go") / "pkg", ".", "go"),
        Cache(folder_of(settings, "GRADLE_USER_HOME", ".gradle"), "caches wrapper jdks", "java gradle"),
        Cache(home / ".m2", "repository wrapper", "java mvn"),
        Cache(home / ".ivy2", "cache", "sbt"),
        Cache(home / ".nuget/packages", ".", "dotnet"),
        Cache(home / ".bundle/cache", ".", "bundle"),
        Cache(home / ".hex", "packages", "mix"),
        *(Cache(folder) for folder in named_by(settings.environ, sorted(VARIABLES))),
    ]
    if sys.platform == "darwin":
        known.append(Cache(home / "Library/Caches", DOWNLOADS))
    path = settings.environ.get("PATH")
    for cache in known:
        is_wanted = any(shutil.which(program, path=path) for program in cache.programs.split())
        if is_wanted or not cache.programs or os.path.isdir(cache.folder):
            yield cache


class CacheFolder:
    """Holds what a project's commands write to caches, for one conversation at a time.

    Two overlays must not share a layer, so a second conversation in the project gets a second folder.
    """

    def __init__(self, parent: Path, project: str, limit: int) -> None:
        try:
            self.path, self.lock = _claim(parent, project, limit)
        except OSError:  # the state folder is read-only, or has no locks
            self._temporary = TemporaryFolder()
            self.path, self.lock = self._temporary.path, os.dup(self._temporary.lock)
        self.release = weakref.finalize(self, os.close, self.lock)

    def part(self, kind: str, path: Path) -> Path:
        """The place of what stands in for `path`. No such place lies in another."""
        (self.path / kind).mkdir(exist_ok=True)
        return self.path / kind / f"{path.name[:40]}-{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def trim(parent: Path, limit: int) -> None:
    """Remove the folders that were used longest ago, until the rest fit in `limit` bytes."""
    total = 0
    with suppress(OSError):
        for folder in sorted(parent.iterdir(), key=lambda folder: _time(folder / USED), reverse=True):
            with suppress(OSError, ValueError, IndexError):
                if not folder.name.startswith(DISCARDED):
                    total += _size(folder)
                    if total <= limit:
                        continue
                remove_tree(_discard(folder, _lock(folder)))


def _claim(parent: Path, project: str, limit: int) -> tuple[Path, int]:
    for each in (parent.parent, parent):
        each.mkdir(0o700, parents=True, exist_ok=True)
    number = 1
    while True:
        (folder := parent / f"{project}-{number}").mkdir(0o700, exist_ok=True)
        try:
            lock = _lock(folder)
        except BlockingIOError:
            number += 1
            continue
        if _last_size(folder) <= limit:
            (folder / USED).touch()
            return folder.resolve(), lock
        _discard(folder, lock)


def _discard(folder: Path, lock: int) -> Path:
    """Move a folder aside, so that no command finds half a cache if its removal is cut short."""
    try:
        return folder.rename(folder.with_name(DISCARDED + os.urandom(6).hex()))
    finally:
        os.close(lock)


def _last_size(folder: Path) -> int:
    with suppress(OSError, ValueError):
        return int((folder / SIZE).read_text())
    return 0


def _lock(folder: Path) -> int:
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        raise
    return lock


def _size(folder: Path) -> int:
    """A size is kept until the folder is next used. One that was taken during a use is taken again."""
    if _time(folder / SIZE) > _time(folder / USED):
        return _last_size(folder)
    try:
        os.close(_lock(folder))
        in_use = False
    except BlockingIOError:
        in_use = True
    counted = subprocess.run(["du", "-sk", folder], env={"PATH": os.defpath}, capture_output=True)
    size = int(counted.stdout.split()[0]) * 1024
    (folder / SIZE).write_text(str(size))
    if in_use:
        (folder / USED).touch()
    return size


def _time(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0
