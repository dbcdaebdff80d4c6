"""/history, /cost and /jobs."""

import re

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.text import commands as says
from handrail.text.records import outline
from handrail.text.wording import job_line


async def history(conversation: Conversation, _: str) -> None:
    conversation.show(*(list(outline(conversation.stored().events)) or [tr(says.NOTHING_SAID)]))


async def cost(conversation: Conversation, _: str) -> None:
    conversation.show(says.cost(conversation.spending, conversation.state.context_used))


async def jobs(conversation: Conversation, argument: str) -> None:
    if found := re.fullmatch(r"stop\s+(\d{1,6})", argument, re.IGNORECASE):
        await conversation.stop_job(int(found[1]))
    elif argument:
        raise SettingsError(tr("Write /jobs, or /jobs stop N."))
    conversation.show(*([job_line(job) for job in conversation.state.jobs] or [tr(says.NO_JOBS)]))


COMMANDS = [
    Command("history", tr_later("show this conversation so far"), history, at_once=True),
    Command("cost", tr_later("show tokens and money"), cost, at_once=True),
    Command("jobs", tr_later("list running commands"), jobs, "[stop N]", at_once=True),
]
