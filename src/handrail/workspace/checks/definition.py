"""What a check's command stands for: the package scripts, make targets and scripts that it names."""

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from handrail.safety.shell import SHELLS, Part, parse

Read = Callable[[str], str | None]
"""Gives the text of a file in one state of the workspace, or None if there is no such file."""

SCRIPT_RUNNERS = {"run-s", "run-p", "npm-run-all", "concurrently", "turbo", "lerna", "nx"}
PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", *SCRIPT_RUNNERS}
FOLDER_OPTIONS = ("--prefix", "--dir", "--cwd", "-C")
ALL_PACKAGES = re.compile(r"turbo|lerna|nx|-[rwF]|-ws|--recursive|(--)?(filter|workspaces?)(=.*)?")
SETTINGS_OPTION = re.compile(r"\b(?:pytest|jest|vitest|mocha)\b.*? (?:-c|--config(?:-file)?)[ =](\S+)")
INTERPRETERS = re.compile(r"python[\d.]*|node|tsx|deno|bun|ruby|perl|php|lua|pwsh|source|\.")
VALUED_OPTIONS = ("-o", "-eo", "-euo", "-X", "-W", "-r", "--require", "--import")
LAUNCHERS = {"uv", "poetry", "pdm", "pipenv", "hatch", "npx", "cross-env"}
TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
}
LINTER_SETTINGS = {
    "mypy": ("mypy.ini", ".mypy.ini", "setup.cfg", "pyproject.toml"),
    "pyright": ("pyrightconfig.json", "pyproject.toml"),
    "ruff": ("ruff.toml", ".ruff.toml", "pyproject.toml"),
    "flake8": (".flake8", "setup.cfg"),
    "pylint": (".pylintrc", "pylintrc", "pyproject.toml"),
    "tsc": ("tsconfig.json",),
    "eslint": (
        ".eslintignore",
        ".eslintrc.json",
        *(f"eslint.config.{end}" for end in ("js", "mjs", "cjs", "ts")),
    ),
}
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
MAKE_CONTROLS = (".IGNORE", ".ONESHELL", "SHELL", ".SHELLFLAGS", "MAKEFLAGS", ".DEFAULT_GOAL")
ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([\w.-]+)\s*[:?+!]*=(.*)")
RULE = re.compile(r"([^\s:=#][^:=#]*)::?(.*)")
VARIABLE = re.compile(r"\$[({]([\w.-]+)[)}]")
MAX_DEPTH = 6


class Definition:
    """What a command runs in one state of the workspace.

    `parts` has, for each file, the pieces of it that run, and `settings` the files that a runner is given.
    `packages` are the package.json files to look at, if the command runs a script in each package of a monorepo.
    """

    def __init__(self, command: str, read: Read, packages: Sequence[str] = ()) -> None:
        self.settings: set[str] = set()
        self.settings_names: set[str] = set()
        """The files that its linters look for, in any folder."""
        self._packages = packages
        self.parts: dict[str, list[str]] = defaultdict(list)
        self._command = command
        self._read = read
        self._follow(command, "", 0)

    @property
    def text(self) -> str:
        return "\n".join([self._command, *(piece for pieces in self.parts.values() for piece in pieces)])

    def files_changed_in(self, later: "Definition") -> list[str]:
        """The files whose pieces differ. There are none if the check had no definition yet."""
        paths = sorted({*self.parts, *later.parts}) if self.parts else []
        return [path for path in paths if self.parts.get(path) != later.parts.get(path)]

    def _follow(self, command: str, folder: str, depth: int) -> None:
        for part in parse(command).parts if depth < MAX_DEPTH else ():
            self._follow_part(part, os.path.join(folder, part.folder), depth + 1)

    def _follow_part(self, part: Part, folder: str, depth: int) -> None:
        program, words = part.program, list(part.words[1:])
        operands = [word for word in words if not word.startswith("-") and "=" not in word]
        self.settings |= {_path(folder, name) for name in SETTINGS_OPTION.findall(" ".join(part.words))}
        self.settings_names.update(
            *(LINTER_SETTINGS.get(name, ()) for name in (program, _option(words, "-m")))
        )
        if program in LAUNCHERS and (inner := [word for word in operands if word != "run"]):
            self._follow_part(Part(tuple(words[words.index(inner[0]) :])), folder, depth)
        elif program in PACKAGE_MANAGERS or "--run" in words:
            self._package(os.path.join(folder, _option(words, *FOLDER_OPTIONS)), words, depth)
            for package in self._packages if any(map(ALL_PACKAGES.fullmatch, part.words)) else ():
                self._package(os.path.dirname(package), words, depth)
        elif program in ("make", "gmake"):
            self._make(os.path.join(folder, _option(words, "-C")), _option(words, "-f"), operands, depth)
        elif program in TASK_FILES:
            for name in TASK_FILES[program]:
                self._script(folder, name, depth)
        elif program in SHELLS or INTERPRETERS.fullmatch(program):
            operands = [word for word in operands if word != _option(words, *VALUED_OPTIONS)]
            if operands and not {"-m", "-c", "--test"} & set(words[: words.index(operands[0])]):
                self._script(folder, operands[0], depth, is_shell=program in (*SHELLS, "source", "."))
        elif "/" in part.words[0]:
            self._script(folder, part.words[0], depth)

    def _add(self, path: str, piece: str) -> bool:
        if piece in self.parts[path]:
            return False
        self.parts[path].append(piece)
        return True

    def _script(self, folder: str, name: str, depth: int, is_shell: bool = False) -> None:
        path = _path(folder, name)
        if (text := self._read(path)) is None or "\0" in text:  # a compiled program is what is being tested
            return
        if self._add(path, text) and (is_shell or re.match(r"#!.*sh\b", text)):
            self._follow(text, folder, depth)

    def _package(self, folder: str, words: list[str], depth: int) -> None:
        path = _path(folder, "package.json")
        scripts = package_of(self._read(path)).get("scripts")
        named = [{"t": "test", "tst": "test"}.get(word, word).removeprefix("npm:") for word in words]
        for name, script in scripts.items() if isinstance(scripts, dict) else ():
            is_run = any(
                name in (word, f"pre{word}", f"post{word}")
                or (word.endswith("*") and name.startswith(word[:-1]))
                for word in named
            )
            if is_run and self._add(path, f"{name}: {script}"):
                self._follow(str(script), folder, depth)
        self.parts.get(path, []).sort()

    def _make(self, folder: str, name: str, targets: list[str], depth: int) -> None:
        paths = (_path(folder, each) for each in ([name] if name else MAKEFILES))
        path = next((path for path in paths if self._read(path) is not None), "")
        text = self._read(path) or ""
        for included in " ".join(re.findall(r"(?m)^[-s]?include (.*)", text)).split():
            if depth < MAX_DEPTH and self._read(_path(folder, included)) is not None:
                self._make(folder, included, targets, depth + 1)
        rules, values = _makefile(text)
        first = [target for target in rules if not target.startswith(".")][:1]
        names = [*([target for target in targets if target in rules] or first), *MAKE_CONTROLS]
        for each in names:  # grows as it is read
            lines = [*rules.get(each, ()), *values.get(each, ())]
            is_built = each in rules and each not in targets and self._read(_path(folder, each)) is not None
            piece = "\n".join([each, *lines])
            if not lines or is_built or "$@" in piece or not self._add(path, piece):
                continue
            names += VARIABLE.findall("\n".join(lines))
            if each in rules:
                names += rules[each][0].split()
                recipe = "\n".join(line.lstrip("\t @+-") for line in rules[each][1:])
                recipe = VARIABLE.sub(lambda used: values.get(used[1], [used[1].lower()])[-1], recipe)
                self._follow(recipe, folder, depth)


def package_of(text: str | None) -> dict[str, Any]:
    """The content of a package.json, or nothing if it is broken."""
    with contextlib.suppress(ValueError):
        if isinstance(package := json.loads(text or ""), dict):
            return package
    return {}


def _makefile(text: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Each target's prerequisites, followed by its recipe; and each variable's values."""
    rules: dict[str, list[str]] = {}
    values: dict[str, list[str]] = {}
    targets: list[str] = []
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if line.startswith("\t"):
            for target in targets:
                rules[target].append(line)
        elif assignment := ASSIGNMENT.match(line):
            values.setdefault(assignment[1], []).append(assignment[2].strip())
        elif rule := RULE.match(line):
            needs, _, recipe = rule[2].partition("#")[0].partition(";")
            for target in (targets := rule[1].split()):
                lines = rules.setdefault(target, [""])
                lines[0] += needs.rstrip()
                lines += [recipe] if recipe else []
    return rules, values


def _option(words: list[str], *names: str) -> str:
    return next((words[index + 1] for index, word in enumerate(words[:-1]) if word in names), "")


def _path(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))
