"""Small files as they were before a command, and putting them back."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.safety.places import real
from handrail.safety.repositories import DISABLED


class Reverted(NamedTuple):
    path: Path
    settings: tuple[str, ...] = ()
    """Those that were put back, if `path` is a config."""


class Saved(NamedTuple):
    content: bytes
    """Or where it leads, for a link."""
    mode: int


def put_back(path: Path, old: Saved | None) -> Reverted:
    if os.path.lexists(path):
        path.replace(path.with_name(path.name + DISABLED))
    if old:
        restore(path, old)
    return Reverted(path)


def saved(path: Path) -> Saved | None:
    with suppress(OSError):
        if path.is_symlink():
            return Saved(bytes(path.readlink()), 0)
        if path.is_file():
            return Saved(path.read_bytes(), path.stat().st_mode)
    return None


def restore(path: Path, file: Saved) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.parent.mkdir(exist_ok=True)
    if real(path.parent) != path.parent:
        raise OSError(f"{path.parent} has become a link")
    path.unlink(missing_ok=True)
    if file.mode:
        path.write_bytes(file.content)
        path.chmod(file.mode)
    else:
        path.symlink_to(os.fsdecode(file.content))
