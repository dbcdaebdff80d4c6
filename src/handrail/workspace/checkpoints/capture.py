"""Taking a snapshot: what git holds is linked, what fits is copied, and the rest is guarded."""

import bisect
import contextlib
import os
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from handrail.core.blocking import one_at_a_time
from handrail.safety.repositories import enclosing_repository, git_folders
from handrail.settings.storage import write_private
from handrail.workspace.checkpoints.git import CheckpointError, split
from handrail.workspace.checkpoints.objects import Objects, open_file
from handrail.workspace.checkpoints.scan import Folder, Scanner
from handrail.workspace.checkpoints.snapshot import UNKEPT, Listing, Snapshot, Trees, enclosing, lineage
from handrail.workspace.checkpoints.stamps import File

FEW_FILES = 500
COMPRESSED_BYTES = 20_000_000
MAX_GUARDS = 50
FILE_COST = 20_000
"""Making a file takes as long as copying so many bytes."""
OBJECT_NAME = re.compile(rb"[0-9a-f]{38}|pack-[0-9a-f]{40}\.(pack|idx)")

Progress = Callable[[int, int], None]
"""Called often with the bytes copied and the bytes to copy. It may raise, to stop the snapshot."""


class Scope(NamedTuple):
    """What checkpoints cover. `limit` is how much a snapshot may hold beyond what git does."""

    workspace: Path
    outside: Sequence[Path]
    skipped: Sequence[Path]
    limit: int
    layered: Sequence[str] = ()
    """A copy's dependency folders of which only commands see the content."""


class Cache(Struct):
    """What the last snapshot found, so that only changed files are read."""

    folders: dict[bytes, tuple[list[File], list[str], list[bool]]] = {}
    """By location, each folder's files, their ids, and whether git holds them."""
    listings: dict[bytes, tuple[Listing, str]] = {}
    """The folders in each folder, and the id of its whole listing."""
    crowded: dict[bytes, int] = {}

    @property
    def ids(self) -> set[str]:
        """The objects that the next snapshot takes to be in the store."""
        blobs = {blob for _, blobs, _ in self.folders.values() for blob in blobs}
        return blobs.union(id for _, id in self.listings.values())

    @staticmethod
    def load(objects: Objects) -> "Cache":
        try:
            return msgspec.msgpack.decode((objects.git.folder / "cache").read_bytes(), type=Cache)
        except (FileNotFoundError, msgspec.DecodeError):
            return Cache()

    def save(self, objects: Objects) -> None:
        write_private(objects.git.folder / "cache", msgspec.msgpack.encode(self))

    def add(self, location: bytes, files: list[File], blobs: list[str]) -> None:
        """Note a folder's files, whose content the store can read already."""
        self.folders[location] = files, blobs, [True] * len(files)


class Capture:
    """One snapshot being taken.

    With `since`, the turn's first snapshot, whatever was covered, disposable or guarded then stays so.
    """

    def __init__(self, objects: Objects, scope: Scope, since: Snapshot | None, progress: Progress) -> None:
        self.folders: list[Folder] = []
        self.copied: list[tuple[Folder, int]] = []
        self._objects = objects
        self._scope = scope
        self._since = since
        self._was_disposable = {*scope.layered, *(since.disposable if since else ())}
        self._trees = Trees(objects)
        self._progress = progress
        self._tracked: dict[bytes, list[bytes]] = {}

    def take(self) -> Snapshot:
        self._objects.git.prepare()
        scope, cache = self._scope, Cache.load(self._objects)
        places = {"": scope.workspace} | {str(folder): folder for folder in scope.outside}
        if self._since:
            places = {root: scope.workspace / root for root in self._since.roots}
        skipped = {bytes(path) for path in (*scope.skipped, *places.values())}
        scanner = Scanner(skipped, cache.crowded, self._is_disposable, self._heartbeat)
        with one_at_a_time(self._heartbeat):
            roots = [scanner.scan(path, bytes(place), _work_tree(place)) for path, place in places.items()]
        self.folders = [folder for root in roots for folder in root.walk()]
        for folder in self.folders:
            _recall(folder, cache)
        new = self._unknown()
        if len(new) > FEW_FILES or sum(folder.size_at(index) for folder, index in new) > scope.limit // 100:
            self._borrow_from_git(new)
        guarded = self._guard()
        guarded += self._copy()
        unread = [folder.path for folder in self.folders if not folder.is_read]
        latest = Cache(crowded=scanner.crowded)
        with one_at_a_time(self._heartbeat):
            listings = {root.path: self._store_listing(root, cache, latest) for root in roots}
        if latest != cache:
            latest.save(self._objects)
        repositories = [folder.path for folder in self.folders if folder.repository == folder.path]
        return Snapshot(listings, scanner.disposable, guarded + unread, unread, repositories)

    def _heartbeat(self) -> None:
        self._progress(0, 0)

    def _is_disposable(self, folder: Folder, has_evidence: bool) -> bool:
        if folder.path in self._was_disposable:
            return True
        if self._since:
            return has_evidence and not self._trees.lookup(self._since, folder.path)
        return has_evidence and not self._is_tracked(folder)

    def _is_tracked(self, folder: Folder) -> bool:
        """Whether git tracks more in the folder than a `.gitkeep` or the like."""
        if not (top := folder.work_tree):
            return False
        if top not in self._tracked:
            self._tracked[top] = []
            with contextlib.suppress(CheckpointError):
                self._tracked[top] = self._ask_index(top, "ls-files", "-z")
        paths, inside = self._tracked[top], folder.location[len(top) + 1 :]
        first, last = (bisect.bisect(paths, inside + end) for end in (b"/", b"/\xff"))
        return any(not path.startswith(inside + b"/.") for path in paths[first:last])

    def _unknown(self) -> list[tuple[Folder, int]]:
        folders = (folder for folder in self.folders if "" in folder.blobs)
        return [(folder, index) for folder in folders for index, blob in enumerate(folder.blobs) if not blob]

    def _borrow_from_git(self, new: list[tuple[Folder, int]]) -> None:
        """Keep the repositories' objects, and take from their indexes the ids of files that have not changed."""
        holders = [folder for folder in self.folders if folder.holds_objects]
        cost = sum(max(size, FILE_COST) for folder in holders for _, _, size, _ in folder.files)
        copy = cost <= self._scope.limit // 10
        for folder in holders:
            for index, (name, mode, _, _) in enumerate(folder.files):
                id = f"{folder.path.rpartition('/')[2]}/{os.fsdecode(name)}"
                is_object = stat.S_ISREG(mode) and OBJECT_NAME.fullmatch(name)
                if is_object and self._objects.link(os.fsdecode(folder.location + b"/" + name), id, copy):
                    folder.blobs[index], folder.free[index] = folder.blobs[index] or id, True
        new = [(folder, index) for folder, index in new if folder.work_tree and folder.repository is None]
        indexes = {top: self._indexed(top) for top in {folder.work_tree for folder, _ in new}}
        matches = []
        for folder, index in new:
            path = (folder.location + b"/" + folder.files[index][0])[len(folder.work_tree) + 1 :]
            if blob := indexes[folder.work_tree].get(path):
                matches.append((folder, index, blob.decode()))
        sizes = self._objects.git.sizes([id for _, _, id in matches])
        for (folder, index, id), size in zip(matches, sizes, strict=True):
            if size == folder.size_at(index):  # else git converted its line ends, or lacks the object
                folder.blobs[index], folder.free[index] = id, True

    def _indexed(self, work_tree: bytes) -> dict[bytes, bytes]:
        """The id of each file that is as the index has it, and that no filter rewrites."""
        plain = ":(attr:!filter !working-tree-encoding)"
        try:
            changed = set(
                self._ask_index(work_tree, "diff-files", "-z", "--name-only", "--ignore-submodules")
            )
            lines = self._ask_index(work_tree, "ls-files", "-z", "--stage", "-v", plain)
        except CheckpointError:
            return {}
        # A line is "H 100644 ID 0\tPATH". Another letter means that git was told not to look at the file.
        return {line[52:]: line[9:49] for line in lines if line[:1] == b"H" and line[52:] not in changed}

    def _ask_index(self, work_tree: bytes, *arguments: str) -> list[bytes]:
        top = Path(os.fsdecode(work_tree))
        if not (folders := git_folders(top / ".git")):
            return []
        env = {"GIT_INDEX_FILE": f"{folders[0]}/index", "GIT_WORK_TREE": str(top)}
        return split(self._objects.git(*arguments, cwd=top, env=env))

    def _guard(self) -> list[str]:
        """Leave out the largest files until the rest fits, and return what must be guarded."""
        files = [
            (folder, index)
            for folder in self.folders
            if False in folder.free
            for index, blob in enumerate(folder.blobs)
            if not (folder.free[index] or (self._since and blob))
        ]
        stored = sum(folder.size_at(index) for folder, index in files if _is_stored(folder.blobs[index]))
        room = min(self._scope.limit, stored + shutil.disk_usage(self._objects.git.folder).free // 2)
        guarded: list[str] = []
        if sum(folder.size_at(index) for folder, index in files) > room:
            sizes = {folder.path_at(index): folder.size_at(index) for folder, index in files}
            guarded = choose_guarded(
                sizes, room, [str(each) for each in (self._scope.workspace, *self._scope.outside)]
            )
        left_out = set(guarded)
        whole = {folder.path for folder in self.folders if left_out and enclosing(folder.path, left_out)}
        for folder, index in files:
            if left_out and (folder.path in whole or folder.path_at(index) in left_out):
                folder.blobs[index] = f"{UNKEPT}{folder.files[index][3]}"
            elif folder.blobs[index].startswith(UNKEPT):
                folder.blobs[index] = ""
        return guarded

    def _copy(self) -> list[str]:
        """Store the files that are new, and return those that cannot be read."""
        new = self.copied = self._unknown()
        unreadable, done = [], 0
        total = sum(folder.size_at(index) for folder, index in new)
        for folder, index in new:
            self._progress(done, total)
            name, mode, size, stamp = folder.files[index]
            blob, is_settled = self._store_file(folder.location + b"/" + name, mode, total < COMPRESSED_BYTES)
            folder.blobs[index] = blob or f"{UNKEPT}{stamp}"
            if not blob:
                unreadable.append(folder.path_of(name))
            if not is_settled:
                folder.files[index] = (name, mode, size, 0)
            done += size
        return unreadable

    def _store_file(self, location: bytes, mode: int, compress: bool) -> tuple[str, bool]:
        """Return the id, and whether the file is old enough that another write must change its stamp."""
        now = time.time_ns()
        with contextlib.suppress(FileNotFoundError, PermissionError, IsADirectoryError, EOFError):
            if stat.S_ISLNK(mode):
                return self._objects.add(os.readlink(location)), True
            with open_file(location) as file:
                status = os.fstat(file.fileno())
                tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
                return self._objects.add_file(file, status.st_size, compress), status.st_ctime_ns + tick < now
        return "", True

    def _store_listing(self, folder: Folder, cache: Cache, latest: Cache) -> str:
        """Return the id of the folder's listing, and note the folder in `latest`."""
        if not folder.is_read:
            return f"{UNKEPT}{folder.stamp}"
        found = folder.files, folder.blobs, folder.free
        inner = {each.name: (each.mode, self._store_listing(each, cache, latest)) for each in folder.folders}
        known_inner, id = cache.listings.get(folder.location, (None, ""))
        if inner != known_inner or found != cache.folders.get(folder.location):
            files = {file[0]: (file[1], blob) for file, blob in zip(folder.files, folder.blobs, strict=True)}
            id = self._objects.add(msgspec.msgpack.encode(files | inner))
        latest.folders[folder.location], latest.listings[folder.location] = found, (inner, id)
        return id


def choose_guarded(sizes: dict[str, int], room: int, roots: Sequence[str]) -> list[str]:
    """The largest files, until the rest fit in `room`. Where they are many, a folder stands for those in it."""
    folders: list[str] = []
    rest = sorted(sizes, key=lambda path: (-sizes[path], path))
    while True:
        files, excess = [], sum(sizes[path] for path in rest) - room
        for path in rest:
            if excess <= 0:
                break
            files.append(path)
            excess -= sizes[path]
        parents = Counter[str]()
        for parent, count in Counter(path.rpartition("/")[0] for path in files).items():
            parents.update(dict.fromkeys(lineage(parent), count))
        holders = {
            folder: count
            for folder, count in parents.items()
            if count > 1 and not any(f"{root}/".startswith(f"{folder}/") for root in roots)
        }
        if len(files) <= MAX_GUARDS or not holders:
            return folders + files
        most = max(holders.values())
        folder = max((each for each in holders if holders[each] > most / 2), key=lambda each: each.count("/"))
        folders = [each for each in folders if not each.startswith(f"{folder}/")] + [folder]
        rest = [path for path in rest if not path.startswith(f"{folder}/")]


def _recall(folder: Folder, cache: Cache) -> None:
    """Fill in what the cache knows of the files that have not changed."""
    files, blobs, free = cache.folders.get(folder.location, ([], [], []))
    if files == folder.files:
        # With the cache's own tuples, later comparisons with it are by identity.
        folder.files, folder.blobs, folder.free = list(files), list(blobs), list(free)
        return
    known = {file: index for index, file in enumerate(files)}
    folder.blobs = [blobs[known[file]] if file in known else "" for file in folder.files]
    folder.free = [file in known and free[known[file]] for file in folder.files]


def _is_stored(blob: str) -> bool:
    return bool(blob) and not blob.startswith(UNKEPT)


def _work_tree(folder: Path) -> bytes:
    entry = enclosing_repository(folder)
    return bytes(entry.parent) if entry else b""
