"""Undo and redo in words."""

from handrail.core.events import Undone

LISTED_PATHS = 50


def undo_lines(event: Undone) -> list[str]:
    """What an undo or a redo did, and what it could not do."""
    lines = []
    if event.git_moved:
        then, now = event.git_moved
        lines.append(
            f"Git has moved since that turn began, from {then or 'no commit'} to {now or 'no commit'}."
            " Only files are put back, not commits."
        )
    lines.append(f"{'Undid' if event.direction == 'undo' else 'Redid'}: {event.title}")
    lines += _listed("restored", event.restored)
    lines += _listed("removed", event.removed)
    lines += _listed("left alone", event.left)
    lines += _listed("not covered", event.uncovered)
    if event.left:
        why = "has changed since"
        if event.lost:
            why += f", or may be the only copy of {', '.join(event.lost[:5])}"
        lines.append(f"What was left alone {why}. `{event.direction} --force` overrides that.")
    return lines


def _listed(label: str, paths: tuple[str, ...]) -> list[str]:
    lines = [f"  {label} {path}" for path in paths[:LISTED_PATHS]]
    if len(paths) > LISTED_PATHS:
        lines.append(f"  {label} {len(paths) - LISTED_PATHS} more")
    return lines
