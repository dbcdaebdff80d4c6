"""/history, /copy, /cost and /jobs."""

import re

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.updates import Copied
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import TurnResult
from handrail.core.language import tr, tr_later
from handrail.core.messages import AssistantMessage
from handrail.text import commands as says
from handrail.text.records import outline
from handrail.text.wording import job_line, spent


async def history(conversation: Conversation, _: str) -> None:
    conversation.show(*(list(outline(conversation.stored().events)) or [tr(says.NOTHING_SAID)]))


async def copy(conversation: Conversation, what: str) -> None:
    if what.lower() not in ("", "code"):
        raise SettingsError(tr("Write /copy, or /copy code for the answer's last code block."))
    results = [event for event in conversation.stored().events if isinstance(event, TurnResult)]
    if not (answers := [result.answer for result in results if result.answer]):
        raise HandrailError(tr("There is no answer to copy yet."))
    answer = _as_shown(conversation, answers[-1])
    conversation.publish(Copied(_last_code(answer) if what else answer))


def _as_shown(conversation: Conversation, stored: str) -> str:
    """The journal masks what looks like a secret, but the screen showed the model's own words."""
    replies = [
        each.text.strip()
        for each in conversation.runtime.agent.messages
        if isinstance(each, AssistantMessage)
    ]
    return replies[-1] if replies and conversation.redact(replies[-1]) == stored else stored


def _last_code(answer: str) -> str:
    from markdown_it import MarkdownIt

    blocks = [token.content for token in MarkdownIt().parse(answer) if token.type in ("fence", "code_block")]
    if not blocks:
        raise HandrailError(tr("The last answer has no code block."))
    return blocks[-1].removesuffix("\n")


async def cost(conversation: Conversation, _: str) -> None:
    total = spent(conversation.spending.usage, conversation.spending.cost_usd)
    used = conversation.state.context_used
    conversation.show(
        tr(
            "This conversation: {spent}. The window is {context_used:.0%} full.",
            spent=total,
            context_used=used,
        )
    )


async def jobs(conversation: Conversation, argument: str) -> None:
    if found := re.fullmatch(r"stop\s+(\d{1,6})", argument, re.IGNORECASE):
        await conversation.job(int(found[1])).stop()
    elif argument:
        raise SettingsError(tr("Write /jobs, or /jobs stop N."))
    conversation.show(*([tr(job_line(job)) for job in conversation.state.jobs] or [tr("There are no jobs.")]))


COMMANDS = [
    Command("history", tr_later("show this conversation so far"), history, at_once=True),
    Command("copy", tr_later("copy the last answer, or its last code block"), copy, "[code]", at_once=True),
    Command("cost", tr_later("show tokens and money"), cost, at_once=True),
    Command("jobs", tr_later("list running commands"), jobs, "[stop N]", at_once=True),
]
