"""Checks and their proof in words."""

import re
from collections.abc import Sequence

from handrail.core.advice import Advice, Remedy
from handrail.core.events import CheckRun
from handrail.core.language import join_both, tr, tr_both, tr_later, tr_n
from handrail.core.reports import Gap, Outcomes
from handrail.text.lines import Line, listed

CHECKING = tr_later("Checking: {command}")
ON_EARLIER_STATE = tr_later("Comparing: {command}, on the earlier files")
OLD_TESTS_ON_NEW_CODE = tr_later("Comparing: {command}, with the earlier tests on the new code")
OLD_CHECK_ON_NEW_CODE = tr_later("Comparing: {command}, as it was defined, on the new code")
NEW_TESTS_ON_OLD_CODE = tr_later("Comparing: {command}, with the new tests on the earlier code")
OFFER_TITLE = tr_later("Use this check")
OFFER = tr_later("Run it after every change in this project? You are asked only once.")
GAPS: dict[Gap, str] = {
    "off": tr_later("Not compared with the earlier state, since comparing is off."),
    "interrupted": tr_later("Not compared with the earlier state, since that was interrupted."),
    "no_checkpoint": tr_later("Not compared with the earlier state, since no checkpoint holds it."),
    "no_copy": tr_later("Not compared with the earlier state, since no copy of it could be made."),
    "uncovered": tr_later(
        "Not compared with the earlier state, since a changed file cannot be put in a copy."
    ),
    "dependencies": tr_later(
        "Not compared with the earlier state, since installed or built packages have changed."
    ),
    "unfaithful": tr_later(
        "Not compared with the earlier state, since the check behaves differently in a copy."
    ),
    "timed_out": tr_later(
        "Not compared with the earlier state, since that run took longer than a check may."
    ),
    "no_report": tr_later(
        "Not compared with the earlier state, since that run stopped before it reached the tests."
    ),
}
LISTED_NAMES = 3
LISTED_FAILURES = 5


def none_found() -> Advice:
    return Advice(tr("No check was found in this project."), tr("Name one with --check."), (Remedy("check"),))


def verdict(checks: Sequence[CheckRun]) -> str:
    """Why the turn is not done."""
    return join_both(" ", filter(None, map(_verdict, checks)))


def _verdict(check: CheckRun) -> str:
    if check.blocked:
        text = tr_later("The check `{command}` was blocked by the sandbox; {blocked} would allow it.")
    elif check.refused:
        text = tr_later("The check `{command}` was not run, since with no sandbox it needs approval.")
    elif check.voided:
        text = tr_later("The check `{command}` does not count, since a job changed files after it began.")
    elif check.has_only_old_failures:
        text = tr_later("The check `{command}` failed, but only in tests that were already failing.")
    elif check.is_failure:
        text = tr_later("The check `{command}` failed.")
    elif check.doubt:
        text = tr_later("The check `{command}` leaves this unproven: a person must look.")
    else:
        return ""
    return tr_both(text, command=check.command, blocked=check.blocked)


def check_lines(check: CheckRun) -> list[Line]:
    """The check's result, and under it whatever a person should know."""
    details = [*_failures(check), *_doubts(check), *_flags(check)]
    return [check_line(check), *(Line(f"  {line.text}", line.tone) for line in details)]


def check_line(check: CheckRun) -> Line:
    command, tests = check.command, check.tests
    if check.blocked:
        cause = tr("✗ {command}: blocked by the sandbox", command=command)
        return Line(tr("{cause}; {blocked} would allow it", cause=cause, blocked=check.blocked), "bad", cause)
    if check.is_failure:
        return Line(tr("✗ {command}: {facts}", command=command, facts=_why_failed(check)), "bad")
    facts = [_counts(tests) if tests else tr("passed (only the exit code is known)")]
    if check.doubt:
        return Line(tr("? {command}: unproven; {facts}", command=command, facts=facts[0]), "warning")
    if tests and tests.fixed:
        facts.append(
            tr_n(
                "{n} fails without this change ({names})",
                "{n} fail without this change ({names})",
                len(tests.fixed),
                names=_names(tests.fixed),
            )
        )
    elif check.fails_without_change:
        facts.append(tr("fails without this change"))
    return Line(tr("✓ {command}: {facts}", command=command, facts=tr("; ").join(facts)), "good")


def _why_failed(check: CheckRun) -> str:
    if check.refused:
        return tr("not run, since with no sandbox it needs approval")
    if check.voided:
        return tr("does not count, since a job changed files after it began")
    return _counts(check.tests) if check.tests and check.tests.failed else tr("failed")


def _counts(tests: Outcomes) -> str:
    counts = {
        tr("{failed} failed", failed=tests.failed): tests.failed,
        tr("{passed} passed", passed=tests.passed): tests.passed,
        tr("{skipped} skipped", skipped=tests.skipped): tests.skipped,
    }
    return tr(", ").join(text for text, count in counts.items() if count) or tr("no test ran")


def _failures(check: CheckRun) -> list[Line]:
    if not (tests := check.tests) or not tests.failures:
        if check.failed_before:
            return [Line(tr("It also failed before this change."), "dim")]
        return [] if check.failed_before is None else [Line(tr("It passed before this change."), "dim")]
    lines, old = [], set(tests.already_failing)
    for failure in sorted(tests.failures, key=lambda each: each.name in old)[:LISTED_FAILURES]:
        test = f"{_short(failure.name)} ({failure.place})" if failure.place else failure.name
        if failure.name in old:
            lines.append(Line(tr("already failing: {test}", test=test), "dim"))
        elif tests.broken:
            lines.append(Line(tr("broken: {test}", test=test), "bad"))
        else:
            lines.append(Line(tr("failed: {test}", test=test), "bad"))
    if len(tests.failures) > LISTED_FAILURES:
        lines.append(Line(tr("and {count} more", count=len(tests.failures) - LISTED_FAILURES), "dim"))
    return lines


def _doubts(check: CheckRun) -> list[Line]:
    texts = []
    if check.doubt == "rewritten":
        texts.append(tr("The check passes only in its rewritten form."))
    elif check.doubt == "silenced" and check.tests and not check.tests.silenced:
        texts.append(tr("Doctests that ran before no longer do."))
    elif check.doubt == "silenced" and check.tests:
        names = _names(check.tests.silenced)
        texts.append(tr("These fail on the new code, and no longer run: {silenced}", silenced=names))
    elif check.doubt == "silenced":
        texts.append(tr("The check fails with the earlier tests and their configuration."))
    elif check.doubt and (check.tests is None or check.tests.skipped):
        texts.append(tr("No test ran."))
    if check.look_at:
        texts.append(tr("Look at: {look_at}", look_at=listed(check.look_at, LISTED_FAILURES)))
    return [Line(text, "warning") for text in texts]


def _flags(check: CheckRun) -> list[Line]:
    texts, tests = [], check.tests
    if tests and tests.rewritten:
        texts.append(
            tr("⚠ These pass only with changed expectations: {rewritten}", rewritten=_names(tests.rewritten))
        )
    if check.needs_new_tests and not check.doubt:
        texts.append(tr("⚠ The check passes only with changed expectations."))
    if tests and tests.pass_either_way:
        names = _names(tests.pass_either_way)
        texts.append(tr("New tests that pass either way, and prove nothing: {names}", names=names))
    if tests and tests.new_skipped:
        texts.append(
            tr("⚠ New tests that are skipped, and prove nothing: {names}", names=_names(tests.new_skipped))
        )
    if check.fails_without_change is False:
        texts.append(tr("The changed tests pass either way, and prove nothing."))
    if check.is_new:
        texts.append(tr("⚠ The check itself is new in this change."))
    if check.gap:
        texts.append(tr(GAPS[check.gap]))
    return [Line(text, "warning") for text in texts]


def _names(names: Sequence[str]) -> str:
    return listed([_short(name) for name in names], LISTED_NAMES)


def _short(name: str) -> str:
    """A test's name without its file."""
    return " ".join(re.sub(r"^\S+\.\w+(::| > )", "", name).split())[:100]
