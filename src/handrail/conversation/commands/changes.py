"""/diff and /receipt; and /undo and /redo, which reach only this conversation's turns."""

import asyncio
import functools
import re

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.proof import Branch, diffs_of, prove_branch
from handrail.conversation.rewind import checkpoints_of, with_turn_id
from handrail.conversation.updates import Shown
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import Direction, Undone
from handrail.core.language import tr, tr_later
from handrail.core.turn import Turn
from handrail.text.checks import check_lines
from handrail.text.lines import Line
from handrail.text.receipt import NOTHING_CHANGED
from handrail.workspace.checkpoints.history import Checkpoints, PastTurn


async def diff(conversation: Conversation, what: str) -> None:
    files, missing = await asyncio.to_thread(diffs_of, conversation.settings, what, conversation.id)
    if files or missing:
        conversation.show(*missing, diffs=files.values())
    else:
        conversation.show(
            tr(NOTHING_CHANGED) if what else tr("No turn of this conversation has changes to show.")
        )


async def receipt(conversation: Conversation, argument: str) -> None:
    if not (given := re.fullmatch(r"(?:(?:--since[ =]\s*)?([^\s-]\S*))?", argument)):
        raise SettingsError(tr("/receipt takes only --since REF."))
    if branch := await _prove(conversation, given[1] or "", afresh=False):
        conversation.show(branch.markdown)


async def recheck(conversation: Conversation, _: str) -> None:
    if branch := await _prove(conversation, "", afresh=True):
        lines = [line for check in branch.checks for line in check_lines(check)]
        conversation.publish(
            Shown(tuple(lines or [Line(tr("This project has no check."))]), checks=tuple(branch.checks))
        )


async def _prove(conversation: Conversation, since: str, afresh: bool) -> Branch | None:
    """None if the user interrupts it."""
    turn, workspace = Turn(emit=conversation.publish, ask=conversation.ask), conversation.runtime.workspace
    return await conversation.until_interrupted(
        prove_branch(conversation.settings, since, turn, workspace, afresh=afresh)
    )


async def move(direction: Direction, conversation: Conversation, argument: str) -> None:
    if argument not in ("", "--force"):
        raise SettingsError(
            tr("/{direction} takes only --force, and works on one whole turn.", direction=direction)
        )
    await undo_own_turn(conversation, direction, force=bool(argument))


async def undo_own_turn(
    conversation: Conversation, direction: Direction, force: bool, turn: str = ""
) -> Undone:
    """Undo or redo the conversation's last turn, never another's, and record that.

    With the id of a `turn`, it is that turn or none, and `force` only completes what its last move left alone.
    """
    checkpoints = Checkpoints(conversation.settings)
    held = await asyncio.to_thread(checkpoints_of, conversation.stored().all_turns, checkpoints)
    if turn:
        if not ((past := held.get(turn)) and _can_move(past, direction, force)):
            raise HandrailError(tr("That has been done already, or is no longer possible."))
        held = {turn: past}
    work = checkpoints.undo if direction == "undo" else checkpoints.redo
    event = with_turn_id(await asyncio.to_thread(work, {past.turn for past in held.values()}, force), held)
    conversation.record(event)
    return event


def _can_move(past: PastTurn, direction: Direction, force: bool) -> bool:
    has_moved = past.undone == (direction == "undo")
    return has_moved and past.is_partial if force else not has_moved


COMMANDS = [
    Command(
        "diff", tr_later("show what the last turn changed, or another, or all"), diff, "[TURN | all | REF]"
    ),
    Command(
        "receipt", tr_later("write the branch's changes and proof as Markdown"), receipt, "[--since REF]"
    ),
    Command("recheck", tr_later("run the checks on the branch's changes, without the model"), recheck),
    Command(
        "undo", tr_later("take back the last turn's changes"), functools.partial(move, "undo"), "[--force]"
    ),
    Command("redo", tr_later("make them again"), functools.partial(move, "redo"), "[--force]"),
]
