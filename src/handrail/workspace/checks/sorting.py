"""Sorting a change into code, tests and the check's definition, to mix the earlier of one with the later of another."""

import contextlib
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from handrail.core.decoding import decode
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.records import TEST_PATH
from handrail.workspace.checkpoints.snapshot import LINK, Version
from handrail.workspace.checks.definition import Definition, Read, package_of
from handrail.workspace.checks.reports import Case
from handrail.workspace.copy import State
from handrail.workspace.textfile import MAX_BYTES

SCRIPTS = (".py", "js", "ts", "sx")
TEST_SUPPORT = re.compile(r"(^|/)(__snapshots__|__mocks__|__fixtures__|testdata)/|(^|/)tests?\.\w+$|\.snap$")
TEST_CONTENT = re.compile(r"""(?m)^\s*(async )?def test_|\bunittest\.TestCase\)|["'](node:test|vitest)["']""")
CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|(pytest|unittest|sitecustomize)\.py|\.npmrc|\.rspec"
    r"|(jest|vitest|playwright)[.-]([\w-]+\.)*(config|setup|workspace|preset|shared|e2e)(\.\w+)+"
    r"|setupTests\.\w+|\.mocharc\.\w+"
    r"|phpunit\.xml(\.dist)?|\.cargo/config(\.toml)?)$"
)
DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".csv", ".tsv", ".txt", ".xml", ".in", ".out", ".golden")
DOCTESTS = {
    **dict.fromkeys((".py", ".md", ".rst", ".txt"), re.compile(r"(?m)^[ \t]*>>> (?!.*doctest: *\+SKIP)")),
    ".rs": re.compile(r"(?m)^[ \t]*//[/!] *```.*"),
}
SKIPS = re.compile(r"(?i)skip|xfail|exit\(")
REACHES_OUT = re.compile(r"(?m)\bTestMain\b|^(\w+(\.\w+)+(\[.*\])? *= |setattr\(|.*\bpatch\b.*\.start\(\))")
"""What lets a test file act on the tests of other files."""
WORD = re.compile(r"[^\W\d]\w*")
PACKAGE_KEYS = ("jest", "vitest", "mocha", "ava")
TEST_SECTIONS = {
    "setup.cfg": re.compile(r"(?ms)^\[tool:pytest\].*?(?=^\[|\Z)"),
    "Cargo.toml": re.compile(
        r"(?m)^\s*(?:\[\[test\]\]|(?:test|doctest|autotests|harness|default-members)\s*=.*)"
    ),
}
RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\s*(?:#\[.*?\]\s*)*(?:pub )?mod \w+ \{.*?^\}\s*")
"""Rust keeps unit tests in the file that they test."""


class Sorted:
    """A change, as `now` and the `earlier` version of each path that it changed, seen by one check."""

    def __init__(
        self,
        objects: Objects,
        root: Path,
        now: State,
        earlier: Mapping[str, Version | None],
        command: str,
        by_checks: Collection[str] = (),
    ) -> None:
        self.now, self.before = now, now.with_versions(earlier)
        self._objects = objects
        command = command.replace(f"{root}/", "./")
        with objects:
            self._read_old, self._read_new = self._reader(self.before), self._reader(now)
            packages = [path for path in earlier if path.endswith("/package.json") and earlier[path]]
            old, new = (Definition(command, read, packages) for read in (self._read_old, self._read_new))
            self.is_new_check = bool(new.parts) and not old.parts
            paths = [path for path in earlier if path not in by_checks and self._differs(path)]
            self.configuration = [
                path
                for path in paths
                if path in old.settings
                or os.path.basename(path) in old.settings_names
                or self._is_configuration(path)
            ]
            self.tests = [path for path in paths if path not in self.configuration and self._is_test(path)]
            self.definition = [path for path in old.files_changed_in(new) if self._differs(path)]
            self.added = {path: self._read_new(path) or "" for path in self.tests if not earlier[path]}
            self.deleted = [path for path in self.tests if path not in now.files]
            self.can_rig_tests = bool(self.configuration) or any(map(REACHES_OUT.search, self.added.values()))
            code = set(paths).difference(self.tests, self.configuration)
            self._other_files = [path for path in sorted(code) if earlier[path]]
            self.lost_doctests = [path for path in self._other_files if self._lost_a_doctest(path)]
            self.code_may_skip = [path for path in sorted(code) if self._gained_a_skip(path)]

    def data_of(self, cases: Iterable[Case]) -> list[str]:
        """The changed data files that these tests' files name, and that may list their cases."""
        if not (data := [path for path in self._other_files if path.endswith(DATA)]):
            return []
        with self._objects:
            tests = "\n".join(self._read_new(file) or "" for file in {case.file for case in cases})
        return [path for path in data if _is_named(path, tests)]

    def _lost_a_doctest(self, path: str) -> bool:
        if not (pattern := DOCTESTS.get(os.path.splitext(path)[1])):
            return False
        old, new = (Counter(pattern.findall(read(path) or "")) for read in (self._read_old, self._read_new))
        return bool(old - new)

    def renamed(self, title: str) -> str:
        """A test's title as it reads now, if its file has changed in nothing but names."""
        return WORD.sub(lambda word: self._renames.get(word[0], word[0]), title)

    @cached_property
    def _renames(self) -> dict[str, str]:
        with self._objects:
            old, new = (
                [read(path) or "" for path in self.tests] for read in (self._read_old, self._read_new)
            )
        shapes = {WORD.sub("_", text): WORD.findall(text) for text in new}
        pairs = (zip(WORD.findall(text), shapes.get(WORD.sub("_", text), ()), strict=False) for text in old)
        return {was: now for words in pairs for was, now in words if was != now}

    def _gained_a_skip(self, path: str) -> bool:
        if not path.endswith(SCRIPTS):
            return False
        old, new = (SKIPS.findall(read(path) or "") for read in (self._read_old, self._read_new))
        return len(new) > len(old)

    def old_tests_on_new_code(self) -> State:
        return self._mixed(self.now, self.before, [*self.tests, *self.configuration, *self.definition])

    def new_tests_on_old_code(self) -> State:
        return self._mixed(self.before, self.now, [*self.tests, *self.configuration, *self.definition])

    def with_tests_of(self, other: "Sorted") -> State:
        """This change's code, with the tests of another change to the same files in place of its own."""
        return self._mixed(self.old_tests_on_new_code(), other.now, [*other.tests, *other.configuration])

    def old_definition_on_new_code(self) -> State:
        return self._mixed(self.now, self.before, self.definition, ("scripts",))

    def _mixed(
        self, code: State, tests: State, paths: list[str], keys: tuple[str, ...] = ("scripts", *PACKAGE_KEYS)
    ) -> State:
        """`code`, with the tests' part of each path as `tests` has it."""
        versions = {path: tests.files.get(path) for path in paths}
        with self._objects:
            for path in paths:
                ours, theirs = self._reader(code)(path), self._reader(tests)(path)
                if (mixed := _spliced(path, ours, theirs, keys)) is not None:
                    versions[path] = self._stored(path, mixed, code, tests)
        return code.with_versions(versions)

    def _stored(self, path: str, text: str, *states: State) -> Version:
        for state in states:  # a state that was run before must be known again
            if path in state.files and _is_same(path, self._reader(state)(path), text):
                return state.files[path]
        return Version(self._objects.add(text.encode()), states[0].files[path].mode)

    def _differs(self, path: str) -> bool:
        old, new = self.before.files.get(path), self.now.files.get(path)
        return old != new and any(version and not version.is_folder for version in (old, new))

    def _is_configuration(self, path: str) -> bool:
        if CONFIGURATION.search(path):
            return True
        if os.path.basename(path).startswith("vite.config."):
            return any(
                re.search(r"\btest\s*:", read(path) or "") for read in (self._read_old, self._read_new)
            )
        if os.path.basename(path) not in ("package.json", "pyproject.toml", *TEST_SECTIONS):
            return False
        return _test_settings(path, self._read_old(path)) != _test_settings(path, self._read_new(path))

    def _is_test(self, path: str) -> bool:
        if _is_test_path(path):
            return True
        if not path.endswith((".rs", *SCRIPTS)):
            return False
        old, new = self._read_old(path) or "", self._read_new(path) or ""
        if path.endswith(".rs"):
            return RUST_TESTS.findall(old) != RUST_TESTS.findall(new)
        return bool(TEST_CONTENT.search(old or new))

    def _reader(self, state: State) -> Read:
        def read(path: str) -> str | None:
            version = state.files.get(path)
            if version is None or version.is_folder or version.mode == LINK:
                return None
            data = self._objects.read_small(version.blob, MAX_BYTES)
            return None if data is None else decode(data).text

        return read


def _is_test_path(path: str) -> bool:
    return bool(TEST_PATH.search(path) or TEST_SUPPORT.search(path))


def _is_named(path: str, code: str) -> bool:
    """Whether a string in the code names the file, or the folder that it is in."""
    names = "|".join(map(re.escape, path.split("/")[-2:]))
    return bool(re.search(rf"""["'`/]({names})["'`/]""", code))


def _test_settings(path: str, text: str | None) -> object:
    """The part of a manifest that configures the tests, or None if it has none."""
    name = os.path.basename(path)
    if name == "package.json":
        return {key: value for key, value in package_of(text).items() if key in PACKAGE_KEYS} or None
    if name in TEST_SECTIONS:
        return TEST_SECTIONS[name].findall(text or "") or None
    with contextlib.suppress(ValueError, AttributeError):
        return tomllib.loads(text or "").get("tool", {}).get("pytest")
    return None


def _spliced(path: str, code: str | None, tests: str | None, keys: tuple[str, ...]) -> str | None:
    """A file that holds both code and tests, with each from its own side. None for a file of one kind."""
    if code is not None and path.endswith(".rs") and not _is_test_path(path):
        return RUST_TESTS.sub("", code) + "".join(RUST_TESTS.findall(tests or ""))
    if code is not None and tests is not None and os.path.basename(path) == "package.json":
        kept = {key: value for key, value in package_of(code).items() if key not in keys}
        return json.dumps(kept | {key: value for key, value in package_of(tests).items() if key in keys})
    return None


def _is_same(path: str, first: str | None, second: str) -> bool:
    return package_of(first) == package_of(second) if path.endswith(".json") else first == second
