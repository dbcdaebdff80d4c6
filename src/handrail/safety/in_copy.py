"""Moving a command from the workspace to a copy of it, under the same limits."""

import os
from collections.abc import Iterable
from pathlib import Path

from handrail.core.access import StandIn
from handrail.safety.mounts import Mounts
from handrail.safety.places import real, within
from handrail.safety.policy import Kind
from handrail.settings.copied import Copied


def move_to_copy(
    mounts: Mounts, root: Path, git_dirs: Iterable[Path], copy: StandIn, can_mount: bool
) -> None:
    """Put the copy at the workspace's own path or, without `can_mount`, open it and close the original."""
    own = [mount for mount in mounts.inside(root) if not mount.source and mount.path != root]
    kind = mounts.kind_at(root) or Kind.READ
    for folder in (root, *git_dirs):
        for mount in mounts.inside(folder):
            if mount.kind is Kind.WRITE and not mount.source:
                mounts.put(mount.path, Kind.READ)
    if not can_mount:
        mounts.put(copy.path, kind)
        for mount in own:
            mounts.put(copy.path / mount.path.relative_to(root), mount.kind)
        return
    mounts.put(root, kind, copy.path)
    shared = [root / path for path in (*copy.layered, *copy.read_only)]
    for mount in (mount for mount in own if mount.kind in (Kind.READ, Kind.WRITE)):
        del mounts[mount.path]
        source = copy.path / mount.path.relative_to(root)
        if os.path.exists(source) and real(source) == source and not within(mount.path, shared):
            mounts.put(mount.path, mount.kind, source)
    _share(mounts, shared, copy)


def _share(mounts: Mounts, shared: list[Path], copy: StandIn) -> None:
    for index, path in enumerate(shared):
        if mounts.kind_at(path) in (Kind.DENIED, Kind.ABSENT):
            continue
        under = mounts.get(path)
        source = under.layer / "merged" if under and under.layer else path
        if index < len(copy.layered):
            mounts.put(path, Kind.LAYER, source, copy.layers / str(index))
        else:
            mounts.put(path, Kind.READ, source)


def lend_to_copy(mounts: Mounts, copy: Copied) -> None:
    """Show a worktree what it has from its original, with whatever is denied in that."""

    def lend(place: Path, source: Path, kind: Kind, layer: Path | None = None) -> None:
        if mounts.kind_at(place) is Kind.DENIED:
            return
        mounts.put(place, kind, source, layer)
        for mount in mounts.inside(source):
            if mount.kind is Kind.DENIED:
                mounts.put(place / mount.path.relative_to(source), Kind.DENIED, mount.path)

    for link in filter(Path.is_symlink, copy.borrowed):
        lend(link, real(link), Kind.READ)
    for name in copy.layered:
        kind = Kind.LAYER if mounts.kind_at(copy.path / name) is Kind.WRITE else Kind.READ
        lend(copy.path / name, copy.source.workdir / name, kind, copy.layer(name))


def show_at_originals(mounts: Mounts, copy: Copied) -> None:
    """Put a worktree at its original's path too, so that whatever names that path gets the worktree's code."""
    own = [mount for mount in mounts.inside(copy.path) if mount.kind is not Kind.LINK]
    for original in (path for path in copy.originals if not within(copy.folder, [path])):
        for mount in mounts.inside(original):
            del mounts[mount.path]
        for mount in own:
            place = original / mount.path.relative_to(copy.path)
            mounts.put(place, mount.kind, mount.source or mount.path, mount.layer)
