"""Finding the files and folders that path rules name, so that a sandbox can keep commands from them."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from handrail.core.access import Grant
from handrail.safety.boundary import Boundary
from handrail.safety.finder import Finder
from handrail.safety.places import real, within
from handrail.safety.policy import Ruled
from handrail.safety.rules import Rules
from handrail.safety.user_repo import git_output, no_filters
from handrail.settings.env_names import is_env_name
from handrail.settings.path_rules import binding_rules
from handrail.settings.table import Settings


class DeniedPaths:
    """What the deny rules keep from programs, as files and exemptions come and go."""

    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self._settings = settings
        self._boundary = boundary
        self._searches: dict[tuple[str, ...], _Search] = {}

    def existing(self, grant: Grant) -> list[Ruled]:
        if not (rules := Rules(binding_rules(self._settings), self._settings)):
            return []
        unreadable = self._ruled(rules, "read", [*self._boundary.readable, *grant.reads, *grant.writes])
        return [
            # Programs need their `.env`, so its values are masked instead.
            *(each for each in unreadable if not (is_env_name(each.path.name) and each.path.is_file())),
            *self._ruled(rules, "write", [*self._boundary.writable, *grant.writes]),
        ]

    def _ruled(self, rules: Rules, kind: str, opened: Sequence[Path]) -> list[Ruled]:
        named = self.named(rules, kind, opened)
        return [Ruled(real(path), kind, rule) for path, rule in named.items() if os.path.exists(path)]

    def named(self, rules: Rules, kind: str, opened: Sequence[Path]) -> dict[Path, str]:
        """Each path with its rule. It is not resolved, and may not exist.

        Only wildcards take a search. One that spans the home folder is kept to the `opened` folders.
        """
        found: dict[Path, str] = {}
        roots: list[Path] = []
        for pattern, rule in rules.path_patterns(kind).items():
            if not re.search(r"(?<!\\)[*?]", pattern):
                found |= dict.fromkeys(rules.reach(_unescaped(pattern)), rule)
            if wildcard := re.search(r"(?<!\\)[*?[]", pattern):
                start = _unescaped(pattern[: wildcard.start()].rpartition("/")[0] or "/")
                if within(self._settings.user_home, [start]):
                    roots += [folder for folder in opened if within(rules.in_project(folder), [start])]
                else:
                    roots += rules.reach(start)
        search = self._searches.setdefault((kind, *rules.texts), _Search(rules, kind))
        return found | {path: search.rules[path] for path in search.finder.find(roots)}


class _Search:
    """For the paths that rules of one kind name. `rules` holds the rule for each that was found."""

    def __init__(self, rules: Rules, kind: str) -> None:
        def is_named(entry: os.DirEntry[str]) -> bool:
            if entry.is_symlink() or not (rule := rules.match_path(kind, Path(entry.path))):
                return False
            self.rules[Path(entry.path)] = rule
            return True

        self.rules: dict[Path, str] = {}
        self.finder = Finder(is_named)


def settle_index(settings: Settings, index: Path) -> None:
    """Let git tell from sizes and times alone that denied files are unchanged.

    It reads every file that is from the same second as its index, as after a clone, and would fail on these.
    """
    with suppress(OSError):
        time.sleep(min(max(int(index.stat().st_mtime) + 1.02 - time.time(), 0), 1.02))
    quiet = ["-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", *no_filters(settings)]
    git_output(settings, *quiet, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules")


def _unescaped(pattern: str) -> Path:
    return Path(re.sub(r"\\(.)", r"\1", pattern))
