"""Events as they look: what goes to the scrollback, and what is still live."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from handrail.conversation.updates import Progress, Shown, State, Update, lines_of
from handrail.core.approval import Question
from handrail.core.events import (
    AttemptChanged,
    AttemptInfo,
    Briefed,
    Event,
    OwnCommand,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
)
from handrail.core.language import tr, tr_lines
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.core.text import continued, printable
from handrail.shells.tty.styles import diff_lines, question_card, styled, toned, whole_diff
from handrail.text import wording
from handrail.text.attempts import attempt_line
from handrail.text.conversation import job_count
from handrail.text.diffs import parse_diffs
from handrail.text.printing import output_of
from handrail.text.receipt import receipt

if TYPE_CHECKING:
    from handrail.shells.terminal.markdown import MarkdownStream

LIVE_LINES = 6
DIFF_LINES = 60


@dataclass
class _Running:
    title: str
    since: float
    tail: str = ""


def status_line(state: State) -> str:
    parts = [
        f"{state.model} {state.effort}".strip(),
        tr("plan, then {mode}", mode=state.mode) if state.planning else state.mode,
        tr("{context_used:.0%} context", context_used=state.context_used),
        wording.money(state.cost_usd),
    ]
    if jobs := sum(job.exit_code is None for job in state.jobs):
        parts.append(job_count(jobs))
    return printable(" · ".join(parts))


class View:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._markdown: MarkdownStream | None = None
        self._reasoning = ""
        self._running: dict[str, _Running] = {}
        self._attempts: dict[int, AttemptInfo] = {}
        self._asked_diff = ""
        self._own_output = ""

    def print(self, *lines: str) -> None:
        if lines:
            self._write("".join(f"{line}\n" for line in lines))

    def ask(self, question: Question) -> None:
        self._asked_diff = question.detail
        self.print(*question_card(question))

    def live(self) -> list[tuple[str, str]]:
        """Lines for the part of the screen that redraws, each with its style."""
        lines = []
        if self._reasoning:
            lines.append(("class:dim", f"✻ {' '.join(printable(self._reasoning).split())[-200:]}"))
        if self._markdown and self._markdown.unfinished:
            lines += [("", line) for line in self._markdown.unfinished.split("\n")]
        for call in self._running.values():
            lines.append(("bold", f"⏺ {printable(call.title)} {time.monotonic() - call.since:.0f}s"))
            lines += [("class:dim", f"  {line[:200]}") for line in printable(call.tail).splitlines()[-4:]]
        lines += [("class:dim", line[:200]) for line in printable(self._own_output).splitlines()]
        attempts = [("", printable(attempt_line(each).text)) for each in self._attempts.values()]
        return [*attempts, *lines[-LIVE_LINES:]]

    def show(self, update: Update) -> None:
        match update:
            case TextDelta(text):
                self._stream(text)
            case ReasoningDelta(text):
                self._reasoning = (self._reasoning + text)[-400:]
            case ToolStarted() | ToolOutput() | ToolResult():
                self._show_call(update)
            case AttemptChanged(attempt):
                self._attempts[attempt.number] = attempt
            case Briefed():
                self._attempts.clear()
            case Progress(text):
                self._own_output = continued(self._own_output, text)[-2000:]
            case AssistantMessage() | Retrying() | TurnResult():
                self._end_reply(update)
            case Shown(_, diffs) if diffs:
                self.print(*map(whole_diff, diffs))
            case _:
                if isinstance(update, OwnCommand):
                    self._own_output = ""
                self.print(*map(toned, lines_of(update)))

    def recall(self, events: Iterable[Event]) -> None:
        """Show stored events again."""
        for event in events:
            if isinstance(event, UserMessage) and event.text:
                self.echo(tr_lines(event.text))
            elif isinstance(event, OwnCommand):
                self.echo(f"!{event.command}")
            elif isinstance(event, AssistantMessage):
                self._stream(event.text)
            self.show(event)
        self._running.clear()
        self._attempts.clear()

    def _show_call(self, event: ToolStarted | ToolOutput | ToolResult) -> None:
        if isinstance(event, ToolStarted):
            self._running[event.call.id] = _Running(event.call.title, time.monotonic())
        elif event.id not in self._running:
            return
        elif isinstance(event, ToolOutput):
            self._running[event.id].tail = continued(self._running[event.id].tail, event.text)[-2000:]
        else:
            self.print(*self._result(self._running.pop(event.id), event))

    def markdown(self, text: str) -> None:
        self._stream(text)
        self._end_reply(AssistantMessage(text))

    def echo(self, text: str) -> None:
        self.print("", styled(f"› {text}", "bold cyan"))

    def _stream(self, text: str) -> None:
        from handrail.shells.terminal.markdown import MarkdownStream

        self._end_reasoning()
        if text and not self._markdown:
            self._markdown = MarkdownStream()
            self.print("")
        if self._markdown:
            self.print(*self._markdown.feed(text))

    def _end_reasoning(self) -> None:
        if thought := " ".join(self._reasoning.split()):
            self.print(styled(f"✻ …{thought[-100:]}" if len(thought) > 100 else f"✻ {thought}", "dim italic"))
        self._reasoning = ""

    def _end_reply(self, event: Event) -> None:
        self._end_reasoning()
        stream, self._markdown = self._markdown, None
        if stream:
            self.print(*stream.finish())
        if isinstance(event, Retrying):
            if stream:
                self.print(styled(tr("That reply was discarded."), "yellow"))
            self.print(*map(toned, wording.remarks(event)))
        elif isinstance(event, TurnResult):
            self._running.clear()
            self._attempts.clear()
            self.print("", *(toned(line, "│ ") for line in receipt(event, "/undo")))
            self.print(*map(toned, wording.ending(event)))

    def _result(self, call: _Running, result: ToolResult) -> list[str]:
        line = styled("⏺ ", "green" if result.ok else "red") + styled(call.title)
        if (seconds := time.monotonic() - call.since) >= 2:
            line += styled(f" {seconds:.0f}s", "dim")
        if result.diff and result.diff != self._asked_diff:
            lines = []
            for diff in (diffs := parse_diffs(result.diff)):
                lines += diff_lines(diff, has_header=len(diffs) > 1 or not diff.hunks)
            if len(lines) > DIFF_LINES:
                lines[DIFF_LINES:] = [
                    styled(tr("… {count} more lines (/diff)", count=len(lines) - DIFF_LINES), "dim")
                ]
            return [line, *lines]
        if result.denied or (result.ok and result.name not in ("bash", "process")):
            return [line]
        marked = tr("[exit code {exit_code}]", exit_code=0)  # the green mark has said that
        tail = [text for text in output_of(result).splitlines() if text != marked]
        return [line, *(styled(f"  {text[:200]}", "dim") for text in tail[-4:])]
