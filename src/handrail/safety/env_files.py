"""Finding the secrets in a workspace's `.env` files, as they come and change."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from handrail.core.secrets import Secret, secrets_in
from handrail.safety.finder import Finder, stamp
from handrail.settings.env_names import is_env_name
from handrail.settings.files import named_values

MAX_FOLDERS = 10_000
WATCHED_FOLDERS = 500
FULL_SEARCH_SECONDS = 15
"""Between two searches of all folders, only the shallowest are watched for new files."""
LOGIN_FILES = {".npmrc", ".yarnrc.yml", ".pypirc"}
"""A project's other files that hold tokens among ordinary settings."""


class EnvFiles:
    """The `.env` files under `roots` and directly in `parents`, and `others`. Only what has changed is read again."""

    def __init__(
        self,
        roots: Sequence[Path],
        parents: Sequence[Path],
        others: Sequence[Path],
        is_denied: Callable[[Path], object],
    ) -> None:
        self._finders = {root: Finder(_holds_secrets, MAX_FOLDERS) for root in roots}
        self._parents = parents
        self._is_denied = is_denied
        self._stamps: dict[Path, int | None] = dict.fromkeys(others)
        self._next_full_search = 0.0

    def new_secrets(self) -> Iterator[Secret]:
        """Yield the secrets of the files that are new or have changed. Every value of a denied file is one."""
        for path in dict.fromkeys([*self._stamps, *self._files()]):
            changed = stamp(path)
            if (changed is not None and changed == self._stamps.get(path)) or not os.path.isfile(path):
                continue
            self._stamps[path] = changed
            is_dotenv = is_env_name(path.name)
            is_denied = is_dotenv and self._is_denied(path)
            for name, value in named_values(path, is_dotenv=is_dotenv):
                yield from secrets_in(name, value, is_private=is_dotenv)
                if is_denied:
                    yield Secret(name, value, only_by_name=True)

    def _files(self) -> Iterator[Path]:
        for parent in self._parents:
            with suppress(OSError), os.scandir(parent) as entries:
                yield from (Path(entry.path) for entry in entries if _holds_secrets(entry))
        watched: int | None = WATCHED_FOLDERS
        if time.monotonic() >= self._next_full_search:
            watched, self._next_full_search = None, time.monotonic() + FULL_SEARCH_SECONDS
        for root, finder in self._finders.items():
            yield from finder.find([root], watched)


def _holds_secrets(entry: os.DirEntry[str]) -> bool:
    return (entry.name in LOGIN_FILES or is_env_name(entry.name)) and not entry.is_dir(follow_symlinks=False)
