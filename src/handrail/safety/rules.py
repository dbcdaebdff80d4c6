"""`allow` and `deny` rules, such as `bash(git push *)` and `read(secrets/**)`."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from handrail.core.hosts import Address
from handrail.settings.rules import Rule, parse_rule
from handrail.settings.table import Settings


class Rules:
    """One list of rules. Each `match` method returns the first rule that applies, as it was written."""

    def __init__(self, rules: Iterable[str], settings: Settings) -> None:
        self._copy = settings.copy
        self._root = self.in_project(settings.workdir)
        self._home = settings.user_home
        self._rules: list[Rule] = []
        self.passing: list[Rule] = []
        """Those that hold for the running turn alone."""
        self.add(rules)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def add(self, rules: Iterable[str]) -> None:
        for text in rules:
            with contextlib.suppress(ValueError):  # only a stored rule is unchecked, and it can only allow
                self._rules.append(parse_rule(text))

    @property
    def texts(self) -> list[str]:
        return [rule.text for rule in self._rules]

    def remove(self, text: str) -> None:
        self._rules = [rule for rule in self._rules if rule.text != text]

    def match(self, kind: str, *subjects: str) -> str | None:
        """Match a rule that has no pattern, or whose wildcard fits one of `subjects`."""
        return self._first(
            kind, lambda pattern: any(map(_wildcard(pattern).fullmatch, filter(None, subjects)))
        )

    def match_path(self, kind: str, path: Path) -> str | None:
        """Match as in .gitignore: a folder covers its contents, and a bare name matches at any depth."""
        return self._first(
            kind, lambda pattern: _gitignore(self._anchored(pattern))(str(self.in_project(path)))
        )

    def in_project(self, path: Path) -> Path:
        """Rules speak of the project's own paths, and hold for the same places in its copies."""
        return self._copy.twins(path)[0] if self._copy else path

    def reach(self, path: Path) -> list[Path]:
        """A path of the project, and the places of the copy that lie at or under it."""
        if not self._copy:
            return [path]
        return [path, self._copy.path] if path in self._root.parents else self._copy.twins(path)

    def match_url(self, tool: str, url: str) -> str | None:
        """Match a `fetch` rule, which binds every tool that opens addresses, or a rule for `tool` alone."""
        subjects = (urlsplit(url).netloc, url)
        return self.match("fetch", *subjects) or self.match(tool, *subjects)

    def match_destination(self, tool: str, url: str) -> str | None:
        """Match more widely, as a rule that narrows must: also the host on any port, and a `host` rule."""
        name = urlsplit(url).hostname or ""
        by_url = self.match_url(tool, url) or self.match("fetch", name) or self.match(tool, name)
        return by_url or self.match_host(Address.of_url(url))

    def match_host(self, address: Address) -> str | None:
        """Match a `host` rule. With no pattern it is `host(*)`."""
        return next((text for pattern, text in self.hosts().items() if pattern.covers(address)), None)

    def hosts(self) -> dict[Address, str]:
        """The patterns of the `host` rules, each with its rule as it was written."""
        return {Address.parse(rule.pattern or "*"): rule.text for rule in self._rules if rule.kind == "host"}

    def path_patterns(self, kind: str) -> dict[str, str]:
        """The patterns of the `read` or `write` rules, made absolute, each with its rule as it was written."""
        return {
            anchored: rule.text
            for rule in self._rules
            if rule.kind == kind and rule.pattern
            for anchored in self._anchored(rule.pattern)
        }

    def for_path(self, kind: str, path: Path) -> str:
        """Write the rule that names exactly this path."""
        return f"{kind}({_escaped(str(self.in_project(path)))})"

    def _first(self, kind: str, fits: Callable[[str], bool]) -> str | None:
        for rule in (*self._rules, *self.passing):
            if _wildcard(rule.kind).fullmatch(kind.lower()) and (rule.pattern is None or fits(rule.pattern)):
                return rule.text
        return None

    def _anchored(self, pattern: str) -> tuple[str, ...]:
        pattern = pattern.removesuffix("/**") + "/." if pattern.endswith("/**") else pattern.rstrip("/")
        root = _escaped(str(self._root))
        if pattern.startswith("~/"):
            anchored = [_escaped(str(self._home)) + pattern[1:]]
        elif pattern.startswith("/"):  # the machine's root, or the workspace's
            anchored = [pattern, root + pattern]
        elif "/" in pattern:
            anchored = [f"{root}/{pattern}"]
        else:
            anchored = [f"{root}/**/{pattern}"]
        return tuple(map(os.path.normpath, anchored))


@functools.cache
def _wildcard(pattern: str) -> re.Pattern[str]:
    pattern = pattern.strip()
    open_ended = {" *": "( .*)?", ":*": "([ :].*)?"}.get(pattern[-2:], "")
    stem = pattern[:-2] if open_ended else pattern
    return re.compile(".*".join(map(re.escape, stem.split("*"))) + open_ended, re.DOTALL)


@functools.cache
def _gitignore(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Brackets are also read as themselves, since folders such as `[id]` are common."""
    from pathspec import GitIgnoreSpec

    literal = [re.sub(r"(?<!\\)\[", r"\\[", pattern) for pattern in patterns]
    return GitIgnoreSpec.from_lines([*patterns, *literal]).match_file


def _escaped(path: str) -> str:
    return re.sub(r"([][*?\\])", r"\\\1", path)
