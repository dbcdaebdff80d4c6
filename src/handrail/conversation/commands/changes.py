"""/diff, /undo and /redo, which reach only this conversation's turns."""

import asyncio
import functools

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.records import own_turns, turn_diffs
from handrail.conversation.rewind import checkpoints_of, with_turn_id
from handrail.conversation.updates import Shown
from handrail.core.errors import SettingsError
from handrail.core.events import Direction, Undone
from handrail.text import commands as says
from handrail.workspace.checkpoints.history import Checkpoints


async def diff(conversation: Conversation, _: str) -> None:
    turns = await asyncio.to_thread(own_turns, conversation.settings, conversation.id)
    done = [past for past in turns if not past.undone]
    if done and (files := await asyncio.to_thread(turn_diffs, conversation.settings, done[0].id)):
        conversation.publish(Shown(diffs=tuple(files.values())))
    else:
        conversation.show(says.NO_OWN_CHANGES)


async def move(direction: Direction, conversation: Conversation, argument: str) -> None:
    if argument not in ("", "--force"):
        raise SettingsError(f"/{direction} takes only --force, and works on one whole turn.")
    await undo_own_turn(conversation, direction, force=bool(argument))


async def undo_own_turn(conversation: Conversation, direction: Direction, force: bool) -> Undone:
    """Undo or redo the conversation's last turn, never another's, and record that."""
    checkpoints = Checkpoints(conversation.settings)
    held = await asyncio.to_thread(checkpoints_of, conversation.stored().all_turns, checkpoints)
    work = checkpoints.undo if direction == "undo" else checkpoints.redo
    event = with_turn_id(await asyncio.to_thread(work, {past.turn for past in held.values()}, force), held)
    conversation.record(event)
    return event


COMMANDS = [
    Command("diff", "show what the last turn changed", diff),
    Command("undo", "take back the last turn's changes", functools.partial(move, "undo"), "[--force]"),
    Command("redo", "make them again", functools.partial(move, "redo"), "[--force]"),
]
