"""A journal's events in words: as an outline, and as an audit trail."""

import textwrap
import time
from collections.abc import Iterable, Iterator

from handrail.core.events import (
    AttemptChanged,
    Decision,
    Event,
    OwnCommand,
    Started,
    ToolStarted,
    TurnResult,
)
from handrail.core.language import tr, tr_later, tr_lines
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.text import wording
from handrail.text.attempts import progress_line
from handrail.text.lines import joined
from handrail.text.printing import output_of
from handrail.text.receipt import receipt

DECISIONS = {
    ("mode", True): tr_later("allowed by mode ({reason}): {action}"),
    ("rule", True): tr_later("allowed by rule ({reason}): {action}"),
    ("user", True): tr_later("allowed by user ({reason}): {action}"),
    ("mode", False): tr_later("denied by mode ({reason}): {action}"),
    ("rule", False): tr_later("denied by rule ({reason}): {action}"),
    ("user", False): tr_later("denied by user ({reason}): {action}"),
    ("nobody", False): tr_later("denied by nobody ({reason}): {action}"),
}
RESULTS = {True: tr_later("{name} gave:"), False: tr_later("{name} failed:")}


def outline(events: Iterable[Event]) -> Iterator[str]:
    """Who said and called what."""
    for event in events:
        match event:
            case UserMessage(text) if text:
                yield f"› {tr_lines(text)}"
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
    stamp = time.strftime("%m-%d %H:%M:%S ", time.localtime(when))
    return stamp + textwrap.indent(text, " " * len(stamp)).lstrip()


def _audited(event: Event) -> str:
    match event:
        case Started():
            return tr(
                "start: {model}, mode {mode}, sandbox {sandbox}, in {workspace}",
                model=event.model,
                mode=event.mode,
                sandbox=event.sandbox,
                workspace=event.workspace,
            )
        case UserMessage():
            return (
                tr("user: {content}", content=event.content)
                if event.text
                else tr("harness: {names}", names=" ".join(event.notes))
            )
        case AssistantMessage(text):
            return tr("model: {text}", text=text.strip()) if text.strip() else ""
        case ToolStarted(call):
            arguments = (f"{name}: {value}" for name, value in call.arguments.items())
            return "\n".join([tr("call: {name}", name=call.name), *arguments])
        case Decision():
            return tr(DECISIONS[event.by, event.allowed], reason=tr(event.reason), action=event.action)
        case ToolResult():
            return f"{tr(RESULTS[event.ok], name=event.name)}\n{output_of(event)}"
        case OwnCommand(command):
            return tr("user ran: {command}\n{event}", command=command, event=joined(wording.remarks(event)))
        case AttemptChanged(attempt):
            return progress_line(attempt)
        case TurnResult():
            return tr(
                "end: {status}. {error}\n{event}",
                status=tr(wording.STATUSES[event.status]),
                error=event.error or "",
                event=joined(receipt(event)),
            ).strip()
    return joined(wording.remarks(event))
