"""The files as they were at one moment, and what differs between two such moments.

A path is relative to the workspace, or absolute if it lies outside. Each folder is stored as a listing, named by
its hash, so a snapshot shares all that has not changed with the one before.
"""

import os
import stat
from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from handrail.workspace.checkpoints.objects import Objects

LINK = stat.S_IFLNK
UNKEPT = "?"
"""Starts the id of what was too large to keep, or unreadable. A stamp follows, which changes when it does."""

Entry = tuple[int, str]
"""A mode, with the id of a file's content or of a folder's listing."""
Listing = dict[bytes, Entry]
_LISTING = msgspec.msgpack.Decoder(Listing)


class Version(Struct, frozen=True, array_like=True):
    """One state of a path. The mode of a file is its permissions alone, and a folder has no `blob`."""

    blob: str
    mode: int

    @staticmethod
    def of(mode: int, id: str) -> "Version":
        if stat.S_ISDIR(mode):
            return Version("", mode)
        return Version(id, LINK if stat.S_ISLNK(mode) else stat.S_IMODE(mode))

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_kept(self) -> bool:
        return not self.blob.startswith(UNKEPT)


class Change(Struct, omit_defaults=True):
    path: str
    before: Version | None
    after: Version | None
    added: int = 0
    removed: int = 0
    by_user: bool = False
    """It was made during the turn, but not by it."""
    shared: bool = False
    """The user changed the file after the turn did, before the turn was over."""
    by_job: bool = False
    """A job that outlived the turn may go on writing to it."""

    @property
    def is_folder(self) -> bool:
        return all(version.is_folder for version in (self.before, self.after) if version)

    @property
    def is_covered(self) -> bool:
        """Whether undo can take it back. A new file that is too large to keep is never removed."""
        version = self.before or self.after
        return version is None or version.is_kept

    def fits_a_copy(self, snapshot: "Snapshot") -> bool:
        """Whether a copy made from the snapshot can hold either side of it."""
        is_kept = all(version.is_kept for version in (self.before, self.after) if version)
        is_apart = os.path.isabs(self.path) or enclosing(self.path, [*snapshot.guarded, *snapshot.disposable])
        return is_kept and not is_apart


class Snapshot(Struct, frozen=True):
    """The files at one moment. It is empty in a checkpoint of format 1."""

    roots: dict[str, str] = {}
    """The listing of the workspace, under "", and of each writable folder outside it."""
    disposable: list[str] = []
    guarded: list[str] = []
    """The files and folders that did not fit."""
    unread: list[str] = []
    """The guarded folders that were not even listed."""
    repositories: list[str] = []
    """The git folders."""


def lineage(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def enclosing(path: str, folders: Collection[str]) -> str | None:
    """The nearest of `folders` that is the path or holds it."""
    return next((each for each in lineage(path) if each in folders), None)


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


class Trees:
    """Reads snapshots. It remembers the listings that `lookup` reads, so it is made for one job."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._listings: dict[str, Listing] = {}

    def covers(self, snapshot: Snapshot, path: str) -> bool:
        """Whether the snapshot tells what was at the path, if only that nothing was."""
        if os.path.isabs(path) and enclosing(path, snapshot.roots) is None:
            return False
        if enclosing(path, snapshot.disposable) or enclosing(path, snapshot.unread):
            return False
        version = self.version(snapshot, path)
        return version is None or version.is_kept

    def version(self, snapshot: Snapshot, path: str) -> Version | None:
        entry = self.lookup(snapshot, path)
        return Version.of(*entry) if entry else None

    def lookup(self, snapshot: Snapshot, path: str) -> Entry | None:
        if path in snapshot.roots:
            return stat.S_IFDIR | 0o755, snapshot.roots[path]
        folder, _, name = path.rpartition("/")
        if not path or (path.startswith("/") and not folder):
            return None
        if not (parent := self.lookup(snapshot, folder)):
            return None
        if parent[1] not in self._listings:
            self._listings[parent[1]] = self._listing(parent)
        return self._listings[parent[1]].get(os.fsencode(name))

    def versions(self, snapshot: Snapshot, path: str = "") -> dict[str, Version]:
        """Everything at or under the path."""
        changes = self._compare(path, None, self.lookup(snapshot, path))
        return {each.path: each.after for each in changes if each.after and each.path not in snapshot.roots}

    def walk(self, snapshot: Snapshot, skipped: Collection[str]) -> Iterator[tuple[str, Version]]:
        """All that is in the workspace, each folder before its content."""
        folders = [("", self.lookup(snapshot, ""))]
        for folder, entry in folders:
            for name, inner in self._listing(entry).items():
                if (path := joined(folder, os.fsdecode(name))) not in skipped:
                    yield path, Version.of(*inner)
                    if stat.S_ISDIR(inner[0]):
                        folders.append((path, inner))

    def compare(self, before: Snapshot, after: Snapshot) -> Iterator[Change]:
        for root in before.roots:
            yield from self._compare(root, self.lookup(before, root), self.lookup(after, root))

    def mark(self, snapshot: Snapshot, live: set[str], listings: set[str]) -> None:
        """Add the snapshot's objects to `live`, skipping the `listings` that were seen before."""
        folders = [(stat.S_IFDIR, id) for id in snapshot.roots.values()]
        while folders:
            if (folder := folders.pop())[1] not in listings:
                listings.add(folder[1])
                entries = [folder, *self._listing(folder).values()]
                live.update(id for _, id in entries)
                folders += [entry for entry in entries[1:] if stat.S_ISDIR(entry[0])]

    def _compare(self, path: str, old: Entry | None, new: Entry | None) -> Iterator[Change]:
        before, after = Version.of(*old) if old else None, Version.of(*new) if new else None
        if before != after:
            yield Change(path, before, after)
        if old == new:
            return
        olds, news = self._listing(old), self._listing(new)
        for name in sorted(olds.keys() | news.keys()):
            if olds.get(name) != news.get(name):
                yield from self._compare(joined(path, os.fsdecode(name)), olds.get(name), news.get(name))

    def _listing(self, entry: Entry | None) -> Listing:
        if entry is None or not stat.S_ISDIR(entry[0]) or entry[1].startswith(UNKEPT):
            return {}
        return _LISTING.decode(self._objects.read_own(entry[1]))
