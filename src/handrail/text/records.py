"""A journal's events in words: as an outline, and as an audit trail."""

import textwrap
import time
from collections.abc import Iterable, Iterator

from handrail.core.events import (
    Decision,
    Event,
    OwnCommand,
    Started,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.text import wording
from handrail.text.lines import joined
from handrail.text.receipt import receipt


def outline(events: Iterable[Event]) -> Iterator[str]:
    """Who said and called what."""
    for event in events:
        match event:
            case UserMessage(text) if text:
                yield f"› {text}"
            case OwnCommand(command):
                yield f"› !{command}"
            case AssistantMessage(text) if text.strip():
                yield text.strip()
            case ToolStarted(call):
                yield f"⏺ {call.title}"


def audit_line(event: Event, when: float) -> str:
    """The event with its time, or nothing for one that says nothing."""
    if not (text := _audited(event)):
        return ""
    return (
        f"{time.strftime('%m-%d %H:%M:%S', time.localtime(when))} {textwrap.indent(text, ' ' * 15).lstrip()}"
    )


def _audited(event: Event) -> str:
    match event:
        case Started():
            return f"start: {event.model}, mode {event.mode}, sandbox {event.sandbox}, in {event.workspace}"
        case UserMessage():
            return f"user: {event.content}" if event.text else f"harness: {' '.join(event.notes)}"
        case AssistantMessage(text):
            return f"model: {text.strip()}" if text.strip() else ""
        case ToolStarted(call):
            arguments = (f"{name}: {value}" for name, value in call.arguments.items())
            return "\n".join([f"call: {call.name}", *arguments])
        case Decision():
            verdict = "allowed" if event.allowed else "denied"
            return f"{verdict} by {event.by} ({event.reason}): {event.action}"
        case ToolResult():
            return f"{event.name} {'gave' if event.ok else 'failed'}:\n{event.output}"
        case OwnCommand(command):
            return f"user ran: {command}\n{joined(wording.remarks(event))}"
        case TurnResult():
            return f"end: {event.status}. {event.error or ''}\n{joined(receipt(event))}".strip()
    return joined(wording.remarks(event))
