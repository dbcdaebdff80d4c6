"""Plain output, in which no text can drive the terminal."""

import sys

from handrail.core.events import AttemptChanged, CheckRun, Event, ToolOutput, ToolStarted
from handrail.core.history import NO_RESULT
from handrail.core.language import tr, tr_lines
from handrail.core.messages import AssistantMessage, ToolResult
from handrail.core.text import printable
from handrail.text import wording
from handrail.text.attempts import progress_line
from handrail.text.checks import check_line
from handrail.text.lines import joined


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def answer(text: str) -> None:
    """A file or a pipe gets the text as it is."""
    print(printable(text) if sys.stdout.isatty() else text, flush=True)


def output_of(result: ToolResult) -> str:
    """A call's result, with handrail's own errors and remarks in the user's language."""
    return tr(NO_RESULT) if result.output == NO_RESULT else tr_lines(result.output)


def print_progress(event: Event) -> None:
    match event:
        case ToolStarted(call):
            say(f"⏺ {call.title}")
        case ToolOutput(_, text):
            say("\n".join(f"  {line[:300]}" for line in text.removeprefix("\r").splitlines()[-10:]))
        case ToolResult(ok=False) if not event.denied:
            reason = output_of(event).partition("\n")[0]
            if event.exit_code:
                reason = tr("[exit code {exit_code}]", exit_code=event.exit_code)
            say(f"  ✗ {reason[:300]}")
        case AssistantMessage(text) if event.tool_calls and text.strip():
            say(text.strip())
        case AttemptChanged(attempt) if text := progress_line(attempt):
            say(text)
        case CheckRun(passed=True):
            say(check_line(event).text)
        case _ if lines := wording.remarks(event):
            say(joined(lines))
