"""Listing every writable folder, which is most of what a checkpoint costs."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Set

from msgspec import Struct

from handrail.core.language import tr_both
from handrail.workspace.checkpoints.disposable import is_disposable
from handrail.workspace.checkpoints.git import SECONDS, CheckpointError
from handrail.workspace.checkpoints.snapshot import joined
from handrail.workspace.checkpoints.stamps import FOLDER, File

MAX_FOLDER_FILES = 300_000
MAX_FILES = 600_000
MAX_DEPTH = 200
FEW_NAMES = 10
GIT_FOLDER = {b"HEAD", b"objects", b"refs"}
OBJECTS_FOLDER = re.compile(r"/objects/([0-9a-f]{2}|pack)")


class Folder(Struct):
    path: str
    location: bytes
    mode: int
    stamp: int
    files: list[File] = []
    folders: list["Folder"] = []
    is_read: bool = True
    work_tree: bytes = b""
    """The location of the nearest folder that has a `.git`."""
    repository: str | None = None
    """The path of the git folder that this is, or is in."""
    blobs: list[str] = []
    """The id of each file, or "" until it is known."""
    free: list[bool] = []
    """Whether git holds each file, so that it takes no room."""

    @property
    def name(self) -> bytes:
        return self.location.rpartition(b"/")[2]

    @property
    def holds_objects(self) -> bool:
        if self.repository is None:
            return False
        return bool(OBJECTS_FOLDER.fullmatch(self.path.removeprefix(self.repository)))

    def path_of(self, name: bytes) -> str:
        return joined(self.path, os.fsdecode(name))

    def path_at(self, index: int) -> str:
        return self.path_of(self.files[index][0])

    def size_at(self, index: int) -> int:
        return self.files[index][2]

    def walk(self) -> Iterator["Folder"]:
        """This folder and all in it, the shallowest first."""
        queue = [self]
        for folder in queue:
            yield folder
            queue += folder.folders


class Scanner:
    """Lists trees. `decide(folder, evidence)` says whether a folder is disposable, given whether it looks so."""

    def __init__(
        self,
        skipped: Set[bytes],
        crowded: dict[bytes, int],
        decide: Callable[[Folder, bool], bool],
        heartbeat: Callable[[], None],
    ) -> None:
        self.disposable: list[str] = []
        self.crowded = dict(crowded)
        """The stamp of each folder that has too many files, so that they are counted only once."""
        self._skipped = skipped
        self._decide = decide
        self._heartbeat = heartbeat
        self._deadline = time.monotonic() + SECONDS
        self._count = 0

    def scan(self, path: str, location: bytes, work_tree: bytes) -> Folder:
        root = Folder(path, location, 0, 0, work_tree=work_tree)
        with contextlib.suppress(FileNotFoundError):
            self._read(root, set(os.listdir(location)), 0)
        return root

    def _read(self, folder: Folder, names: set[bytes], depth: int) -> None:
        self._heartbeat()
        if time.monotonic() > self._deadline:
            raise CheckpointError(tr_both("listing the workspace took over {seconds} s", seconds=SECONDS))
        if b".git" in names:
            folder.work_tree = folder.location
        if names >= GIT_FOLDER:
            folder.repository = folder.path
        first = self._count
        self._count += len(names)
        for child in _list_files(folder, names):
            if child.location not in self._skipped:
                self._enter(folder, child, names, depth + 1)
            if depth and self._count - first > MAX_FOLDER_FILES:
                return
            if not depth and self._count > MAX_FILES:
                raise CheckpointError(
                    tr_both("the workspace has over {max_files:,} files", max_files=MAX_FILES)
                )

    def _enter(self, parent: Folder, folder: Folder, siblings: Set[bytes], depth: int) -> None:
        """Add a folder to its parent, unless it is disposable. One that is crowded or unreadable stays unread."""
        first, location = self._count, folder.location
        folder.is_read = False
        try:
            if self.crowded.get(location) != folder.stamp and depth <= MAX_DEPTH:
                names = set(os.listdir(location))
                if self._decide(folder, is_disposable(location, names, siblings)):
                    self.disposable.append(folder.path)
                    return
                if len(names) <= MAX_FOLDER_FILES:
                    self._read(folder, names, depth)
                folder.is_read = max(len(names), self._count - first) <= MAX_FOLDER_FILES
                if not folder.is_read:
                    self.crowded[location] = folder.stamp
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            pass
        if not folder.is_read:
            folder.files, folder.folders, self._count = [], [], first
        parent.folders.append(folder)


def _list_files(folder: Folder, names: set[bytes]) -> list[Folder]:
    """Fill in the folder's files, and return the folders in it."""
    children, files, holds_objects = [], folder.files, folder.holds_objects
    inside = folder.location.rstrip(b"/") + b"/"
    # Opening the folder saves resolving its path for each name, which pays only for more than a few.
    descriptor = os.open(inside, FOLDER) if len(names) > FEW_NAMES else None
    prefix = inside if descriptor is None else b""
    try:
        for name in sorted(names):
            try:
                status = os.lstat(prefix + name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            mode = status.st_mode
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                # As `stamp_of`, without a call for each file. Linking to an object changes its ctime.
                stamp = hash((status.st_mtime_ns, 0 if holds_objects else status.st_ctime_ns, status.st_ino))
                files.append((name, mode, status.st_size, stamp))
            elif stat.S_ISDIR(mode):
                child = Folder(folder.path_of(name), inside + name, mode, status.st_mtime_ns)
                child.work_tree, child.repository = folder.work_tree, folder.repository
                children.append(child)
    finally:
        if descriptor is not None:
            os.close(descriptor)
    return children
