"""A copy of the workspace, in any state that a checkpoint holds. Nothing done in it reaches the original."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.access import StandIn
from handrail.core.blocking import one_at_a_time
from handrail.workspace.checkpoints.disposable import is_cache
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import LINK, Snapshot, Trees, Version, enclosing, lineage
from handrail.workspace.checkpoints.stamps import stamp_of
from handrail.workspace.copying import Heartbeat, copy_folder, known_stamps, make_room, write_files

MANY_FILES = 2000
"""Below this, writing every file is quick, and it is the most faithful: nothing can be renamed out of a layer."""
FILES_WORTH_A_LAYER = 50
MAX_LAYERS = 64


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

    def __init__(self, original: Path, folder: Path) -> None:
        self.original = original
        self.path = folder / "files" / original.name
        self._layers = folder / "layers"

    def fill(
        self, objects: Objects, state: State, can_mount: bool, can_layer: bool, heartbeat: Heartbeat
    ) -> StandIn:
        """Write the files, and return what a command's grant needs to run there.

        With `can_layer`, dependencies are not copied: the sandbox shows the original's, and keeps writes apart.
        So it is with the folders of a large project that are just as `state` has them.
        """
        if can_layer and len(state.files) > MANY_FILES:
            state = _with_layers(state, self._unchanged_folders(objects, state))
        write_files(objects, state.files, self.original, [self.path], heartbeat)
        layered, large = [], []
        for path in (*state.dependencies, *state.large):
            source, target = self.original / path, self.path / path
            if not (source.exists() and make_room(target)):
                continue
            if path in state.dependencies and can_layer:
                layered.append(path)
            elif path in state.dependencies:
                copy_folder(source, target, heartbeat, self.original)
            elif can_mount:
                large.append(path)
            else:
                target.symlink_to(source)
        return StandIn(self.path, self._layers, tuple(layered), tuple(large))

    def _unchanged_folders(self, objects: Objects, state: State) -> set[str]:
        """The largest folders in which the workspace has just what `state` has, and caches."""
        top, sizes, changed = str(self.original), Counter[str](), {""}
        stamps = known_stamps(objects)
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
