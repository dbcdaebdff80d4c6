"""Telling whether installed or built packages have changed. No checkpoint holds them, so there is no going back."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from handrail.workspace.checkpoints.disposable import CACHES, change_times

INSTALL_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-*", "lib/*/site-packages/*.dist-info")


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
        for stamp in change_times(top, CACHES)
    )


def _installed(root: Path, folders: Iterable[str]) -> list[Path]:
    paths = (root / folder for folder in folders)
    return [path for path in paths if path.name in ("node_modules", "dist") or (path / "pyvenv.cfg").exists()]
