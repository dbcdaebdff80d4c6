"""Telling a turn's changes from the user's, by time stamps.

Whatever changed in a *gap*, when none of the turn's calls or checks ran, is the user's. A deleted file has no time
stamp, and an overwritten one only its last, so a fixed number of paths is also watched from call to call.
"""

import contextlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from handrail.workspace.checkpoints.snapshot import Version, joined, lineage

SECOND = 10**9
LEASE = 3 * SECOND
"""How long after its last sign of life a killed turn may still have been writing."""
MAX_WATCHED = 400


class Gap(Struct, tag="gap", array_like=True):
    start: int
    end: int


class Command(Struct, tag="command", array_like=True):
    """A call began that may change any path."""


class Claims(Struct, tag="claims", array_like=True):
    """The files that running jobs may go on writing in a gap."""

    paths: list[str]


class Sighting(Struct, tag="seen", array_like=True):
    """A path as it was at some moment, and who had made it so. `stamp` is 0 if it was missing."""

    path: str
    stamp: int
    author: Literal["turn", "user", "earlier"]
    version: Version | None = None

    @property
    def is_saved(self) -> bool:
        return self.version is not None or not self.stamp


Line = Gap | Command | Claims | Sighting


class Authorship:
    """What is known of who wrote when. All time up to `until` is the turn's, except the gaps."""

    def __init__(self, root: Path, began: int, until: int) -> None:
        self.began = began
        self.until: float = until
        self.jobs_until = float("inf")
        self.ran_command = self.ran_job = False
        self.claimed: set[str] = set()
        self.sightings: dict[str, list[Sighting]] = defaultdict(list)
        self._root = root
        self._gaps: list[Gap] = []

    @staticmethod
    def recovered(root: Path, began: int, log: Path) -> "Authorship":
        """Read the `Log` of a turn that never ended."""
        status = log.stat()
        authorship = Authorship(root, began, status.st_mtime_ns)
        authorship.jobs_until = status.st_ctime_ns + LEASE
        for text in log.read_bytes().splitlines():
            with contextlib.suppress(ValueError, msgspec.ValidationError):
                authorship.add(msgspec.convert(json.loads(text), Line))
        return authorship

    def add(self, line: Line) -> None:
        match line:
            case Gap():
                self._gaps.append(line)
            case Command():
                self.ran_command = True
            case Claims(paths):
                self.claimed, self.ran_job = set(paths), True
            case Sighting():
                self.sightings[line.path].append(line)

    def is_turns_time(self, stamp: int) -> bool:
        latest = stamp if stamp % SECOND else stamp + 2 * SECOND  # some file systems count whole seconds
        is_in_gap = any(gap.start < stamp and latest < gap.end for gap in self._gaps)
        return self.began <= latest and stamp <= self.until and not is_in_gap

    def author_at(self, path: str, stamp: int) -> Literal["turn", "user", "earlier"]:
        """Who gave an existing path this time stamp."""
        if self.is_turns_time(stamp) or (path in self.claimed and stamp <= self.jobs_until):
            return "turn"
        return "user" if stamp >= self.began else "earlier"

    def is_users(self, path: str) -> bool:
        """Whether the user was the last to change the path. In doubt it was the turn, which undo can put right."""
        stamp = stamp_at(self._root, path)
        last = self.sightings[path][-1] if path in self.sightings else None
        if last and last.author != "earlier" and (last.stamp == stamp or os.path.isdir(self._root / path)):
            return last.author == "user"
        if stamp and (author := self.author_at(path, stamp)) != "earlier":
            return author == "user"
        # It went or came with a folder above it, or was deleted where nothing watched.
        folders = list(lineage(path.rpartition("/")[0]))
        for folder in folders:
            for sighting in self.sightings.get(folder, ()):
                if bool(sighting.stamp) == bool(stamp):
                    return sighting.author == "user"
        for folder in folders if stamp else ():
            if (author := self.author_at(folder, stamp_at(self._root, folder))) != "earlier":
                return author == "user"
        return not self.ran_command


class Log:
    """Keeps an `Authorship` on disk as it grows.

    The file's mtime is `until`. That can be set on a full disk, and a line that is lost only gives the turn more.
    """

    def __init__(self, root: Path, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        began = self.now()
        self.authorship = Authorship(root, began, began - 1)

    def now(self) -> int:
        """The time by the clock that stamps files, which may lag behind the system's."""
        os.fstat(self._file.fileno())  # some kernels give a fine stamp only to a file that was just looked at
        os.utime(self._file.fileno())
        stamp = os.fstat(self._file.fileno()).st_ctime_ns
        return stamp if stamp % SECOND else time.time_ns()

    def add(self, *lines: Line) -> None:
        for line in lines:
            self.authorship.add(line)
        with contextlib.suppress(OSError):
            self._file.write("".join(f"\n{json.dumps(msgspec.to_builtins(line))}" for line in lines).encode())
        self.beat()

    def start_writing(self) -> None:
        gap = Gap(int(self.authorship.until), self.now())
        self.authorship.until = float("inf")
        self.add(gap)

    def stop_writing(self) -> None:
        self.authorship.until = self.now()
        self.beat()

    def beat(self) -> None:
        """Show a sign of life."""
        until = int(min(self.authorship.until, time.time_ns() + LEASE))
        os.utime(self._file.fileno(), ns=(until, until))

    def close(self) -> None:
        self._file.close()


class Watch:
    """Notices changes to a bounded set of paths, and names that come or go in some folders."""

    def __init__(self, root: Path, folders: dict[str, set[str]], files: Iterable[str]) -> None:
        self._root = root
        self._folders = {path: (stamp_at(root, path), names) for path, names in folders.items()}
        self._files = {path: stamp_at(root, path) for path in files}

    def add(self, path: str) -> None:
        """Watch a path from how it is now."""
        if len(self._files) < MAX_WATCHED or path in self._files:
            self._files[path] = stamp_at(self._root, path)

    def changed(self) -> dict[str, int]:
        """The stamp of each path that has changed since the last call."""
        found: dict[str, int] = {}
        for folder, (known, names) in self._folders.items():
            if (stamp := stamp_at(self._root, folder)) != known:
                now = _names(self._root / folder)
                self._folders[folder] = stamp, now
                paths = (joined(folder, name) for name in names ^ now)
                found |= {path: stamp_at(self._root, path) for path in paths if path not in self._files}
        for path, known in self._files.items():
            if (stamp := stamp_at(self._root, path)) != known:
                found[path] = stamp
        for path, stamp in found.items():
            if os.path.isdir(self._root / path):
                self._files.pop(path, None)  # its stamp would change with every file in it
            elif len(self._files) < MAX_WATCHED or path in self._files:
                self._files[path] = stamp
        return found


def stamp_at(root: Path, path: str) -> int:
    """When the path last changed, or 0 if it is missing."""
    try:
        return os.lstat(path if path.startswith("/") else f"{root}/{path}").st_ctime_ns
    except OSError:
        return 0


def _names(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()
