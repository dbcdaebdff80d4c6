"""A slash command, and a line that calls one."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from handrail.conversation.conversation import Conversation
from handrail.core.language import tr


class Command(NamedTuple):
    """`run` reports through the conversation, and raises `HandrailError` for a mistake.

    With no `usage` it takes no argument. `at_once` lets it run beside a turn; any other waits for the turn's end.
    """

    name: str
    about: str
    run: Callable[[Conversation, str], Awaitable[None]]
    usage: str = ""
    aliases: tuple[str, ...] = ()
    at_once: bool = False

    @property
    def help(self) -> str:
        text = tr(self.about)
        if self.usage:
            text = tr("{about}: /{name} {usage}", about=text, name=self.name, usage=self.usage)
        if self.aliases:
            text = tr("{about} (also /{names})", about=text, names=", /".join(self.aliases))
        return text


def first_word(text: str) -> tuple[str, str]:
    """Split off the first word. Either part may be empty."""
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest).strip()
