"""The harness's own account of a turn, and of a whole branch."""

import re
from collections.abc import Sequence

from handrail.core.events import CheckRun, FileChange, TurnResult
from handrail.core.language import tr, tr_later
from handrail.text.attempts import account
from handrail.text.checks import check_lines, verdict
from handrail.text.lines import Line, joined
from handrail.text.undo import remainder_lines, undo_offer
from handrail.text.wording import fenced, job_line, spent

LISTED_FILES = 20
LISTED_IN_MARKDOWN = 100
KINDS = {"added": tr_later("added"), "changed": tr_later("changed"), "deleted": tr_later("deleted")}
NO_SUCH_TURN = tr_later("There is no turn {number}: this conversation has {count}, and the first is 1.")
NOTHING_CHANGED = tr_later("No file changed.")
NO_CHECK = tr_later("Not checked: no check has run.")


def receipt(result: TurnResult, undo: str = "") -> list[Line]:
    """What the turn did. `undo` is how this shell takes it back."""
    changes = sorted(result.changes, key=lambda change: not change.is_test)
    lines = [Line(change_line(each), "warning" if each.is_test else "dim") for each in changes[:LISTED_FILES]]
    if len(changes) > LISTED_FILES:
        lines.append(Line(tr("and {count} more files", count=len(changes) - LISTED_FILES), "dim"))
    lines += [Line(text, "warning") for text in remainder_lines(result.remainders)]
    if result.changed_nothing and not (changes or lines):
        lines.append(Line(tr(NOTHING_CHANGED), "warning"))
    lines += [line for check in result.checks for line in check_lines(check)]
    if changes and not result.checks:
        lines.append(Line(_unchecked(result), "warning"))
    lines += [Line(tr(job_line(job)), "dim") for job in result.jobs]
    lines += account(result, undo)
    if result.steps:
        text = spent(result.usage, result.cost_usd)
        lines.append(
            Line(tr("; ").join([text, undo_offer(result, undo)]) if changes and undo else text, "dim")
        )
    return lines


def change_line(change: FileChange) -> str:
    kind = tr(KINDS[change.kind])
    line = f"{kind} {change.path} +{change.added} -{change.removed}"
    return f"{line}  {tr('⚠ test {kind}', kind=kind)}" if change.is_test else line


def _unchecked(result: TurnResult) -> str:
    if result.status != "done":
        return tr("not checked (the turn stopped first)")
    if result.suggested_check:
        return tr(
            "not checked (--check auto would run `{suggested_check}`)", suggested_check=result.suggested_check
        )
    return tr("not checked (see --check)")


def markdown(changes: Sequence[FileChange], checks: Sequence[CheckRun], since: str = "") -> str:
    """The changes and their proof, for a pull request. Every name is set as code, so none becomes markup."""
    changes = sorted(changes, key=lambda change: not change.is_test)
    files = [f"- {_code(change_line(change))}" for change in changes[:LISTED_IN_MARKDOWN]]
    if len(changes) > LISTED_IN_MARKDOWN:
        files.append(tr("- and {count} more files", count=len(changes) - LISTED_IN_MARKDOWN))
    proof = [joined(line for check in checks for line in check_lines(check)), tr(verdict(checks))]
    parts = [
        tr("## Changes since {since}", since=_code(since)) if since else tr("## Changes"),
        "\n".join(files) or tr(NOTHING_CHANGED),
        tr("## Proof"),
        fenced("\n".join(proof), "text") if checks else tr(NO_CHECK),
    ]
    return "\n\n".join(parts)


def _code(text: str) -> str:
    text = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"
