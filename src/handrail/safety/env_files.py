"""Finding the secrets in a workspace's `.env` files, as they come and change."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.core.secrets import Secret, secrets_in
from handrail.safety.places import SAMPLE_NAME
from handrail.safety.repositories import DEPENDENCIES
from handrail.settings.files import named_values

MAX_FOLDERS = 10_000
WATCHED_FOLDERS = 500
FULL_SEARCH_SECONDS = 15
"""Between two searches of all folders, only the shallowest are watched for new files."""
CLOCK_TICK_NS = 20_000_000
ENV_NAME = re.compile(r"\.env([._-].+)?|.+\.env|\.envrc|\.flaskenv|\.dev\.vars", re.IGNORECASE)
LOGIN_FILES = {".npmrc", ".yarnrc.yml", ".pypirc"}
"""A project's other files that hold tokens among ordinary settings."""


def is_env_file(path: Path) -> bool:
    """Whether the name is that of a `.env` file, and not of a sample such as `.env.example`."""
    return bool(ENV_NAME.fullmatch(path.name)) and not SAMPLE_NAME.search(path.name.lower())


class _Listing(NamedTuple):
    stamp: int | None
    folders: list[str]
    env_files: list[Path]


class EnvFiles:
    """The `.env` files under `roots` and directly in `parents`, and `others`. Only what has changed is read again."""

    def __init__(
        self,
        roots: Sequence[Path],
        parents: Sequence[Path],
        others: Sequence[Path],
        is_denied: Callable[[Path], object],
    ) -> None:
        self._roots = roots
        self._parents = parents
        self._is_denied = is_denied
        self._listings: dict[str, _Listing] = {}
        self._stamps: dict[Path, int | None] = dict.fromkeys(others)
        self._next_full_search = 0.0

    def new_secrets(self) -> Iterator[Secret]:
        """Yield the secrets of the files that are new or have changed. Every value of a denied file is one."""
        for path in dict.fromkeys([*self._stamps, *self._files()]):
            stamp = _stamp(path)
            if (stamp is not None and stamp == self._stamps.get(path)) or not os.path.isfile(path):
                continue
            self._stamps[path] = stamp
            is_dotenv = is_env_file(path)
            is_denied = is_dotenv and self._is_denied(path)
            for name, value in named_values(path, is_dotenv=is_dotenv):
                yield from secrets_in(name, value, is_private=is_dotenv)
                if is_denied:
                    yield Secret(name, value, only_by_name=True)

    def _files(self) -> Iterator[Path]:
        for parent in self._parents:
            yield from self._listing(str(parent)).env_files
        room = WATCHED_FOLDERS
        if time.monotonic() >= self._next_full_search:
            room, self._next_full_search = MAX_FOLDERS, time.monotonic() + FULL_SEARCH_SECONDS
        for root in self._roots:
            queue = deque([str(root)])
            while queue:
                listing = self._listing(queue.popleft())
                yield from listing.env_files
                if listing.folders and room > 0:
                    queue.extend(listing.folders[:room])
                    room -= len(listing.folders)

    def _listing(self, folder: str) -> _Listing:
        stamp, known = _stamp(folder), self._listings.get(folder)
        if known and stamp is not None and known.stamp == stamp:
            return known
        listing = self._listings[folder] = _Listing(stamp, [], [])
        with suppress(OSError), os.scandir(folder) as children:
            for child in children:
                name = child.name
                if child.is_dir(follow_symlinks=False):
                    if name != ".git" and name not in DEPENDENCIES:
                        listing.folders.append(child.path)
                elif name in LOGIN_FILES or (ENV_NAME.fullmatch(name) and is_env_file(Path(name))):
                    listing.env_files.append(Path(child.path))
        return listing


def _stamp(path: str | Path) -> int | None:
    """When it last changed. None if that was so lately that another change could get the same time."""
    try:
        changed = os.stat(path).st_ctime_ns
    except OSError:
        return None
    return None if abs(time.time_ns() - changed) < CLOCK_TICK_NS else changed
