"""/attempts: have the next message done several times, or view and apply the last attempts."""

import asyncio

from handrail.conversation.commands.command import Command, first_word
from handrail.conversation.conversation import Conversation
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later, tr_n
from handrail.core.messages import UserMessage
from handrail.settings.table import MOST_ATTEMPTS
from handrail.text import attempts as says
from handrail.text.checks import check_lines
from handrail.text.lines import Line

USAGE = "[N [TASK] | show N | apply N]"


async def attempts(conversation: Conversation, argument: str) -> None:
    from handrail.conversation.attempts import others

    first, rest = first_word(argument)
    if not first:
        conversation.show(*says.account(others.last_attempts(conversation.stored())[0]))
    elif first.lower() == "show":
        await _show(conversation, _number(rest))
    elif first.lower() == "apply":
        await others.apply_instead(conversation, _number(rest))
    else:
        conversation.next_attempts = count = _number(first)
        if rest:
            conversation.send(UserMessage(rest), mentions=True, first=True)
        else:
            conversation.show(
                tr_n("The next message gets {n} attempt.", "The next message gets {n} attempts.", count)
            )


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 4 and 1 <= int(text) <= MOST_ATTEMPTS):
        raise SettingsError(
            tr("/attempts takes {usage}, with N from 1 to {most}.", usage=USAGE, most=MOST_ATTEMPTS)
        )
    return int(text)


async def _show(conversation: Conversation, number: int) -> None:
    from handrail.conversation.attempts import others

    result, _ = others.last_attempts(conversation.stored())
    attempt = others.find_attempt(result, number)
    diffs = await asyncio.to_thread(conversation.attempt_diffs, number)
    lines = [
        says.attempt_line(attempt, result.choice),
        *(line for each in attempt.checks for line in check_lines(each)),
    ]
    if attempt.answer:
        lines.append(Line(attempt.answer))
    conversation.show(*lines, diffs=diffs.values())


COMMANDS = [
    Command("attempts", tr_later("try the next message N times, or show or apply a try"), attempts, USAGE)
]
