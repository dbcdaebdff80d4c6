"""The messages that the model is sent, kept so that no provider can refuse them."""

from msgspec.structs import replace

from handrail.core.events import Briefed, Compacted, Event
from handrail.core.language import tr_later
from handrail.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage

NO_RESULT = tr_later("The call was interrupted before it finished. It may have done part of its work.")


class History:
    """A fold of events, live or stored. Every call is answered before anything else is said."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._waiting: list[ToolCall] = []

    def apply(self, event: Event) -> None:
        match event:
            case ToolResult():
                if call := next((call for call in self._waiting if call.id == event.id), None):
                    self._waiting.remove(call)
                    self.messages.append(event)
            case UserMessage() if event.content or event.images:
                self._say(event)
            case AssistantMessage() if not event.is_empty:
                self._say(event)
                self._waiting = list(event.tool_calls)
            case Briefed(notes) if self.messages and isinstance(opening := self.messages[-1], UserMessage):
                self.messages[-1] = replace(opening, notes=notes)
            case Compacted():
                self.messages, self._waiting = list(event.messages), []

    def missing_results(self) -> list[ToolResult]:
        """Results for the calls that an interrupt or a crash left unanswered."""
        return [ToolResult(call.id, call.name, False, NO_RESULT) for call in self._waiting]

    def _say(self, message: Message) -> None:
        self.messages += [*self.missing_results(), message]
        self._waiting = []
