"""Starting, resuming, forking, compacting and leaving a conversation."""

import time

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.switching import switch
from handrail.conversation.updates import Leave, Menu, Option
from handrail.core.errors import HandrailError
from handrail.core.language import tr, tr_later
from handrail.core.messages import UserMessage
from handrail.project.journals import Journals


async def clear(conversation: Conversation, _: str) -> None:
    new = await switch(conversation, None, keep_picks=True)
    new.show(tr("A new conversation."))


async def resume(conversation: Conversation, id: str) -> None:
    journals = Journals(conversation.settings.project_dir)
    if id:
        if (path := journals.find(id)).stem == conversation.id:
            raise HandrailError(tr("That is this conversation."))
        await switch(conversation, path, keep_picks=False)
    elif others := [each for each in journals.list() if each.id != conversation.id]:
        options = tuple(Option(each.title, f"/resume {each.id}", about=_when(each.time)) for each in others)
        conversation.publish(Menu(tr("Go on with which conversation?"), options, searchable=True))
    else:
        conversation.show(tr("There is no other conversation in this folder."))


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


async def fork(conversation: Conversation, task: str) -> None:
    """Go on in a copy: with a task, or with `--before TURN` from before that turn, whose files stay as they are."""
    origin = conversation.runtime.journal.path
    if not origin.exists():
        raise HandrailError(tr("There is nothing to fork yet."))
    copy = Journals(conversation.settings.project_dir).fork(origin)
    forked = await switch(conversation, copy, keep_picks=True)
    forked.show(tr("Forked {origin} into {copy}.", origin=origin.stem, copy=copy.stem))
    if task.startswith("--before "):
        forked.submit(f"/rewind {task.removeprefix('--before ')} --chat")
    elif task:
        forked.send(UserMessage(task), mentions=True, first=True)


async def compact(conversation: Conversation, focus: str) -> None:
    if conversation.runtime.agent.messages:
        await conversation.follow(conversation.runtime.agent.compact(focus))
    else:
        conversation.show(tr("There is nothing to compact."))


async def leave(conversation: Conversation, _: str) -> None:
    conversation.publish(Leave())


COMMANDS = [
    Command("clear", tr_later("start a new conversation"), clear, aliases=("reset",)),
    Command("resume", tr_later("go on with another conversation"), resume, "[ID]"),
    Command("fork", tr_later("go on in a copy of this conversation"), fork, "[TASK]"),
    Command("compact", tr_later("summarise the conversation to free the window"), compact, "[FOCUS]"),
    Command("exit", tr_later("leave"), leave, aliases=("quit",)),
]
