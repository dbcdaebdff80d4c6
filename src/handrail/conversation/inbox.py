"""What the user has sent and the conversation has yet to take up."""

import re
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from handrail.core.messages import Image, UserMessage


def is_command(line: str) -> bool:
    """Whether the line is a slash command. `/etc/hosts` is not."""
    return bool(re.match(r"/[\w:-]+(\s|$)", line))


def is_own_command(line: str) -> bool:
    """Whether the line is a `!command`. A picture in Markdown is not."""
    return line.startswith("!") and not line.startswith("![")


def is_message(line: str) -> bool:
    """Whether the line is words for the model, and no command of either kind."""
    return not (is_command(line) or is_own_command(line))


def draft_of(unsent: Iterable[UserMessage]) -> str:
    """Join the unsent messages for the input box. A command is left out, since it would swallow the lines after it."""
    return "\n".join(message.text for message in unsent if is_message(message.text))


class Typed(NamedTuple):
    """A /command or a !command, with what came attached."""

    text: str
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()


class Inbox:
    """Messages and command lines, in the order in which they came."""

    def __init__(self) -> None:
        self.waiting: deque[UserMessage | Typed] = deque()
        self.held: list[UserMessage] = []
        """Messages that were still queued when the conversation last closed. They go with the next one."""

    @property
    def messages(self) -> list[UserMessage]:
        return [item for item in self.waiting if isinstance(item, UserMessage)]

    def take_messages(self) -> list[UserMessage]:
        """Take what one turn starts with: the held messages, and those that wait before any command."""
        taken, self.held = self.held, []
        while self.waiting and isinstance(message := self.waiting[0], UserMessage):
            taken.append(message)
            self.waiting.popleft()
        return taken

    def put_back(self, messages: Iterable[UserMessage]) -> None:
        self.waiting.extendleft(reversed(list(messages)))

    def take_all(self) -> list[UserMessage | Typed]:
        taken = list(self.waiting)
        self.waiting.clear()
        return taken
