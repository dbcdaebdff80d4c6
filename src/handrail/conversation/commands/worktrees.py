"""/worktree, which moves the conversation to a copy of the workspace and brings the work back."""

import asyncio
from functools import partial

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.switching import move
from handrail.core.approval import Question
from handrail.core.language import tr, tr_later

USAGE = "NAME | leave | list | diff | apply | remove [NAME]"


async def worktree(conversation: Conversation, argument: str) -> None:
    from handrail.conversation.worktrees import make_worktree, manage_worktrees

    words, current = argument.split(), conversation.settings.worktree
    match words:
        case ["diff" | "apply" | "remove"] if current:
            words.append(current)
        case ["leave"]:
            await move(conversation, "")
            conversation.show(tr("Working in the workspace itself."))
            return
        case [name] if name not in ("list", "diff", "apply", "remove"):
            tell = partial(asyncio.get_running_loop().call_soon_threadsafe, conversation.show)
            await asyncio.to_thread(make_worktree, conversation.settings, name, tell)
            await move(conversation, name)
            return
    if len(words) == 2 and words[0] == "remove" and not await _make_way(conversation, words[1]):
        return
    report = await asyncio.to_thread(manage_worktrees, conversation.settings, words)
    conversation.show(*report.lines, diffs=report.diffs)


async def _make_way(conversation: Conversation, name: str) -> bool:
    """Ask before work is lost, and leave the worktree that is to go. Returns whether it may."""
    from handrail.conversation.worktrees import unapplied_work

    if loss := await asyncio.to_thread(unapplied_work, conversation.settings, name):
        question = Question(f"/worktree remove {name}", tr("this work would be lost"), loss)
        if not await conversation.confirm(question):
            conversation.show(loss, tr("The worktree {name} was kept.", name=name))
            return False
    if name == conversation.settings.worktree:
        await move(conversation, "")
    return True


COMMANDS = [
    Command("worktree", tr_later("work in a copy of the workspace, or bring its work back"), worktree, USAGE)
]
