"""Events in words, so that every shell says the same."""

import re

from handrail.core.events import (
    CheckRun,
    Compacted,
    Decision,
    Event,
    FileChange,
    JobInfo,
    Loaded,
    Notice,
    Planned,
    Retrying,
    TurnResult,
)
from handrail.core.messages import Usage

MARKS = {"todo": "☐", "doing": "◐", "done": "☑"}
LISTED_FILES = 20


def remark(event: Event) -> str | None:
    """What the harness has to say about an event that is neither a message nor a call."""
    match event:
        case Notice(text):
            return text
        case Loaded("rules", name):
            return f"Following the rules in {name}"
        case Retrying(reason, attempt, delay):
            return f"Retry {attempt} in {delay:.1f} s: {reason}"
        case Compacted(_, before, after):
            return f"Compacted the conversation from about {before:,} to {after:,} tokens."
        case Planned(items):
            return "\n".join(f"{MARKS[item.status]} {item.text}" for item in items)
        case Decision(allowed=False) if event.by != "user":
            return denial(event)
        case CheckRun():
            return "\n".join([check_line(event), *([] if event.passed else event.output.splitlines()[-8:])])
    return None


def denial(decision: Decision) -> str:
    remedy = f" To allow it: {decision.remedy}" if decision.remedy else ""
    return f"Denied {decision.action}: {decision.reason}.{remedy}"


def check_line(check: CheckRun) -> str:
    if check.blocked:
        return f"✗ {check.command}: blocked by the sandbox; {check.blocked} would allow it"
    return f"✓ {check.command}: passed" if check.passed else f"✗ {check.command}: failed"


def change_line(change: FileChange) -> str:
    flag = f"  ⚠ test {change.kind}" if change.is_test else ""
    return f"{change.kind} {change.path} +{change.added} -{change.removed}{flag}"


def spent(usage: Usage, cost_usd: float | None) -> str:
    cached = f" ({usage.cached_tokens / usage.input_tokens:.0%} cached)" if usage.input_tokens else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out, {money(cost_usd)}"


def money(cost_usd: float | None) -> str:
    return "cost unknown" if cost_usd is None else f"${cost_usd:.4f}" if cost_usd < 1 else f"${cost_usd:.2f}"


def receipt(result: TurnResult, undo: str = "") -> list[str]:
    """What the turn did, by the harness's own account. `undo` is how this shell takes it back."""
    changes = sorted(result.changes, key=lambda change: not change.is_test)
    lines = [change_line(change) for change in changes[:LISTED_FILES]]
    lines += [f"and {len(changes) - LISTED_FILES} more files"] * (len(changes) > LISTED_FILES)
    lines += map(check_line, result.checks)
    if changes and not result.checks:
        hint = (
            f"--check auto would run `{result.suggested_check}`" if result.suggested_check else "see --check"
        )
        lines.append(f"not checked ({hint if result.status == 'done' else 'the turn stopped first'})")
    lines += map(job_line, result.jobs)
    if result.steps:
        lines.append(
            spent(result.usage, result.cost_usd) + f"; {undo} takes it back" * bool(changes and undo)
        )
    return lines


def ending(result: TurnResult) -> str | None:
    return "Interrupted." if result.status == "interrupted" else result.error


def fenced(text: str, language: str = "") -> str:
    """`text` in Markdown that nothing inside it can break out of."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def job_line(job: JobInfo) -> str:
    state = "is running" if job.exit_code is None else f"ended with exit code {job.exit_code}"
    command = " ".join(job.command.split())[:120]
    return f"Job {job.id} ({command}) {state}" + (f" at {', '.join(job.urls)}" if job.urls else ".")
