"""Events in words, so that every shell says the same."""

import re

from handrail.core.approval import Answer
from handrail.core.events import (
    CheckRun,
    Compacted,
    Decision,
    Event,
    Loaded,
    Notice,
    OwnCommand,
    Planned,
    Queued,
    Retrying,
    Rewound,
    TakenBack,
    TurnResult,
    Undone,
    Withdrawn,
)
from handrail.core.language import tr, tr_both, tr_later, tr_lines
from handrail.core.messages import Usage
from handrail.core.reports import JobInfo
from handrail.text.checks import check_line
from handrail.text.lines import Line, advised
from handrail.text.undo import undo_lines

STATUSES = {
    "done": tr_later("done"),
    "failed": tr_later("failed"),
    "limit": tr_later("limit"),
    "checks_failed": tr_later("checks_failed"),
    "unproven": tr_later("unproven"),
    "interrupted": tr_later("interrupted"),
    "over_budget": tr_later("over_budget"),
    "not_started": tr_later("not_started"),
}
"""How a turn or a batch's task ended."""
MARKS = {"todo": "☐", "doing": "◐", "done": "☑"}


def remarks(event: Event) -> list[Line]:
    """What the harness has to say about an event that is neither a message nor a call."""
    match event:
        case Notice(text, level, advice):
            return [advised(text, "dim" if level == "info" else "warning", advice)]
        case Loaded("rules", name):
            return [Line(tr("Following the rules in {name}", name=name), "dim")]
        case Retrying(reason, attempt, delay):
            text = tr(
                "Retry {attempt} in {delay:.1f} s: {reason}", attempt=attempt, delay=delay, reason=reason
            )
            return [Line(text, "warning")]
        case Compacted(_, before, after):
            text = tr(
                "Compacted the conversation from about {before:,} to {after:,} tokens.",
                before=before,
                after=after,
            )
            return [Line(text, "dim")]
        case Planned(items):
            return [Line(f"{MARKS[item.status]} {item.text}") for item in items]
        case Decision(allowed=False) if event.by != "user":
            return [Line(denial(event), "warning", _refusal(event))]
        case CheckRun(passed=False):
            tail = tr_lines(event.output).splitlines()[-8:]
            return [check_line(event), *(Line(line, "dim") for line in tail)]
    return _user_action(event)


def _user_action(event: Event) -> list[Line]:
    match event:
        case Queued(message):
            text = tr(
                "Your message will reach the model at its next step: {text}", text=one_line(message.text)
            )
            return [Line(text, "dim")]
        case Withdrawn(messages):
            return [
                Line(tr("Not sent, since the turn stopped: {text}", text=each.text), "warning")
                for each in messages
            ]
        case OwnCommand(_, output, code, job):
            end = (
                tr("It goes on as job {job}.", job=job) if code is None else tr("exit code {code}", code=code)
            )
            return [Line(output), Line(end, "dim")] if output else [Line(end, "dim")]
        case Undone():
            return [Line(text) for text in undo_lines(event)]
        case TakenBack(_, _, changes):
            return [Line(tr("Took back changes in {path}.", path=change.path)) for change in changes]
        case Rewound(_, text):
            return [Line(tr("Rewound to before: {text}", text=one_line(text)))]
    return []


def one_line(text: str, width: int = 80) -> str:
    words = " ".join(text[: 4 * width].split())
    return words if len(words) <= width else words[: width - 1] + "…"


def answer_line(answer: Answer) -> Line:
    if answer.allowed and answer.everywhere:
        return Line(tr("→ always, in all projects"), "dim")
    if answer.allowed:
        return Line(tr("→ always") if answer.always else tr("→ yes"), "dim")
    return Line(tr("→ no {advice}", advice=answer.advice), "dim")


def _refusal(decision: Decision) -> str:
    return tr("Denied {action}: {reason}.", action=decision.action, reason=tr(decision.reason))


def denial(decision: Decision) -> str:
    text = _refusal(decision)
    return (
        tr("{denial} To allow it: {remedy}", denial=text, remedy=decision.remedy) if decision.remedy else text
    )


def spent(usage: Usage, cost_usd: float | None) -> str:
    if not usage.input_tokens:
        return tr("0 tokens in, {out:,} out, {cost}", out=usage.output_tokens, cost=money(cost_usd))
    return tr(
        "{sent:,} tokens in ({cached:.0%} cached), {out:,} out, {cost}",
        sent=usage.input_tokens,
        cached=usage.cached_tokens / usage.input_tokens,
        out=usage.output_tokens,
        cost=money(cost_usd),
    )


def money(cost_usd: float | None) -> str:
    if cost_usd is None:
        return tr("cost unknown")
    return f"${cost_usd:.4f}" if cost_usd < 1 else f"${cost_usd:.2f}"


def ending(result: TurnResult) -> list[Line]:
    """Why the turn is not done, if it is not."""
    if result.status == "interrupted":
        return [Line(tr("Interrupted."), "bad")]
    return [advised(result.error, "bad", result.advice)] if result.error else []


def fenced(text: str, language: str = "") -> str:
    """`text` in Markdown that nothing inside it can break out of."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def job_line(job: JobInfo) -> str:
    command = " ".join(job.command.split())[:120]
    if job.exit_code is not None:
        return tr_both(
            "Job {id} ({command}) ended with exit code {code}.",
            id=job.id,
            command=command,
            code=job.exit_code,
        )
    if job.urls:
        return tr_both(
            "Job {id} ({command}) is running at {urls}", id=job.id, command=command, urls=", ".join(job.urls)
        )
    return tr_both("Job {id} ({command}) is running.", id=job.id, command=command)
