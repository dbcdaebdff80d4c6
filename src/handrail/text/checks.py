"""Checks and their proof in words."""

import re
from collections.abc import Sequence

from handrail.core.events import CheckRun, Gap, Outcomes
from handrail.text.lines import Line

CHECKING = "Checking: {command}"
ON_EARLIER_STATE = "Comparing: {command}, on the earlier files"
OLD_TESTS_ON_NEW_CODE = "Comparing: {command}, with the earlier tests on the new code"
OLD_CHECK_ON_NEW_CODE = "Comparing: {command}, as it was defined, on the new code"
NEW_TESTS_ON_OLD_CODE = "Comparing: {command}, with the new tests on the earlier code"
TRYING_A_COPY = "Comparing: {command}, to see that it works in a copy"
NONE_FOUND = "No check was found in this project. Name one with --check."
OFFER_TITLE = "Use this check"
OFFER = "Run it after every change in this project? You are asked only once."
GAPS: dict[Gap, str] = {
    "off": "Not compared with the earlier state, since comparing is off.",
    "interrupted": "Not compared with the earlier state, since that was interrupted.",
    "no_checkpoint": "Not compared with the earlier state, since no checkpoint holds it.",
    "no_copy": "Not compared with the earlier state, since no copy of it could be made.",
    "uncovered": "Not compared with the earlier state, since a changed file cannot be put in a copy.",
    "dependencies": "Not compared with the earlier state, since installed or built packages have changed.",
    "unfaithful": "Not compared with the earlier state, since the check behaves differently in a copy.",
    "timed_out": "Not compared with the earlier state, since that run passed --check-timeout.",
    "no_report": "Not compared with the earlier state, since that run stopped before it reached the tests.",
}
LISTED_NAMES = 3
LISTED_FAILURES = 5


def verdict(checks: Sequence[CheckRun]) -> str:
    """Why the turn is not done."""
    return " ".join(filter(None, map(_verdict, checks)))


def _verdict(check: CheckRun) -> str:
    if check.blocked:
        return f"The check `{check.command}` was blocked by the sandbox; {check.blocked} would allow it."
    if check.refused:
        return f"The check `{check.command}` was not run, since with no sandbox it needs approval."
    if check.voided:
        return f"The check `{check.command}` does not count, since a job changed files after it began."
    if check.has_only_old_failures:
        return f"The check `{check.command}` failed, but only in tests that were already failing."
    if check.is_failure:
        return f"The check `{check.command}` failed."
    return f"The check `{check.command}` leaves this unproven: a person must look." if check.doubt else ""


def check_lines(check: CheckRun) -> list[Line]:
    """The check's result, and under it whatever a person should know."""
    details = [*_failures(check), *_doubts(check), *_flags(check)]
    return [check_line(check), *(Line(f"  {line.text}", line.tone) for line in details)]


def check_line(check: CheckRun) -> Line:
    command, tests = check.command, check.tests
    if check.blocked:
        return Line(f"✗ {command}: blocked by the sandbox; {check.blocked} would allow it", "bad")
    if check.refused:
        return Line(f"✗ {command}: not run, since with no sandbox it needs approval", "bad")
    if check.voided:
        return Line(f"✗ {command}: does not count, since a job changed files after it began", "bad")
    if check.is_failure:
        return Line(f"✗ {command}: {_counts(tests) if tests and tests.failed else 'failed'}", "bad")
    facts = [_counts(tests) if tests else "passed (only the exit code is known)"]
    if check.doubt:
        return Line(f"? {command}: unproven; {facts[0]}", "warning")
    if tests and len(tests.fixed) == 1:
        facts.append(f"1 fails without this change ({_names(tests.fixed)})")
    elif tests and tests.fixed:
        facts.append(f"{len(tests.fixed)} fail without this change ({_names(tests.fixed)})")
    elif check.fails_without_change:
        facts.append("fails without this change")
    return Line(f"✓ {command}: {'; '.join(facts)}", "good")


def _counts(tests: Outcomes) -> str:
    counts = {
        f"{tests.failed} failed": tests.failed,
        f"{tests.passed} passed": tests.passed,
        f"{tests.skipped} skipped": tests.skipped,
    }
    return ", ".join(text for text, count in counts.items() if count) or "no test ran"


def _failures(check: CheckRun) -> list[Line]:
    if not (tests := check.tests) or not tests.failures:
        if check.failed_before is None:
            return []
        return [
            Line(
                "It also failed before this change."
                if check.failed_before
                else "It passed before this change.",
                "dim",
            )
        ]
    lines, old = [], set(tests.already_failing)
    for failure in sorted(tests.failures, key=lambda each: each.name in old)[:LISTED_FAILURES]:
        test = f"{_short(failure.name)} ({failure.place})" if failure.place else failure.name
        if failure.name in old:
            lines.append(Line(f"already failing: {test}", "dim"))
        else:
            lines.append(Line(f"broken: {test}" if tests.broken else f"failed: {test}", "bad"))
    if len(tests.failures) > LISTED_FAILURES:
        lines.append(Line(f"and {len(tests.failures) - LISTED_FAILURES} more", "dim"))
    return lines


def _doubts(check: CheckRun) -> list[Line]:
    texts = []
    if check.doubt == "rewritten":
        texts.append("The check passes only in its rewritten form.")
    elif check.doubt == "silenced" and check.tests:
        texts.append(f"These fail on the new code, and no longer run: {_names(check.tests.silenced)}")
    elif check.doubt == "silenced":
        texts.append("The check fails with the earlier tests and their configuration.")
    elif check.doubt and (check.tests is None or check.tests.skipped):
        texts.append("No test ran.")
    if check.look_at:
        texts.append(f"Look at: {_listed(check.look_at, LISTED_FAILURES)}")
    return [Line(text, "warning") for text in texts]


def _flags(check: CheckRun) -> list[Line]:
    texts, tests = [], check.tests
    if tests and tests.rewritten:
        texts.append(f"⚠ These pass only with changed expectations: {_names(tests.rewritten)}")
    if check.needs_new_tests and not check.doubt:
        texts.append("⚠ The check passes only with changed expectations.")
    if tests and tests.pass_either_way:
        texts.append(f"New tests that pass either way, and prove nothing: {_names(tests.pass_either_way)}")
    if check.fails_without_change is False:
        texts.append("The changed tests pass either way, and prove nothing.")
    if check.is_new:
        texts.append("⚠ The check itself is new in this change.")
    if check.gap:
        texts.append(GAPS[check.gap])
    return [Line(text, "warning") for text in texts]


def _names(names: Sequence[str]) -> str:
    return _listed([_short(name) for name in names], LISTED_NAMES)


def _listed(names: Sequence[str], most: int) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def _short(name: str) -> str:
    """A test's name without its file."""
    return " ".join(re.sub(r"^\S+\.\w+(::| > )", "", name).split())[:100]
