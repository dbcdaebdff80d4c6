"""What the user has sent and the conversation has yet to take up."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from handrail.core.messages import Image, UserMessage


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

    def clear(self) -> list[UserMessage]:
        """Take all that waits, with command lines as the text that was typed."""
        taken = [UserMessage(item.text) if isinstance(item, Typed) else item for item in self.waiting]
        self.waiting.clear()
        return taken
