"""Several attempts at one task, in words."""

from collections.abc import Sequence

from msgspec.structs import replace

from handrail.core.advice import Advice
from handrail.core.events import AttemptInfo, AttemptState, Choice, ChosenBy, TurnResult
from handrail.core.language import join_both, tr, tr_both, tr_later, tr_n
from handrail.text.lines import Line, Tone
from handrail.text.wording import money, one_line

STATES: dict[AttemptState, tuple[str, Tone]] = {
    "waiting": (tr_later("waiting"), "dim"),
    "running": (tr_later("working"), "plain"),
    "skipped": (tr_later("not started"), "dim"),
    "passed": (tr_later("passed"), "good"),
    "old_failures": (tr_later("broke no test"), "plain"),
    "finished": (tr_later("finished, not checked"), "plain"),
    "unchanged": (tr_later("changed nothing"), "warning"),
    "checks_failed": (tr_later("failed its checks"), "warning"),
    "unproven": (tr_later("unproven"), "warning"),
    "limit": (tr_later("stopped at a limit"), "warning"),
    "failed": (tr_later("failed"), "warning"),
    "interrupted": (tr_later("interrupted"), "dim"),
}
CHOICES: dict[ChosenBy, str] = {
    "only": tr_later("Attempt {number} was chosen: no other was left."),
    "first": tr_later("Attempt {number} was chosen: it was the first to be proven."),
    "tests": tr_later("Attempt {number} was chosen: it passes the most tests."),
    "same": tr_later("Attempt {number} was chosen: those that were left are all the same."),
    "judge": tr_later("Attempt {number} was chosen by the model."),
    "size": tr_later("Attempt {number} was chosen: the model gave no verdict, and no other is smaller."),
    "user": tr_later("Attempt {number} was chosen by you."),
}


def state_words(attempt: AttemptInfo) -> str:
    return tr(STATES[attempt.state][0])


def cross_tests(attempt: AttemptInfo) -> list[str]:
    """How it did in the other attempts' new tests, if those were run."""
    passed, total = attempt.cross_passed, attempt.cross_total
    return [tr("{passed}/{total} of the others' tests", passed=passed, total=total)] if total else []


def attempt_line(attempt: AttemptInfo, choice: Choice | None = None) -> Line:
    """An attempt's result, size and cost; or, while it runs, what it is doing."""
    parts = [state_words(attempt), *cross_tests(attempt)]
    if changes := attempt.changes:
        added, removed = sum(each.added for each in changes), sum(each.removed for each in changes)
        parts.append(f"{tr_n('{n} file', '{n} files', len(changes))} +{added} -{removed}")
    if attempt.steps:
        parts += [tr_n("{n} step", "{n} steps", attempt.steps), money(attempt.cost_usd)]
    if attempt.state in ("failed", "limit") and attempt.error:
        parts.append(one_line(tr(attempt.error)))
    if attempt.activity:
        parts.append(one_line(attempt.activity))
    text = tr(
        "Attempt {number} ({model}): {facts}",
        number=attempt.number,
        model=attempt.model,
        facts=" · ".join(parts),
    )
    mark = "★ " if choice and choice.winner == attempt.number else ""
    return Line(mark + text, STATES[attempt.state][1])


def progress_line(attempt: AttemptInfo) -> str:
    """What has just happened, for output that only scrolls. Empty if that is not worth a line."""
    if attempt.state == "waiting" or (attempt.state == "running" and attempt.steps and not attempt.activity):
        return ""
    return f"[{attempt.number}] {attempt.activity or state_words(attempt)}"


def choice_lines(result: TurnResult) -> list[Line]:
    """Which attempt was applied, and on what grounds."""
    if not (choice := result.choice):
        return []
    lines = [Line(tr(CHOICES[choice.by], number=choice.winner))]
    if choice.reason:
        lines.append(Line(tr("Its reason: {reason}", reason=one_line(choice.reason, 300)), "dim"))
    if not result.checks and choice.by == "judge":
        lines.append(Line(tr("No check ran, so this choice is only a model's opinion."), "warning"))
    elif not result.checks and choice.by != "user":
        text = tr("No check ran, so it is only a model's opinion that this attempt is right.")
        lines.append(Line(text, "warning"))
    return lines


def account(result: TurnResult, undo: str = "/undo") -> list[Line]:
    """The receipt's part on attempts. `undo` shows how the shell takes commands, if it does."""
    lines = [*(attempt_line(each, result.choice) for each in result.attempts), *choice_lines(result)]
    if undo and any(each.changes or each.answer for each in result.attempts):
        show, apply = (f"/attempts {verb} N" for verb in ("show", "apply"))
        if not undo.startswith("/"):
            show, apply = (undo.replace("undo", f"-c '{command}'", 1) for command in (show, apply))
        lines.append(Line(tr("{show} shows one, and {apply} applies it.", show=show, apply=apply), "dim"))
    return lines


def from_attempt(number: int, text: str) -> str:
    return tr("Attempt {number}: {text}", number=number, text=text)


def none_passed(attempts: Sequence[AttemptInfo]) -> Advice:
    """With the error that stopped them, if that was the same for all."""
    errors = {each.advice or Advice(each.error or "") for each in attempts if each.state != "skipped"}
    error = errors.pop() if len(errors) == 1 else Advice("")
    text = tr_both("No attempt passed, so nothing was applied.")
    checks = [check for each in attempts for check in each.checks]
    # That error names a flag, and each check's own line has the cause.
    if any(check.blocked for check in checks):
        remedies = dict.fromkeys(remedy for check in checks for remedy in check.remedies)
        return Advice(text, str(error), tuple(remedies))
    return replace(error, cause=join_both(" ", filter(None, [text, error.cause])))


def conflict(number: int, paths: Sequence[str]) -> str:
    return tr(
        "Attempt {number} was not applied: these files have changed since it began: {paths}.",
        number=number,
        paths=", ".join(paths),
    )


def not_carried(paths: Sequence[str]) -> str:
    return tr(
        "What the attempt changed in {paths} stayed in its copy. Install or build here again if you need that.",
        paths=", ".join(paths),
    )


def jobs_stopped(commands: Sequence[str]) -> str:
    return tr(
        "The attempt's jobs ended with its copy, so they are not running here: {commands}",
        commands=one_line(", ".join(commands), 300),
    )


def commits_kept(branch: str) -> str:
    return tr(
        "The attempt's changes are not committed here. Its commits are on the branch {branch}.", branch=branch
    )
