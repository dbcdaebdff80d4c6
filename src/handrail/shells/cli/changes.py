"""The commands that show and take back changes."""

import asyncio
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from handrail.conversation.resuming import LATEST
from handrail.core.events import Event, Undone
from handrail.core.language import tr
from handrail.settings.load import Load
from handrail.settings.table import Settings
from handrail.shells.cli.commands import handrail
from handrail.shells.cli.options import with_settings
from handrail.text import wording
from handrail.text.lines import joined
from handrail.text.printing import answer, print_progress, say

if TYPE_CHECKING:
    from handrail.conversation.checkpoints import Report

FORCE = click.option("--force", is_flag=True, help="Also overwrite files that have changed since.")


@with_settings(handrail)
@FORCE
def undo(load: Load, force: bool) -> int:
    """Take back what the last turn changed."""
    from handrail.conversation.records import undo_last

    return _report([undo_last(_in_worktree(load), "undo", force)])


@with_settings(handrail)
@FORCE
def redo(load: Load, force: bool) -> int:
    """Make the changes that undo took back."""
    from handrail.conversation.records import undo_last

    return _report([undo_last(_in_worktree(load), "redo", force)])


@with_settings(handrail)
@click.argument("turns", type=click.IntRange(1), default=1, metavar="[N]")
@click.option("--chat", is_flag=True, help="Take back only the words.")
@click.option("--files", is_flag=True, help="Take back only the files.")
@click.option("--resume", "id", metavar="ID", help="The conversation, if not this folder's last.")
@FORCE
def rewind(load: Load, turns: int, chat: bool, files: bool, id: str | None, force: bool) -> int:
    """Take back the last conversation's last N turns."""
    from handrail.conversation.rewind import Rewind, rewind_stored

    settings, wanted = _in_worktree(load), Rewind.from_flags(turns, chat, files, force)
    return _report(asyncio.run(rewind_stored(settings, id or LATEST, wanted)))


@with_settings(handrail)
@click.argument("what", required=False, default="", metavar="[TURN | all | REF]")
def diff(load: Load, what: str) -> None:
    """Show what the last turn changed, or one or all of the last conversation's turns, or all since a git ref."""
    from handrail.conversation.proof import folder_diffs
    from handrail.text.commands import NO_CHANGES

    files, missing = folder_diffs(_in_worktree(load), what)
    for line in missing:
        say(line)
    if files:
        _show_diffs(list(files.values()))
    elif not missing:
        say(tr(NO_CHANGES))


@with_settings(handrail)
@click.option(
    "--since", default="", metavar="REF", help="The branch to compare with, if not the default one."
)
def receipt(load: Load, since: str) -> None:
    """Write the branch's changes and their proof, as Markdown for a pull request."""
    from handrail.conversation.proof import prove_branch
    from handrail.core.turn import Turn

    answer(asyncio.run(prove_branch(_in_worktree(load), since, Turn(emit=print_progress))).markdown)


@with_settings(handrail)
@click.argument("words", nargs=-1, metavar="list | show ID | restore ID [PATH...]")
def checkpoints(load: Load, words: tuple[str, ...]) -> int:
    """List checkpoints, or have files back from one."""
    from handrail.conversation.checkpoints import manage_checkpoints

    return _show(manage_checkpoints(_in_worktree(load), words))


@with_settings(handrail)
@click.argument("words", nargs=-1, metavar="list | diff NAME | apply NAME | remove NAME")
@click.option("--force", is_flag=True, help="Remove it even if it has work that was not applied.")
def worktree(load: Load, words: tuple[str, ...], force: bool) -> int:
    """List the copies that --worktree made, or show, apply or remove one."""
    from handrail.conversation.worktrees import manage_worktrees, unapplied_work

    settings = load()
    is_removal = len(words) == 2 and words[0] == "remove"
    if is_removal and not force and (loss := unapplied_work(settings, words[1])):
        say(loss)
        if not (os.isatty(0) and click.confirm(tr("Remove it all the same?"), default=False, err=True)):
            say(tr("The worktree {name} was kept. --force removes it.", name=words[1]))
            return 1
    return _show(manage_worktrees(settings, words))


def _in_worktree(load: Load) -> Settings:
    """The settings of the worktree that --worktree names, which must exist. With none, the workspace's."""
    from handrail.conversation.worktrees import enter_worktree

    return enter_worktree(load(), may_make=False)


def _show(report: "Report") -> int:
    if report.lines:
        answer("\n".join(report.lines))
    if report.diffs:
        _show_diffs(report.diffs)
    return int(not report.ok)


def _show_diffs(diffs: Sequence[str]) -> None:
    """Print the diffs, or page them on a terminal whose screen they would not fit."""
    if os.isatty(0) and os.isatty(1):
        from handrail.shells.tty.programs import page
        from handrail.shells.tty.styles import is_long

        if is_long(diffs):
            page(diffs)
            return
    answer("".join(diffs).removesuffix("\n"))


def _report(events: Sequence[Event]) -> int:
    """Say what was taken back. It is a failure if a file had to be left alone."""
    for event in events:
        answer(joined(wording.remarks(event)))
    return int(any(isinstance(event, Undone) and event.left for event in events))
