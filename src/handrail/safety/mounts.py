"""A policy's mounts in the making."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from handrail.safety.places import real, within
from handrail.safety.policy import VISIBLE, Kind, Mount, deepest

MAX_LINKS = 40


class Mounts:
    """A later mount replaces an earlier one in the same place."""

    def __init__(self, mounts: Iterable[Mount] = ()) -> None:
        self._by_parts = {mount.path.parts: mount for mount in mounts}

    def __iter__(self) -> Iterator[Mount]:
        return iter(self._by_parts.values())

    def get(self, path: Path) -> Mount | None:
        return self._by_parts.get(path.parts)

    def put(self, path: Path, kind: Kind, source: Path | None = None, layer: Path | None = None) -> None:
        self._by_parts[path.parts] = Mount(path, kind, source, layer)

    def __delitem__(self, path: Path) -> None:
        del self._by_parts[path.parts]

    def kind_at(self, path: Path) -> Kind | None:
        """How the machine's own `path` appears, or None if something else stands in for it."""
        mount = deepest(self._by_parts, path)
        return None if mount.source else mount.kind

    def inside(self, folder: Path) -> list[Mount]:
        start = folder.parts
        return [mount for parts, mount in self._by_parts.items() if parts[: len(start)] == start]

    def reveal(self, path: Path) -> None:
        """Make `path` readable, with the links that lead to it."""
        if self.kind_at(target := real(path)) not in VISIBLE and os.path.exists(target):
            self.put(target, Kind.READ)
        self.link(path)

    def link(self, path: Path) -> None:
        for link in _links_to(path):
            if not self.get(link) and self.kind_at(link) is Kind.ABSENT:
                self.put(link, Kind.LINK, Path(os.readlink(link)))

    def pin_parents(self, path: Path) -> None:
        """Renaming a folder above a restricted path would free it for the next command."""
        for parent in path.parents:
            if self.kind_at(parent) is not Kind.WRITE:
                break
            self.put(parent, Kind.WRITE)

    def deny(self, path: Path) -> None:
        """Make a path unreadable, with all that is in it."""
        if self.kind_at(path) is Kind.DENIED:  # two names can lead to one path
            return
        is_seen = self.kind_at(path) in VISIBLE
        for inner in self.inside(path):
            del self[inner.path]
        if is_seen:
            self.pin_parents(path)
            self.put(path, Kind.DENIED)

    def ordered(self) -> tuple[Mount, ...]:
        return tuple(_needed(self._by_parts[parts] for parts in sorted(self._by_parts)))


def _needed(ordered: Iterable[Mount]) -> Iterator[Mount]:
    """Leave out the mounts that change nothing, since each one costs time."""
    above: list[Mount] = []
    for mount in ordered:
        while above and not within(mount.path, [above[-1].path]):
            above.pop()
        outer = above[-1] if above else None
        if outer and mount.kind is Kind.LINK and outer.kind is not Kind.ABSENT:
            continue
        is_plain = outer and not (mount.source or outer.source)
        if outer and is_plain and mount.kind is outer.kind and mount.kind in (Kind.READ, Kind.ABSENT):
            continue
        above.append(mount)
        yield mount


def _links_to(path: Path) -> Iterator[Path]:
    """Every symbolic link that is followed on the way to `path`."""
    done, left, followed = "/", str(path).split("/"), 0
    while left and followed < MAX_LINKS:
        step = os.path.normpath(os.path.join(done, left.pop(0)))
        if os.path.islink(step):
            yield Path(step)
            target, followed = os.readlink(step), followed + 1
            left[:0] = target.split("/")
            step = "/" if target.startswith("/") else done
        done = step
