"""Telling which test of one run is which of another."""

import re
from collections import Counter
from collections.abc import Iterable

from handrail.workspace.checks.reports import Case
from handrail.workspace.checks.running import Run


def dropped_from(earlier: Run, now: Run) -> list[str]:
    """The tests that failed, where fewer of that title run now. Rows of a table may be named by their place."""
    fewer = running(earlier) - running(now)
    failed = (case for case in earlier.cases or () if case.outcome == "failed" and case.covers is None)
    return [case.name for case in failed if fewer[title_of(case.name)]]


def covered(cases: Iterable[Case], run: Run) -> list[str]:
    """The names of those tests that are in what `run` could not load."""
    scopes = tuple(
        case.covers for case in run.cases or () if case.covers is not None and case.outcome == "failed"
    )
    return [case.name for case in cases if case.outcome != "skipped" and case.name.startswith(scopes)]


def running(run: Run) -> Counter[str]:
    return Counter(title_of(case.name) for case in run.cases or () if case.outcome != "skipped")


def title_of(name: str) -> str:
    """A test's own name, without its file or group, pytest's parameters or Go's subtest."""
    name = re.sub(r"(\.Test\w*)/.*|(::\w+)\[.*\]$", r"\1\2", name)
    return re.split(" > " if " > " in name else r"::|\.", name)[-1]


def is_in(case: Case, path: str, text: str) -> bool:
    if case.file:
        return case.file == path
    return f" {title_of(case.name)}(" in text  # Go and Rust name no file
