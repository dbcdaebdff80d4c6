"""/memory, /skills and /init."""

import asyncio

from handrail.conversation.commands.command import Command, first_word
from handrail.conversation.conversation import Conversation
from handrail.conversation.records import manage_memory
from handrail.core.language import tr, tr_later
from handrail.core.messages import UserMessage

INIT = (
    "Look at this project and write a short AGENTS.md for coding agents, or improve the one it has: what the "
    "project is, its layout, how to set up, build and test it, and conventions that are not obvious. Name the "
    "one command that best checks a change, and run it to see that it works."
)


async def memory(conversation: Conversation, argument: str) -> None:
    action, text = first_word(argument or "list")
    conversation.show(await asyncio.to_thread(manage_memory, conversation.settings, action.lower(), text))


async def skills(conversation: Conversation, _: str) -> None:
    lines = [f"/{skill.name}  {skill.description}" for skill in conversation.runtime.skills.all()]
    conversation.show(*(lines or [tr("There are no skills. Put Markdown files in .agents/skills.")]))


async def init(conversation: Conversation, wishes: str) -> None:
    conversation.send(UserMessage(f"/init {wishes}".strip(), notes=(INIT,)), mentions=True, first=True)


COMMANDS = [
    Command("memory", tr_later("list facts"), memory, "[add TEXT|search TEXT|forget ID]", at_once=True),
    Command("skills", tr_later("list the skills; /NAME uses one"), skills, at_once=True),
    Command("init", tr_later("draft AGENTS.md and find the check"), init, "[WISHES]"),
]
