"""What users read about worktrees."""

import time
from collections.abc import Sequence
from pathlib import Path

from handrail.core.advice import Advice
from handrail.core.language import tr, tr_n
from handrail.core.reports import FileChange
from handrail.core.text import encodable, printable
from handrail.text.lines import listed

LISTED_PATHS = 10


def working_in(name: str, path: Path) -> Advice:
    return Advice(
        tr("Working in the worktree {name}, at {path}.", name=name, path=encodable(str(path))),
        tr("`handrail worktree apply {name}` brings its changes back.", name=name),
    )


def copying(name: str, seconds: int) -> str:
    return tr(
        "Copying the workspace into the worktree {name}: {seconds} s so far.", name=name, seconds=seconds
    )


def not_in_place(is_confined: bool) -> str:
    """For where the sandbox cannot show the copy at the project's own path."""
    if is_confined:
        return tr(
            "This sandbox cannot put the copy in the project's place. A program that names the project by its "
            "absolute path, such as an editable install outside it, may not find its code."
        )
    return tr(
        "Without a sandbox, a program that names the project by its absolute path, such as an editable install "
        "outside it, may still use or change the original."
    )


def folder_gone(name: str) -> str:
    return tr(
        "The folder of the worktree {name} is gone. `handrail worktree remove {name}` frees its name.",
        name=name,
    )


def table(rows: Sequence[tuple[str, float, int, str, Path]]) -> list[str]:
    """A line for each name, with when it was made, its size, its state and its folder."""
    width = max((len(row[0]) for row in rows), default=0)
    lines = [
        f"{name:<{width}}  {_age(time.time() - made)}  {size / 10**6:,.1f} MB  {words}  {encodable(str(path))}"
        for name, made, size, words, path in rows
    ]
    return lines or [
        tr("There are no worktrees. /worktree NAME, or starting with --worktree NAME, makes one.")
    ]


def state(changes: int, has_commits: bool, was_applied: bool, is_in_use: bool) -> str:
    if changes:
        words = tr_n("{n} change not applied", "{n} changes not applied", changes)
    elif has_commits:
        words = tr("commits not applied")
    else:
        words = tr("applied") if was_applied else tr("unchanged")
    return tr("{state}, in use", state=words) if is_in_use else words


def nothing_new(name: str) -> str:
    return tr("The worktree {name} has no changes that the workspace lacks.", name=name)


def applied(name: str, changes: Sequence[FileChange], branch: str) -> list[str]:
    lines = [nothing_new(name)]
    if changes:
        summary = tr_n(
            "Applied {n} change from {name}. `handrail undo` takes it back.",
            "Applied {n} changes from {name}. `handrail undo` takes them back.",
            len(changes),
            name=name,
        )
        lines = [summary, *(f"  {printable(each.path)}  +{each.added} -{each.removed}" for each in changes)]
    if branch:
        lines.append(tr("Its commits are on the branch {branch}.", branch=branch))
    return lines


def commits_refused(damage: Sequence[str]) -> list[str]:
    if not damage:
        return []
    text = tr(
        "Its commits were not brought over, since they destroy files outside the workspace: {paths}",
        paths=_listed(damage),
    )
    return [text]


def left_behind(paths: Sequence[str]) -> list[str]:
    if not paths:
        return []
    return [
        tr(
            "Installed packages, new repositories and huge files stay in the copy, so install or move these "
            "yourself: {paths}",
            paths=_listed(paths),
        )
    ]


def loss(name: str, paths: Sequence[str], has_commits: bool) -> str:
    lines = []
    if paths:
        lines.append(
            tr(
                "The worktree {name} has changes that were not applied: {paths}",
                name=name,
                paths=_listed(paths),
            )
        )
    if has_commits:
        lines.append(tr("The worktree {name} has commits or stashes that the project lacks.", name=name))
    return "\n".join(lines)


def _listed(paths: Sequence[str]) -> str:
    return printable(listed(paths, LISTED_PATHS))


def _age(seconds: float) -> str:
    if seconds < 3600:
        return tr_n("{n} minute old", "{n} minutes old", int(max(seconds, 0) // 60))
    if seconds < 86400:
        return tr_n("{n} hour old", "{n} hours old", int(seconds // 3600))
    return tr_n("{n} day old", "{n} days old", int(seconds // 86400))
