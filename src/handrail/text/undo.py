"""Undo, redo and checkpoints in words."""

import shlex
import time
from collections.abc import Sequence

from handrail.core.events import Undone
from handrail.core.language import tr, tr_later, tr_n
from handrail.core.reports import CheckpointInfo, Remainder, Restored
from handrail.text.lines import capped, listed

LISTED_PATHS = 50
NAMES_IN_A_LINE = 8
REMAINDERS = {
    "unrecorded": tr_later("no checkpoint was taken, so what the turn changed stays"),
    "uncovered": tr_later("not covered, so it stays as the turn left it: {}"),
    "shared": tr_later("you changed it during the turn too, so the turn's part may stay: {}"),
    "job": tr_later(
        "changed between steps, by you or a job, so it stays (`checkpoints restore` has it as it was): {}"
    ),
    "ref": tr_later("commits stay, since undo moves no branch: {}"),
    "staged": tr_later("what was staged stays, in {}"),
    "disposable": tr_later("not kept, since a tool can make it again: {}"),
}


def undo_lines(event: Undone) -> list[str]:
    """`undo_report`, with the commands that complete or reverse it."""
    lines = undo_report(event)
    if event.left:
        why = tr("What was left alone has changed since.")
        if event.lost:
            why = tr(
                "What was left alone has changed since, or may be the only copy of {names}.",
                names=", ".join(event.lost[:5]),
            )
        lines.append(
            tr(
                "{why} `{command} --force` overrides that, but empties no folder.",
                why=why,
                command=event.direction,
            )
        )
    return lines + _way_back(event.replaced, event.worktree)


def undo_report(event: Undone) -> list[str]:
    """What an undo or a redo did, and what it could not do."""
    lines = []
    if event.git_moved:
        then, now = event.git_moved
        lines.append(
            tr(
                "Git has moved since that turn began, from {then} to {now}. Only files are put back, not commits.",
                then=then or tr("no commit"),
                now=now or tr("no commit"),
            )
        )
    if event.remainders and not (event.restored or event.removed):
        lines.append(tr("Could not undo: {title}", title=event.title))
    elif event.direction == "undo":
        lines.append(tr("Undid: {title}", title=event.title))
    else:
        lines.append(tr("Redid: {title}", title=event.title))
    lines += _listed(tr("restored"), event.restored)
    lines += _listed(tr("removed"), event.removed)
    lines += _listed(tr("left alone"), event.left)
    return lines + [f"  {line}" for line in remainder_lines(event.remainders)]


def remainder_lines(remainders: Sequence[Remainder]) -> list[str]:
    """What undo does not take back, a line for each reason."""
    lines = []
    for kind, text in REMAINDERS.items():
        names = [tr(each.name) if kind == "ref" else each.name for each in remainders if each.kind == kind]
        if names:
            lines.append(tr(text).format(listed(names, NAMES_IN_A_LINE)))
    return lines


def restore_lines(event: Restored) -> list[str]:
    if not (event.restored or event.left):
        return [tr("The files are already as checkpoint {checkpoint} has them.", checkpoint=event.checkpoint)]
    lines = [
        tr("From checkpoint {checkpoint}:", checkpoint=event.checkpoint),
        *_listed(tr("restored"), event.restored),
    ]
    lines += _listed(tr("left alone"), event.left)
    if event.left:
        lines.append(tr("Something is in the way of what was left alone. Move it, and try again."))
    return lines + _way_back(event.replaced, event.worktree)


def checkpoint_line(info: CheckpointInfo) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.time))
    count = tr_n("{n} change", "{n} changes", len(info.changes))
    state = tr("{count}, undone", count=count) if info.undone else count
    if info.kind == "turn":
        what = tr("before: {title} ({state})", title=info.title[:60], state=state)
    else:
        what = tr(
            "before {command} of: {title} ({state})", command=info.kind, title=info.title[:60], state=state
        )
    return f"{info.id}  {when}  {what}"


def in_worktree(words: str, worktree: str) -> str:
    """The end of a `handrail` command line, with the flag that leads it to the worktree if there is one."""
    return f"{words} -w {shlex.quote(worktree)}" if worktree else words


def _way_back(checkpoint: str, worktree: str) -> list[str]:
    if not checkpoint:
        return []
    return [
        tr(
            "`handrail checkpoints restore {checkpoint}` brings back what this replaced.",
            checkpoint=in_worktree(checkpoint, worktree),
        )
    ]


def _listed(label: str, paths: tuple[str, ...]) -> list[str]:
    return [f"  {label} {path}" for path in capped(paths, LISTED_PATHS)]
