"""Telling whether installed or built packages have changed. No checkpoint holds them, so there is no going back."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

PROBED_ENTRIES = 20_000
INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-*", "lib/*/site-packages/*.dist-info")
CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".lock"}


def install_stamps(root: Path, folders: Iterable[str]) -> list[int]:
    """Numbers that change with each install."""
    records = (
        path for top in _installed(root, folders) for name in INSTALL_RECORDS for path in top.glob(name)
    )
    return sorted(record.lstat().st_mtime_ns for record in records)


def changed_since(root: Path, folders: Iterable[str], since: int, pauses: Sequence[tuple[int, int]]) -> bool:
    """Whether packages were written after `since`, other than during the `pauses`."""
    return any(
        stamp >= since and not any(start <= stamp <= end for start, end in pauses)
        for top in _installed(root, folders)
        for stamp in itertools.islice(_stamps(top), PROBED_ENTRIES)
    )


def _installed(root: Path, folders: Iterable[str]) -> list[Path]:
    paths = (root / folder for folder in folders)
    return [path for path in paths if path.name in ("node_modules", "dist") or (path / "pyvenv.cfg").exists()]


def _stamps(top: Path) -> Iterator[int]:
    """When each thing last changed, the shallowest first, leaving out what merely running the tests changes."""
    folders = [str(top)]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            own = os.lstat(folder).st_ctime_ns
            for entry in entries:
                stamp = entry.stat(follow_symlinks=False).st_ctime_ns
                if entry.name in CACHES:
                    own = 0 if stamp >= own else own
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield stamp
            yield own
