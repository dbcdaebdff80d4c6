"""/checkpoints, which reaches all of the folder's checkpoints."""

import asyncio
import shlex

from handrail.conversation.checkpoints import USAGE, manage_checkpoints
from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later


async def checkpoints(conversation: Conversation, argument: str) -> None:
    try:
        words = shlex.split(argument)
    except ValueError:
        raise SettingsError(tr("/checkpoints: a quotation mark is not closed.")) from None
    report = await asyncio.to_thread(manage_checkpoints, conversation.settings, words)
    conversation.show(*report.lines, diffs=report.diffs)


COMMANDS = [
    Command("checkpoints", tr_later("list checkpoints, or have files back from one"), checkpoints, USAGE)
]
