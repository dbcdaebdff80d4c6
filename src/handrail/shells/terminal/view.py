"""Events as they look: what goes to the scrollback, and what is still live."""

import io
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.text import Text

from handrail.core.approval import Question
from handrail.core.events import (
    CheckRun,
    Event,
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.core.text import printable
from handrail.text import wording

if TYPE_CHECKING:
    from handrail.shells.terminal.markdown import MarkdownStream

LIVE_LINES = 6
DIFF_LINES = 60
DIFF_STYLES = (("--- ", "bold"), ("+++ ", "bold"), ("@@", "cyan"), ("+", "green"), ("-", "red"))
_PADDING = re.compile(r" +$", re.MULTILINE)


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def diff(text: str) -> Text:
    lines = (
        styled(line, next((style for start, style in DIFF_STYLES if line.startswith(start)), ""))
        for line in text.rstrip("\n").split("\n")
    )
    return Text("\n").join(lines)


def question_card(question: Question) -> list[RenderableType]:
    """All of the command or diff, never an excerpt."""
    detail = diff(question.detail) if question.kind == "diff" else styled(question.detail, "bold")
    always = [styled(f"Always allows: {question.always}", "dim")] if question.always else []
    return [
        Text(),
        styled(f"? {question.title}", "bold yellow"),
        detail,
        styled(f"Why: {question.reason}", "yellow"),
        *always,
    ]


def choices(question: Question) -> str:
    return "[y] yes  " + "[a] always  " * bool(question.always) + "[n] no  [t] no, and tell it why"


def rendered(items: Iterable[RenderableType]) -> str:
    is_plain = os.environ.get("TERM") == "dumb"
    console = Console(
        file=io.StringIO(), force_terminal=not is_plain, width=shutil.get_terminal_size().columns
    )
    parts = []
    for item in items:
        with console.capture() as captured:
            console.print(item, soft_wrap=isinstance(item, Text))  # the terminal wraps, so copies stay exact
        parts.append(
            captured.get() if isinstance(item, Text) else _PADDING.sub("", captured.get()).strip("\n") + "\n"
        )
    return "".join(parts)


@dataclass
class _Running:
    title: str
    since: float
    tail: str = ""


class View:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._markdown: MarkdownStream | None = None
        self._reasoning = ""
        self._running: dict[str, _Running] = {}
        self._asked_diff = ""

    def print(self, *items: RenderableType) -> None:
        if items:
            self._write(rendered(items))

    def ask(self, question: Question) -> None:
        self._asked_diff = question.detail
        self.print(*question_card(question))

    def live(self) -> list[tuple[str, str]]:
        """Lines for the part of the screen that redraws, each with its style."""
        lines = (
            [("class:dim", f"✻ {' '.join(printable(self._reasoning).split())[-200:]}")]
            if self._reasoning
            else []
        )
        if self._markdown and self._markdown.unfinished:
            lines += [("", line) for line in self._markdown.unfinished.split("\n")]
        for call in self._running.values():
            lines.append(("bold", f"⏺ {printable(call.title)} {time.monotonic() - call.since:.0f}s"))
            lines += [("class:dim", f"  {line[:200]}") for line in printable(call.tail).splitlines()[-4:]]
        return lines[-LIVE_LINES:]

    def show(self, event: Event) -> None:
        match event:
            case TextDelta(text):
                self._stream(text)
            case ReasoningDelta(text):
                self._reasoning = (self._reasoning + text)[-400:]
            case ToolStarted(call):
                self._running[call.id] = _Running(call.title, time.monotonic())
            case ToolOutput(id, text) if id in self._running:
                self._running[id].tail = (self._running[id].tail + text)[-2000:]
            case ToolResult() if call_ := self._running.pop(event.id, None):
                self.print(*self._result(call_, event))
            case AssistantMessage() | Retrying() | TurnResult():
                self._end_reply(event)
            case _ if remark := wording.remark(event):
                is_calm = isinstance(event, Notice) and event.level == "info"
                passed = isinstance(event, CheckRun) and event.passed
                self.print(*[styled(remark, "dim" if is_calm else "yellow")] * (not passed))

    def recall(self, events: Iterable[Event]) -> None:
        """Show stored events again."""
        for event in events:
            if isinstance(event, UserMessage) and event.text:
                self.echo(event.text)
            elif isinstance(event, AssistantMessage):
                self._stream(event.text)
            self.show(event)
        self._running.clear()

    def echo(self, text: str) -> None:
        self.print(Text(), styled(f"› {text}", "bold cyan"))

    def _stream(self, text: str) -> None:
        from handrail.shells.terminal.markdown import MarkdownStream

        self._end_reasoning()
        if text and not self._markdown:
            self._markdown = MarkdownStream()
            self.print(Text())
        self.print(*self._markdown.feed(text) if self._markdown else ())

    def _end_reasoning(self) -> None:
        if thought := " ".join(self._reasoning.split()):
            self.print(styled(f"✻ {'…' * (len(thought) > 100)}{thought[-100:]}", "dim italic"))
        self._reasoning = ""

    def _end_reply(self, event: Event) -> None:
        self._end_reasoning()
        stream, self._markdown = self._markdown, None
        self.print(*stream.finish() if stream else ())
        if isinstance(event, Retrying):
            self.print(
                styled("That reply was discarded. " * bool(stream) + str(wording.remark(event)), "yellow")
            )
        elif isinstance(event, TurnResult):
            self._running.clear()
            self.print(Text())
            marks = {"✓": "green", "✗": "red", "not checked": "yellow", "⚠": "yellow"}
            for line in wording.receipt(event, "/undo"):
                self.print(
                    styled(f"│ {line}", next((style for mark, style in marks.items() if mark in line), "dim"))
                )
            if ending := wording.ending(event):
                self.print(styled(ending, "red"))

    def _result(self, call: _Running, result: ToolResult) -> list[RenderableType]:
        seconds = time.monotonic() - call.since
        line = Text.assemble(
            ("⏺ ", "green" if result.ok else "red"),
            styled(call.title),
            (f" {seconds:.0f}s" * (seconds >= 2), "dim"),
        )
        if result.diff and result.diff != self._asked_diff:
            lines = result.diff.split("\n")[2:]
            more = [styled(f"… {len(lines) - DIFF_LINES} more lines (/diff)", "dim")] * (
                len(lines) > DIFF_LINES
            )
            return [line, diff("\n".join(lines[:DIFF_LINES])), *more]
        is_shown = (result.name in ("bash", "process") or not result.ok) and not result.output.startswith(
            "Denied"
        )
        tail = result.output.removesuffix("[exit code 0]").splitlines()[-4:] if is_shown else []
        return [line, *(styled(f"  {text[:200]}", "dim") for text in tail)]
