"""Finding files in a tree again and again, by listing only the folders that have changed."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

from handrail.safety.places import names

DEPENDENCIES = names("node_modules .venv venv site-packages __pycache__ .tox .cache")
UNSEARCHED = DEPENDENCIES | {".git"}
"""A rule such as `*.pem` is not meant for the certificates that a library ships."""
CLOCK_TICK_NS = 20_000_000


class Finder:
    """Searches breadth first, in `most_folders` at most, and not inside what is `wanted`."""

    def __init__(self, wanted: Callable[[os.DirEntry[str]], object], most_folders: int | None = None) -> None:
        self._wanted = wanted
        self._most_folders = most_folders
        self._roots: set[str] = set()
        self._stamps: dict[str, int | None] = {}
        self._found: dict[str, list[Path]] = {}

    def find(self, roots: Iterable[Path], watched: int | None = None) -> list[Path]:
        """All that was found under these and earlier roots. Only the first `watched` folders are looked at again."""
        known = itertools.islice(self._stamps.items(), watched)
        queue = deque([folder for folder, old in known if old is None or stamp(folder) != old])
        new_roots = [root for root in dict.fromkeys(map(str, roots)) if root not in self._stamps]
        self._roots.update(new_roots)
        queue.extend(new_roots)
        while queue:
            unseen = self._list(queue.popleft())
            if self._most_folders:
                del unseen[max(self._most_folders - len(self._stamps) - len(queue), 0) :]
            queue.extend(unseen)
        return [path for paths in self._found.values() for path in paths if os.path.exists(path)]

    def _list(self, folder: str) -> list[str]:
        """Note what is wanted in the folder, and return its subfolders that are new."""
        found, unseen = [], []
        self._stamps[folder] = stamp(folder)
        self._found.pop(folder, None)
        try:
            if folder not in self._roots and os.path.islink(folder):
                raise NotADirectoryError(folder)
            with os.scandir(folder) as entries:
                for entry in entries:
                    if self._wanted(entry):
                        found.append(Path(entry.path))
                    elif entry.is_dir(follow_symlinks=False) and entry.name not in UNSEARCHED:
                        unseen.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            del self._stamps[folder]
        except OSError:
            pass
        if found:
            self._found[folder] = found
        return [path for path in unseen if path not in self._stamps]


def stamp(path: str | Path) -> int | None:
    """When it last changed. None if that was so lately that another change could get the same time."""
    try:
        changed = os.stat(path).st_ctime_ns
    except OSError:
        return None
    return None if abs(time.time_ns() - changed) < CLOCK_TICK_NS else changed
