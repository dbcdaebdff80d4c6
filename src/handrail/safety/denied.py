"""Finding the files and folders that path rules name, so that a sandbox can keep commands from them."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.safety.environment import own_program
from handrail.safety.places import within
from handrail.safety.repositories import DEPENDENCIES
from handrail.safety.rules import Rules
from handrail.settings.table import Settings

UNSEARCHED = DEPENDENCIES | {".git"}
"""A rule such as `*.pem` is not meant for the certificates that a library ships."""


class _Listing(NamedTuple):
    stamp: int
    matches: list[Path]
    folders: list[str]


class Matches:
    """Searches only where a pattern has wildcards, and lists again only the folders that have changed."""

    def __init__(self, rules: Rules, kind: str, home: Path) -> None:
        self._rules = rules
        self._kind = kind
        self._home = home
        self._listings: dict[str, _Listing] = {}

    def existing(self, opened: Sequence[Path]) -> list[Path]:
        """What the rules name. A pattern that spans the home folder is sought in the `opened` folders alone."""
        found: list[Path] = []
        for pattern in self._rules.path_patterns(self._kind):
            if not re.search(r"(?<!\\)[*?]", pattern):
                found += self._rules.reach(_unescaped(pattern))
            if wildcard := re.search(r"(?<!\\)[*?[]", pattern):
                start = _unescaped(pattern[: wildcard.start()].rpartition("/")[0] or "/")
                starts = self._rules.reach(start)
                if within(self._home, [start]):
                    starts = [folder for folder in opened if within(self._rules.in_project(folder), [start])]
                found += [path for folder in starts for path in self._search(str(folder))]
        return [Path(os.path.realpath(path)) for path in dict.fromkeys(found) if os.path.exists(path)]

    def _search(self, top: str) -> Iterator[Path]:
        folders = [top]
        while folders:
            with suppress(OSError):
                listing = self._list(folders.pop())
                yield from listing.matches
                folders += listing.folders

    def _list(self, folder: str) -> _Listing:
        stamp, known = os.stat(folder).st_ctime_ns, self._listings.get(folder)
        if known and known.stamp == stamp:
            return known
        listing = _Listing(stamp, [], [])
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    continue
                if self._rules.match_path(self._kind, path := Path(entry.path)):
                    listing.matches.append(path)
                elif entry.is_dir() and entry.name not in UNSEARCHED:
                    listing.folders.append(entry.path)
        self._listings[folder] = listing
        return listing


def settle_index(settings: Settings, index: Path) -> None:
    """Let git tell from sizes and times alone that denied files are unchanged.

    It reads every file that is from the same second as its index, as after a clone, and would fail on these.
    """
    if not (git := own_program("git", settings)):
        return
    quiet = [str(git), "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"]

    def run(*arguments: str) -> str:
        done = subprocess.run(
            [*quiet, *arguments], cwd=settings.workdir, env={}, capture_output=True, timeout=60
        )
        return os.fsdecode(done.stdout)

    with suppress(OSError, subprocess.SubprocessError):
        time.sleep(min(max(int(index.stat().st_mtime) + 1.02 - time.time(), 0), 1.02))
        for key in run("config", "--name-only", "--get-regexp", r"^filter\.").splitlines():
            quiet += ["-c", f"{key}="]  # this runs outside the sandbox, and a filter is a program
        run("status", "--porcelain", "--untracked-files=no", "--ignore-submodules")


def _unescaped(pattern: str) -> Path:
    return Path(re.sub(r"\\(.)", r"\1", pattern))
