"""Reading each test's outcome from the runners' reports."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.text import encodable
from handrail.workspace.jobs.output import plain
from handrail.workspace.textfile import start_of

Outcome = Literal["passed", "failed", "skipped"]
MAX_BYTES = 200_000_000
GO_ACTIONS: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
CARGO_RESULTS: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
JEST_STATUSES: dict[str, Outcome] = {"passed": "passed", "failed": "failed"}
EXPECTED_TO_FAIL = re.compile(r"""\b(?:it|test)(?:\.\w+)*\.(?:fails|failing)\(\s*(["'`])(.*?)\1""")
"""Jest and Vitest report such a test as passed."""
CARGO_LINE = re.compile(
    r"^\s+(?:Running|Doc-tests) (?:unittests )?(?P<source>\S+)(?: \(.*/(?P<binary>[^/]+)-\w+\))?$"
    r"|^test (?P<name>.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (?s:.*?)\b(?P<result>ok|FAILED|ignored)(?:,.*)?$",
    re.MULTILINE,
)
NO_TESTS = re.compile(
    r"^(Ran 0 tests in|=* ?no tests ran in|No tests? (files )?found|[#ℹ] tests 0$|\s*0 passing"
    r"|g?make: (Nothing to be done for [`']test|[`']test\S* is up to date))",
    re.MULTILINE,
)
SOME_TESTS = re.compile(r"Ran [1-9]|[1-9]\d* (pass|fail)|[#ℹ] tests [1-9]")


class Case(Struct, frozen=True, omit_defaults=True):
    """One test. With `covers`, it is a file or package that did not load, whose tests' names start so."""

    name: str
    outcome: Outcome
    file: str = ""
    line: int = 0
    covers: str | None = None


def read(report: Path, root: Path) -> list[Case] | None:
    """The tests in a report, whose suffix names its kind. None if it is not such a report."""
    reader = READERS.get(report.suffix)
    if reader is None or report.stat().st_size > MAX_BYTES:
        return None
    try:
        return _numbered(reader(report.read_bytes(), root))
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError):  # cut short, or something else
        return None


def read_output(output: str) -> list[Case] | None:
    """What can be told from the output of a runner that wrote no report."""
    if NO_TESTS.search(output) and not SOME_TESTS.search(output):
        return []
    if "test result: " in output:
        with contextlib.suppress(ValueError):
            return _numbered(_cargo(output.encode(errors="replace"), Path()))
    return None


def _numbered(cases: Iterator[Case]) -> list[Case]:
    """Number the tests that share a name, so that one does not hide the others."""
    seen, numbered = Counter[str](), []
    for case in cases:
        case = replace(case, name=encodable(case.name), file=encodable(case.file))
        seen[case.name] += 1
        numbered.append(
            replace(case, name=f"{case.name} #{seen[case.name]}") if seen[case.name] > 1 else case
        )
    return numbered


def _junit(data: bytes, root: Path) -> Iterator[Case]:
    from xml.etree import ElementTree

    top = ElementTree.fromstring(data)
    if top.tag not in ("testsuite", "testsuites"):
        raise ValueError
    for test in top.iter("testcase"):
        name, group, file = test.get("name", ""), test.get("classname", ""), _relative(test.get("file"), root)
        problem = next((each for each in test if each.tag in ("failure", "error")), None)
        outcome: Outcome = "passed" if test.find("skipped") is None else "skipped"
        line = int(test.get("line") or 0)
        if file.endswith(".py"):  # pytest counts from 0, and its own names are the ones to show
            classes = group.removeprefix(file[:-3].replace("/", ".")).split(".")
            name, line = "::".join(filter(None, [file, *classes, name])) if group else file, line + 1
        elif group:
            name = f"{group}.{name}"
        if problem is None:
            yield Case(name, outcome, file)
        elif problem.get("message") == "collection failure":
            covers = f"{file}::" if file.endswith(".py") else f"{file}/".lstrip("./")
            yield Case(name, "failed", file, _line_in(problem.text, file), covers)
        else:
            yield Case(name, "failed", file, _line_in(problem.text, file) or line)


def _unittest(data: bytes, root: Path) -> Iterator[Case]:
    cases: dict[str, Case] = {}
    for row in json.loads(data):
        name, file = row["id"], _relative(row["file"], root)
        if unloaded := re.fullmatch(
            r"unittest\.loader\._FailedTest\.(.+)|setUp(?:Class|Module) \((.+)\)", name
        ):
            name = unloaded[1] or unloaded[2]
            cases[name] = Case(name, row["outcome"], covers=f"{name}.")
        elif name not in cases or cases[name].outcome != "failed":  # each of its subtests has a row
            cases[name] = Case(name, row["outcome"], file, row["line"])
    return iter(cases.values())


def _jest(data: bytes, root: Path) -> Iterator[Case]:
    """Read Jest's report, or Vitest's, which has the same format."""
    for suite in json.loads(data)["testResults"]:
        file, tests = _relative(suite["name"], root), suite["assertionResults"]
        inverted = {each[2] for each in EXPECTED_TO_FAIL.finditer(start_of(root / file) or "")}
        for test in tests:
            name = " > ".join(filter(None, [file, *test["ancestorTitles"], test["title"]]))
            line = _line_in("\n".join(test.get("failureMessages") or ()), file)
            outcome = JEST_STATUSES.get(test["status"], "skipped")
            if outcome == "passed" and (test.get("failing") or test["title"] in inverted):
                outcome = "skipped"
            yield Case(name, outcome, file, line)
        if suite["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            yield Case(file, "failed", file, _line_in(suite.get("message"), file), f"{file} > ")


def _node(data: bytes, root: Path) -> Iterator[Case]:
    for row in map(json.loads, data.splitlines()):
        file, titles = _relative(row.get("file"), root), row["titles"]
        if len(titles) > 1 or not f"/{file}".endswith(f"/{_relative(titles[0], root)}"):
            line = _line_in(row["stack"], file) or row.get("line", 0)
            yield Case(" > ".join(filter(None, [file, *titles])), row["outcome"], file, line)
        elif row["outcome"] == "failed":
            yield Case(file, "failed", file, 0, f"{file} > ")
        elif "node:test" in (
            source := start_of(root / file) or ""
        ):  # a file that ran no test is reported as one
            yield Case(file, "skipped", file)
        elif "assert" in source:
            yield Case(file, "passed", file)


def _go(data: bytes, root: Path) -> Iterator[Case]:
    outcomes: dict[tuple[str, str], Outcome] = {}
    places: dict[tuple[str, str], tuple[str, int]] = {}
    for line in data.splitlines():
        if unbuilt := re.match(rb"FAIL\t(\S+) \[\w+ failed\]", line):  # not JSON before Go 1.24
            outcomes[unbuilt[1].decode(), ""] = "failed"
        if not line.startswith(b"{"):
            continue
        event = json.loads(line)
        key = (event.get("Package") or event.get("ImportPath", "").partition(" ")[0], event.get("Test", ""))
        if event["Action"] in GO_ACTIONS:
            outcomes[key] = GO_ACTIONS[event["Action"]]
        elif place := re.match(r"\s*(\S+\.go):(\d+):", event.get("Output", "")):
            places.setdefault(key, (place[1].removeprefix("./"), int(place[2])))
    if not outcomes:
        raise ValueError
    below = {
        (package, test.rpartition("/")[0], outcome) for (package, test), outcome in outcomes.items() if test
    }
    for (package, test), outcome in outcomes.items():
        file, number = places.get((package, test), ("", 0)) if outcome == "failed" else ("", 0)
        if test and (package, test, outcome) not in below:  # else its subtests speak for it
            yield Case(f"{package}.{test}", outcome, file, number)
        elif not test and outcome == "failed" and (package, "", outcome) not in below:
            yield Case(package, outcome, file, number, f"{package}.")


def _cargo(data: bytes, root: Path) -> Iterator[Case]:
    text = plain(data.decode(errors="replace"))
    if unbuilt := re.search(r"(?m)^error: could not compile `(.+?)`", text):
        place = re.search(r"(?m)^error.*\n *--> (.+?):(\d+)", text)
        yield Case(unbuilt[1], "failed", place[1] if place else "", int(place[2]) if place else 0, "")
        return
    panics = re.finditer(r"thread '(.+?)'(?: \(\d+\))? panicked at (.+?):(\d+)", text)
    places, binary, count = {each[1]: (each[2], int(each[3])) for each in panics}, "", 0
    for line in CARGO_LINE.finditer(text):
        if line["source"]:
            binary = line["binary"] or line["source"]
            continue
        name = re.sub(r" \(line \d+\)", "", line["name"])  # a doc test moves with every edit above it
        outcome, count = CARGO_RESULTS[line["result"]], count + 1
        file, number = places.get(name, ("", 0)) if outcome == "failed" else ("", 0)
        yield Case(f"{binary}::{name}" if binary else name, outcome, file, number)
    totals = [int(total) for total in re.findall(r"(?m)^running (\d+) tests?$", text)]
    if not totals or sum(totals) != count:  # a test crashed the runner, or some of the output is missing
        raise ValueError


def _relative(path: str | None, root: Path) -> str:
    if path and path.startswith("file://"):
        path = unquote(path.removeprefix("file://"))
    return os.path.normpath(path).removeprefix(f"{root}/") if path else ""


def _line_in(trace: str | None, file: str) -> int:
    """The first line of `file` that a traceback names."""
    found = re.search(rf"(?<![\w.-]){re.escape(os.path.basename(file))}:(\d+)", trace or "") if file else None
    return int(found[1]) if found else 0


READERS: dict[str, Callable[[bytes, Path], Iterator[Case]]] = {
    ".xml": _junit,
    ".pytest": _junit,
    ".unittest": _unittest,
    ".jest": _jest,
    ".node": _node,
    ".go": _go,
    ".cargo": _cargo,
}
