"""Where secrets are masked in a conversation. The history is a fold of events, so it never holds one."""

from msgspec.structs import replace

from handrail.core.events import (
    CheckRun,
    Event,
    OwnCommand,
    Queued,
    ReasoningDelta,
    TextDelta,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, Message, UserMessage
from handrail.core.redaction import Redactor
from handrail.core.shrink import unsigned


def masked_event(event: Event, redact: Redactor) -> Event:
    """Mask all but the model's own words, which must run, and go back to it, as they came."""
    if isinstance(event, AssistantMessage | TextDelta | ReasoningDelta | ToolStarted):
        return event
    if isinstance(event, TurnResult):
        return replace(redact.throughout(event), answer=event.answer)
    if isinstance(event, UserMessage | Queued | OwnCommand | CheckRun):
        redact.refresh()
    return redact.throughout(event)


def masked_history(messages: list[Message], redact: Redactor) -> list[Message]:
    """Mask a stored history, which may be older than what is now known to be secret."""
    if messages:
        redact.refresh()
    masked = redact.throughout(messages)
    if masked is messages:
        return messages
    return [unsigned(message) if isinstance(message, AssistantMessage) else message for message in masked]
