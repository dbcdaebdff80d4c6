"""What the state folder holds, by kind, and freeing what nothing is using."""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["caches", "models", "conversations", "checkpoints", "worktrees", "denied"]
EMBEDDED_MODEL = "SmolLM3-3B"
FREED = ".freed-by-handrail"
"""Ends the name of a folder that is being removed. One that a kill has left counts as a cache."""
SHARED: dict[Kind, tuple[str, ...]] = {
    "caches": ("caches/*", "copies/*", f"*/*{FREED}", f"projects/*/*{FREED}"),
    # By name, since users keep models of their own beside the downloads.
    "models": (f"models/{EMBEDDED_MODEL}.gguf", f"models/{EMBEDDED_MODEL}.parts", "embeddings/models--*"),
}
OF_A_PROJECT: dict[Kind, tuple[str, ...]] = {
    "conversations": ("conversations/*.jsonl", "history"),
    "checkpoints": ("checkpoints", "attempts", "checks", "check-logs"),
    "worktrees": ("worktrees/*",),
    "denied": ("denied/*",),
}


class Holding(NamedTuple):
    """A file or folder that is freed whole. `project` is the state folder of its project, if it has one."""

    kind: Kind
    path: Path
    project: Path | None
    size: int
    used: float


def holdings(home: Path) -> list[Holding]:
    found = list(_found(home, SHARED, None))
    for project in sorted(home.glob("projects/*")):
        found += _found(project, OF_A_PROJECT, project)
    return found


def own_size(path: Path) -> int:
    """The room that removing it would free. Links to files that exist anyway count for nothing."""
    total = 0
    files = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
    for file in files if path.is_dir() else [str(path)]:
        with contextlib.suppress(OSError):
            status = os.lstat(file)
            if status.st_nlink == 1:
                total += status.st_blocks * 512
    return total


@contextlib.contextmanager
def unused(holding: Holding) -> Iterator[None]:
    """Keep others from taking the holding up. Raises BlockingIOError if a handrail is using it."""
    with contextlib.ExitStack() as locks:
        for path in _locks(holding):
            with contextlib.suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                locks.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def set_aside(holding: Holding) -> Path | None:
    """Remove it in one step that needs no room on the disk. A folder is only renamed, and its new path returned."""
    if not holding.path.is_dir():
        holding.path.unlink()
        return None
    home = holding.project or holding.path.parent
    return holding.path.rename(home / f"{os.urandom(6).hex()}{FREED}")


def _locks(holding: Holding) -> Iterable[Path]:
    if holding.kind == "checkpoints" and holding.project:
        return [holding.project / "checkpoints/lock", *holding.project.glob("conversations/*.jsonl")]
    if holding.kind == "models":
        return [holding.path.with_name("fetch.lock")]
    return [holding.path]


def _found(folder: Path, kinds: dict[Kind, tuple[str, ...]], project: Path | None) -> Iterator[Holding]:
    for kind, patterns in kinds.items():
        for path in dict.fromkeys(path for pattern in patterns for path in folder.glob(pattern)):
            with contextlib.suppress(FileNotFoundError):
                if not path.is_symlink() and path.suffix != ".lock":
                    yield Holding(kind, path, project, own_size(path), path.stat().st_mtime)
