"""`allow` and `deny` rules, such as `bash(git push *)` and `read(secrets/**)`."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from handrail.safety.reading import git_subcommand
from handrail.safety.risks import INTERPRETERS
from handrail.safety.shell import UNKNOWN, Part
from handrail.settings.table import Settings
from handrail.settings.values import RULE

SAME_AS = {"edit": "write", "grep": "read", "glob": "read", "list_dir": "read", "browser": "fetch"}
RUNNERS = {"run", "exec", "dlx", "x", "compose"}


class Rules:
    def __init__(self, rules: Iterable[str], settings: Settings) -> None:
        self._settings = settings
        self._rules: list[tuple[str, str | None, str]] = []
        self.add(rules)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def add(self, rules: Iterable[str]) -> None:
        for found in filter(None, (RULE.fullmatch(rule.strip()) for rule in rules)):
            self._rules.append((SAME_AS.get(found[1].lower(), found[1].lower()), found[2], found[0]))

    def naming(self, kind: str, *subjects: str) -> str | None:
        """The first rule of this kind that matches one of `subjects`, or that has no pattern."""
        for pattern, rule in self._of(kind):
            if pattern is None or any(_wildcard(pattern).fullmatch(subject) for subject in subjects):
                return rule
        return None

    def naming_path(self, kind: str, path: Path) -> str | None:
        """As in .gitignore: a folder covers its contents, and a bare name matches at any depth."""
        for pattern, rule in self._of(kind):
            if pattern is None or any(
                _path_pattern(each).fullmatch(str(path)) for each in self._anchored(pattern)
            ):
                return rule
        return None

    def _of(self, kind: str) -> list[tuple[str | None, str]]:
        return [
            (pattern, rule) for name, pattern, rule in self._rules if _wildcard(name).fullmatch(kind.lower())
        ]

    def _anchored(self, pattern: str) -> list[str]:
        """A leading slash may mean the machine's root or the workspace's."""
        pattern = pattern.strip().rstrip("/")
        if pattern.startswith("~/"):
            return [f"{self._settings.user_home}{pattern[1:]}"]
        spellings = [pattern, pattern.lstrip("/")] if "/" in pattern else [f"**/{pattern}"]
        return [os.path.normpath(self._settings.workdir / each) for each in spellings]


def spellings(part: Part) -> list[str]:
    """The ways in which a deny rule may name this part."""
    plain = [part.text, " ".join([part.program, *part.words[1:]])]
    if part.program == "git":
        subcommand, rest = git_subcommand(part.words[1:])
        plain.append(" ".join(["git", subcommand, *rest]))
    return plain


def narrow_rules(kind: str, parts: Sequence[Part], exact: bool) -> list[str]:
    """The rules that "always" stores for these parts; none if one of them cannot be named narrowly."""
    if any(UNKNOWN in part.text or "*" in part.text or "\n" in part.text for part in parts):
        return []
    return list(dict.fromkeys(f"{kind}({part.text if exact else _family(part)})" for part in parts))


def _family(part: Part) -> str:
    words = part.words
    length = 3 if len(words) > 2 and (words[1] in RUNNERS or words[1] == "-m") else 2
    is_subcommand = len(words) >= length and re.fullmatch(r"[a-z][\w:-]*", words[length - 1])
    if part.variables or part.wraps or not is_subcommand or (part.program in INTERPRETERS and length == 2):
        return part.text
    return " ".join([*words[:length], "*"])


@functools.cache
def _wildcard(pattern: str) -> re.Pattern[str]:
    pattern = re.sub(r":\*$", " *", pattern.strip())
    stem, open_ended = (pattern[:-2], "( .*)?") if pattern.endswith(" *") else (pattern, "")
    return re.compile(".*".join(map(re.escape, stem.split("*"))) + open_ended, re.DOTALL)


@functools.cache
def _path_pattern(pattern: str) -> re.Pattern[str]:
    meanings = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.removesuffix("/**"))
    return re.compile(
        "".join(meanings.get(piece) or re.escape(piece) for piece in pieces) + "(/.*)?", re.DOTALL
    )
