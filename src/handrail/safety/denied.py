"""Finding the files and folders that path rules name, so that a sandbox can keep commands from them."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.core.access import Grant
from handrail.safety.boundary import Boundary
from handrail.safety.env_files import is_env_file
from handrail.safety.environment import own_program
from handrail.safety.places import real, within
from handrail.safety.policy import Ruled
from handrail.safety.repositories import DEPENDENCIES
from handrail.safety.rules import Rules
from handrail.settings.path_rules import binding_rules
from handrail.settings.table import Settings

UNSEARCHED = DEPENDENCIES | {".git"}
"""A rule such as `*.pem` is not meant for the certificates that a library ships."""


class _Listing(NamedTuple):
    stamp: int
    matches: list[tuple[Path, str]]
    folders: list[str]


class DeniedPaths:
    """What the deny rules keep from programs, as files and exemptions come and go."""

    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self._settings = settings
        self._boundary = boundary
        self._matches: dict[tuple[tuple[str, ...], str], _Matches] = {}

    def existing(self, grant: Grant) -> list[Ruled]:
        if not (rules := tuple(binding_rules(self._settings))):
            return []
        opened = {
            "read": [*self._boundary.readable, *grant.reads, *grant.writes],
            "write": [*self._boundary.writable, *grant.writes],
        }
        found = []
        for kind, folders in opened.items():
            if (rules, kind) not in self._matches:
                matches = _Matches(Rules(rules, self._settings), kind, self._settings.user_home)
                self._matches[rules, kind] = matches
            found += self._matches[rules, kind].existing(folders)
        # Programs need their `.env`, so its values are masked instead.
        return [
            each
            for each in found
            if not (each.kind == "read" and is_env_file(each.path) and each.path.is_file())
        ]


class _Matches:
    """Searches only where a pattern has wildcards, and lists again only the folders that have changed."""

    def __init__(self, rules: Rules, kind: str, home: Path) -> None:
        self._rules = rules
        self._kind = kind
        self._home = home
        self._listings: dict[str, _Listing] = {}

    def existing(self, opened: Sequence[Path]) -> list[Ruled]:
        """What the rules name. A pattern that spans the home folder is sought in the `opened` folders alone."""
        found: dict[Path, str] = {}
        for pattern, rule in self._rules.path_patterns(self._kind).items():
            if not re.search(r"(?<!\\)[*?]", pattern):
                found |= dict.fromkeys(self._rules.reach(_unescaped(pattern)), rule)
            if wildcard := re.search(r"(?<!\\)[*?[]", pattern):
                start = _unescaped(pattern[: wildcard.start()].rpartition("/")[0] or "/")
                starts = self._rules.reach(start)
                if within(self._home, [start]):
                    starts = [folder for folder in opened if within(self._rules.in_project(folder), [start])]
                for folder in starts:
                    found.update(self._search(str(folder)))
        return [Ruled(real(path), self._kind, rule) for path, rule in found.items() if os.path.exists(path)]

    def _search(self, top: str) -> Iterator[tuple[Path, str]]:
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
                if rule := self._rules.match_path(self._kind, path := Path(entry.path)):
                    listing.matches.append((path, rule))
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
