"""The harness's own account of a turn, and of a whole branch."""

import re
from collections.abc import Sequence

from handrail.core.events import CheckRun, TurnResult
from handrail.core.language import tr, tr_later
from handrail.core.reports import FileChange
from handrail.text.attempts import account
from handrail.text.checks import check_lines, verdict
from handrail.text.lines import Line, capped, joined
from handrail.text.undo import remainder_lines
from handrail.text.wording import fenced, job_line, spent

LISTED_FILES = 20
LISTED_IN_MARKDOWN = 100
KINDS = {"added": tr_later("added"), "changed": tr_later("changed"), "deleted": tr_later("deleted")}
NO_SUCH_TURN = tr_later("There is no turn {number}: this conversation has {count}, and the first is 1.")
NOTHING_CHANGED = tr_later("No file changed.")


def receipt(result: TurnResult, undo: str = "") -> list[Line]:
    """What the turn did. `undo` is how this shell takes it back."""
    changes = tests_first(result.changes)
    lines = [Line(change_line(each), "warning" if each.is_test else "dim") for each in changes[:LISTED_FILES]]
    if len(changes) > LISTED_FILES:
        lines.append(Line(tr("and {count} more files", count=len(changes) - LISTED_FILES), "dim"))
    lines += caveats(result)
    lines += [line for check in result.checks for line in check_lines(check)]
    if changes and not result.checks:
        lines.append(Line(_unchecked(result), "warning"))
    lines += [Line(tr(job_line(job)), "dim") for job in result.jobs]
    lines += account(result, undo)
    if result.steps:
        text = spent(result.usage, result.cost_usd)
        if changes and undo:
            text = tr("; ").join([text, _undo_offer(result, undo)])
        lines.append(Line(text, "dim"))
    return lines


def tests_first(changes: Sequence[FileChange]) -> list[FileChange]:
    return sorted(changes, key=lambda change: not change.is_test)


def caveats(result: TurnResult) -> list[Line]:
    """What undo cannot take back, or that the turn tried to write and changed nothing."""
    texts = remainder_lines(result.remainders)
    if result.changed_nothing and not (result.changes or texts):
        texts = [tr(NOTHING_CHANGED)]
    return [Line(text, "warning") for text in texts]


def _undo_offer(result: TurnResult, undo: str) -> str:
    """Promise that the command `undo` takes the turn back, only if it takes back all of it."""
    if result.remainders:
        return tr("{undo} reverts only the rest", undo=undo)
    return tr("{undo} takes it back", undo=undo)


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
    names = [_code(change_line(change)) for change in tests_first(changes)]
    files = [f"- {name}" for name in capped(names, LISTED_IN_MARKDOWN)]
    proof = [joined(line for check in checks for line in check_lines(check)), tr(verdict(checks))]
    parts = [
        tr("## Changes since {since}", since=_code(since)) if since else tr("## Changes"),
        "\n".join(files) or tr(NOTHING_CHANGED),
        tr("## Proof"),
        fenced("\n".join(proof), "text") if checks else tr("Not checked: no check has run."),
    ]
    return "\n\n".join(parts)


def _code(text: str) -> str:
    text = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"
