"""What handrail has stored, in words: conversations, their audit trail, and remembered facts."""

import textwrap
import time
from collections.abc import Iterable, Iterator

from handrail.core.errors import SettingsError
from handrail.core.events import Decision, Event, Started, ToolStarted, TurnResult
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.journal import Journals, Listing, read_entries
from handrail.knowledge.memory import Memory, Scope
from handrail.settings.table import Settings
from handrail.text import wording

NO_CHANGES = "No turn has changes to show in this folder."


def listing_line(listing: Listing) -> str:
    return f"{listing.id}  {listing.title}"


def outline(events: Iterable[Event]) -> Iterator[str]:
    """Who said and called what."""
    for event in events:
        match event:
            case UserMessage(text) if text:
                yield f"› {text}"
            case AssistantMessage(text) if text.strip():
                yield text.strip()
            case ToolStarted(call):
                yield f"⏺ {call.title}"


def audit_trail(settings: Settings, id: str) -> Iterator[str]:
    for entry in read_entries(Journals(settings.project_dir).find(id)):
        if text := _audited(entry.event):
            yield f"{time.strftime('%m-%d %H:%M:%S', time.localtime(entry.time))} {textwrap.indent(text, ' ' * 15).lstrip()}"


def _audited(event: Event) -> str | None:
    match event:
        case Started():
            return f"start: {event.model}, mode {event.mode}, sandbox {event.sandbox}, in {event.workspace}"
        case UserMessage():
            return f"user: {event.content}" if event.text else f"harness: {' '.join(event.notes)}"
        case AssistantMessage(text):
            return text.strip() and f"model: {text.strip()}"
        case ToolStarted(call):
            return "\n".join(
                [f"call: {call.name}", *(f"{name}: {value}" for name, value in call.arguments.items())]
            )
        case Decision():
            return (
                f"{'allowed' if event.allowed else 'denied'} by {event.by} ({event.reason}): {event.action}"
            )
        case ToolResult():
            return f"{event.name} {'gave' if event.ok else 'failed'}:\n{event.output}"
        case TurnResult():
            return "\n".join([f"end: {event.status}. {event.error or ''}", *wording.receipt(event)])
    return wording.remark(event)


def manage_memory(memory: Memory, action: str, text: str = "", scope: Scope = "project") -> str:
    match action:
        case "add":
            return f"Remembered as fact {memory.add(text, scope)}."
        case "search":
            memory.wait_for_model()
            found = [fact for _, fact in memory.search(text, 10)]
            return "\n".join([*(found or ["Nothing matches."]), *memory.take_warnings()])
        case "list":
            return (
                "\n".join(f"{fact.id}  [{fact.scope}] {fact.text}" for fact in memory.list())
                or "No facts yet."
            )
        case "forget" if text.isdecimal() and len(text) < 18:
            memory.forget(int(text))
            return f"Forgot fact {text}."
    raise SettingsError("The memory takes: add TEXT, search TEXT, list, or forget ID.")
