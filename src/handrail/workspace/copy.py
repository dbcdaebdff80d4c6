"""A copy of the workspace, in any state that a checkpoint holds. Nothing done in it reaches the original."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.access import StandIn
from handrail.core.blocking import one_at_a_time
from handrail.workspace.checkpoints.capture import Cache
from handrail.workspace.checkpoints.disposable import is_cache
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import (
    LINK,
    Snapshot,
    Trees,
    Version,
    enclosing,
    lineage,
    stamp_of,
)

CHUNK = 1 << 20
MANY_FILES = 2000
"""Below this, writing every file is quick, and it is the most faithful: nothing can be renamed out of a layer."""
FILES_WORTH_A_LAYER = 50
MAX_LAYERS = 64
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
Stamps = dict[tuple[str, str], int]


class State(Struct, frozen=True):
    """What a copy is to hold. Paths are relative to the workspace."""

    files: dict[str, Version]
    """Every file, link and folder that the checkpoint store holds."""
    dependencies: tuple[str, ...] = ()
    """Folders that come along as the workspace has them now: packages, build output and git folders."""
    large: tuple[str, ...] = ()
    """What no checkpoint could hold. It is shown read-only."""

    @staticmethod
    def of(objects: Objects, snapshot: Snapshot) -> "State":
        inside = (path for path in (*snapshot.repositories, *snapshot.disposable) if not os.path.isabs(path))
        dependencies = [path for path in inside if path and not is_cache(path)]
        large = [path for path in snapshot.guarded if not os.path.isabs(path)]
        with one_at_a_time():
            files = dict(Trees(objects).walk(snapshot, {*dependencies, *large}))
        large += [path for path, version in files.items() if not version.is_kept]
        files = {path: version for path, version in files.items() if version.is_kept}
        return State(files, _outermost(dependencies, large), _outermost(large, dependencies))

    def with_versions(self, versions: Mapping[str, Version | None]) -> "State":
        """The same state but for these paths. None takes a path away."""
        merged = {**self.files, **versions}
        return replace(self, files={path: version for path, version in merged.items() if version})

    @property
    def id(self) -> str:
        """The same for all states with the same files."""
        listed = sorted(f"{path}\0{each.blob}\0{each.mode}" for path, each in self.files.items() if each.blob)
        return hashlib.sha256(os.fsencode("\0".join(listed))).hexdigest()


class Copy:
    """The copy of `original` that lives in `folder`. It keeps nothing elsewhere, so removing `folder` ends it."""

    def __init__(self, original: Path, folder: Path, path: Path | None = None) -> None:
        self.original = original
        self.path = path or folder / "files" / original.name
        self.written = Cache()
        """What a snapshot of the copy need not read again."""
        self._layers = folder / "layers"

    def fill(
        self, objects: Objects, state: State, can_mount: bool, can_layer: bool, heartbeat: Callable[[], None]
    ) -> StandIn:
        """Write the files, and return what a command's grant needs to run there. `heartbeat` may raise, to stop.

        With `can_layer`, dependencies are not copied: the sandbox shows the original's, and keeps writes apart.
        So it is with the folders of a large project that are just as `state` has them.
        """
        self.path.mkdir(parents=True)
        stamps = _stamps(objects)
        if can_layer and len(state.files) > MANY_FILES:
            state = _with_layers(state, self._unchanged_folders(state, stamps))
        with objects, one_at_a_time(heartbeat):
            self._write_files(objects, state, stamps, heartbeat)
        layered, large = [], []
        for path in (*state.dependencies, *state.large):
            source, target = self.original / path, self.path / path
            if not source.exists() or os.path.lexists(target) or target.parent.resolve() != target.parent:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if path in state.dependencies and can_layer:
                layered.append(path)
            elif path in state.dependencies:
                copy_folder(source, target, heartbeat, self.original)
            elif can_mount:
                large.append(path)
            else:
                target.symlink_to(source)
        return StandIn(self.path, self._layers, tuple(layered), tuple(large))

    def _unchanged_folders(self, state: State, stamps: Stamps) -> set[str]:
        """The largest folders in which the workspace has just what `state` has, and caches."""
        top, sizes, changed = str(self.original), Counter[str](), {""}
        for path, version in state.files.items():
            folder = path if version.is_folder else path.rpartition("/")[0]
            sizes[folder] += 1
            file = f"{top}/{path}"
            if not (version.is_folder or _is_unchanged(file, version.mode, stamps.get((file, version.blob)))):
                changed.update(lineage(folder))
        totals = Counter[str]()
        for folder, size in sizes.items():
            totals.update(dict.fromkeys(lineage(folder), size))
        known = {*state.files, *state.dependencies, *totals}
        for folder in totals.keys() - changed:
            if not _holds_only(top, folder, known):
                changed.update(lineage(folder))
        outermost = [
            folder
            for folder, total in totals.most_common()
            if total >= FILES_WORTH_A_LAYER and folder not in changed and os.path.dirname(folder) in changed
        ]
        return set(outermost[:MAX_LAYERS])

    def _write_files(
        self, objects: Objects, state: State, stamps: Stamps, heartbeat: Callable[[], None]
    ) -> None:
        """A file that the workspace still has keeps its time, and any other is newer, so builds redo just enough."""
        top, original = str(self.path), str(self.original)
        links = {path: version for path, version in state.files.items() if version.mode == LINK}
        folders = {""}
        for path, version in state.files.items():
            if version.mode == LINK:
                continue
            if (folder := path if version.is_folder else path.rpartition("/")[0]) not in folders:
                heartbeat()
                os.makedirs(f"{top}/{folder}", exist_ok=True)
                folders.add(folder)
            if version.is_folder:
                continue
            source, target = f"{original}/{path}", f"{top}/{path}"
            stamp = stamps.get((source, version.blob))
            if stamp and (status := _copy_unchanged(source, target, version.mode, stamp)):
                self.written.add(os.fsencode(target), status, version.blob)
                continue
            with open(os.open(target, NEW_FILE, version.mode), "wb") as file:
                os.fchmod(file.fileno(), version.mode)
                file.writelines(objects.chunks(version.blob))
        for path, version in links.items():  # last, so that nothing is written through one
            link = self.path / path
            if link.parent.resolve() == link.parent and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                goal = os.fsdecode(objects.read(version.blob))
                os.symlink(_goal_in_copy(goal, self.original / path, self.original), link)


def _goal_in_copy(goal: str, link: Path, root: Path) -> str:
    """In a copy, a link must lead to the copy if it led into the workspace, and else to the same place."""
    place = Path(os.path.normpath(link.parent / goal))
    if not place.is_relative_to(root):
        return goal if os.path.isabs(goal) else str(place)
    return os.path.relpath(place, link.parent) if os.path.isabs(goal) else goal


def _outermost(paths: list[str], others: list[str]) -> tuple[str, ...]:
    every = {*paths, *others}
    return tuple(path for path in sorted(set(paths)) if not enclosing(path.rpartition("/")[0], every))


def _with_layers(state: State, folders: set[str]) -> State:
    """The same state, with these folders taken from the workspace as dependencies are."""
    inside = tuple(f"{folder}/" for folder in folders)
    files = {path: version for path, version in state.files.items() if not f"{path}/".startswith(inside)}
    return State(files, _outermost([*state.dependencies, *folders], []), state.large)


def _is_unchanged(file: str, mode: int, stamp: int | None) -> bool:
    try:
        status = os.lstat(file)
    except OSError:
        return False
    return stamp_of(status) == stamp and mode in (LINK, stat.S_IMODE(status.st_mode))


def _holds_only(top: str, folder: str, known: set[str]) -> bool:
    try:
        names = os.listdir(f"{top}/{folder}")
    except OSError:
        return False
    return not os.path.islink(f"{top}/{folder}") and all(
        f"{folder}/{name}" in known or is_cache(name) for name in names
    )


def _stamps(objects: Objects) -> Stamps:
    """The stamp that each file had when the last snapshot saw that content in it."""
    return {
        (os.fsdecode(folder + b"/" + file[0]), blob): file[3]
        for folder, (files, blobs, _) in Cache.load(objects).folders.items()
        for file, blob in zip(files, blobs, strict=True)
    }


def _copy_unchanged(source: str, target: str, mode: int, stamp: int) -> os.stat_result | None:
    """Copy a file, unless its stamp shows that it has changed. This is much faster than asking the store."""
    try:
        reading = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if stamp_of(status := os.fstat(reading)) != stamp:
            return None
        writing, done = os.open(target, NEW_FILE, mode), 0
        try:
            while done < status.st_size and (chunk := os.pread(reading, min(CHUNK, status.st_size), done)):
                done += os.write(writing, chunk)
            os.utime(writing, ns=(status.st_atime_ns, status.st_mtime_ns))
            if stat.S_IMODE((written := os.fstat(writing)).st_mode) != mode:  # by the umask
                os.fchmod(writing, mode)
                written = os.fstat(writing)
        finally:
            os.close(writing)
        if stamp_of(os.fstat(reading)) != stamp:
            os.unlink(target)
            return None
        return written
    finally:
        os.close(reading)


def copy_folder(source: Path, target: Path, heartbeat: Callable[[], None], root: Path) -> None:
    """Copy a folder of the workspace `root`, passing over what goes away meanwhile."""
    heartbeat()
    target.mkdir()
    for entry in list(os.scandir(source)):
        with contextlib.suppress(FileNotFoundError):
            if entry.is_symlink():
                os.symlink(_goal_in_copy(os.readlink(entry), Path(entry), root), target / entry.name)
            elif entry.is_dir():
                copy_folder(Path(entry), target / entry.name, heartbeat, root)
            elif entry.is_file():
                shutil.copy2(entry, f"{target}/{entry.name}")
