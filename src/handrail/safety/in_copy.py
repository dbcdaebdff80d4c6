"""Moving a command from the workspace to a copy of it, under the same limits."""

import os
from collections.abc import Iterable
from pathlib import Path

from handrail.core.access import StandIn
from handrail.safety.mounts import Mounts
from handrail.safety.places import real, within
from handrail.safety.policy import Kind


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
        if index < len(copy.layered):
            mounts.put(path, Kind.LAYER, path, copy.layers / str(index))
        else:
            mounts.put(path, Kind.READ, path)
