"""What one command may see and do. A sandbox back end translates it, and decides nothing."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct


class Kind(StrEnum):
    READ = "read"
    WRITE = "write"
    LAYER = "layer"
    """Readable, and what is written goes to the mount's `layer`."""
    ABSENT = "absent"
    """An empty folder that cannot be written, but for the mounts in it."""
    DENIED = "denied"
    """It is there, so git does not take it for deleted, but it cannot be opened."""
    LINK = "link"
    """A symbolic link to `source`, in a folder that is absent."""


VISIBLE = (Kind.READ, Kind.WRITE, Kind.LAYER)


class Mount(Struct, frozen=True):
    """How a path, with all beneath it, appears to a command. Paths are absolute and resolved."""

    path: Path
    kind: Kind
    source: Path | None = None
    """What stands in for `path`. No command may be able to replace it with a link."""
    layer: Path | None = None


class Ruled(NamedTuple):
    """A file or folder that a deny rule keeps commands from reading or from writing."""

    path: Path
    kind: str
    rule: str


class Policy(Struct, frozen=True, dict=True):
    """The deepest mount above a path decides on it. A mount itself cannot be renamed or removed."""

    mounts: tuple[Mount, ...]
    """Outermost first, beginning with `/`."""
    variables: dict[str, str] = {}
    """To set in the command's environment."""
    network: bool = False
    ports: tuple[int, ...] = ()
    """The loopback ports that it may reach without the network."""
    ruled: tuple[Ruled, ...] = ()
    """What the mounts hold back for the sake of deny rules."""

    def at(self, path: Path) -> Mount:
        return deepest(self._by_parts, path)

    def around(self, mount: Mount) -> Mount:
        """The mount in which `mount` lies. For `/`, that is itself."""
        return self.at(mount.path.parent)

    def beneath(self, path: Path) -> Iterator[Mount]:
        parts = path.parts
        return (each for each in self.mounts if each.path.parts[: len(parts)] == parts and each.path != path)

    def source_of(self, path: Path) -> Path:
        """Where, on this machine, the file lies that a command finds at `path`."""
        mount = self.at(path)
        return mount.source / path.relative_to(mount.path) if mount.source else path

    @cached_property
    def _by_parts(self) -> dict[tuple[str, ...], Mount]:
        return {mount.path.parts: mount for mount in self.mounts}


def deepest(by_parts: Mapping[tuple[str, ...], Mount], path: Path) -> Mount:
    """The mount that decides on `path`."""
    parts = path.parts
    while parts and parts not in by_parts:
        parts = parts[:-1]
    return by_parts[parts]
