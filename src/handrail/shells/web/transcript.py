"""A conversation's events as the items of a page."""

import base64
from dataclasses import dataclass, field

import msgspec

from handrail.core.approval import Question
from handrail.core.events import (
    CheckRun,
    Decision,
    Event,
    Notice,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from handrail.shells.web import html
from handrail.text import wording


@dataclass
class Reply:
    text: str = ""
    reasoning: str = ""

    def render(self) -> str:
        thought = f'<details class="thought"><summary>Reasoning</summary>{html.pre(self.reasoning)}</details>'
        return thought * bool(
            self.reasoning
        ) + f'<div class="answer">{html.markdown(self.text)}</div>' * bool(self.text)


@dataclass
class Call:
    call: ToolCall
    live: str = ""
    result: ToolResult | None = None
    allowed_by: str = ""

    def render(self) -> str:
        """A finished call's body is fetched when it is opened, which keeps a long conversation light."""
        summary = f"<summary>{html.text(self.call.title)}</summary>"
        if self.result is None:
            return f'<details class="call running"{" open" * bool(self.live)}>{summary}{html.pre(self.live)}</details>'
        return f'<details class="call {"ok" if self.result.ok else "failed"}" data-lazy>{summary}<div></div></details>'

    def detail(self) -> str:
        if self.result is None:
            return ""
        if self.result.diff:
            return html.diff(self.result.diff)
        arguments = self.call.arguments.get("command") or msgspec.json.encode(self.call.arguments).decode()
        who = f'<p class="note">{html.text(self.allowed_by)}</p>'
        return html.pre(str(arguments)) + html.pre(self.result.output) + _pictures(self.result.images) + who


@dataclass
class Transcript:
    items: list[str | Reply | Call] = field(default_factory=list)
    changed: set[int] = field(default_factory=set)
    _reply: int | None = None
    _calls: dict[str, int] = field(default_factory=dict)

    def render(self, index: int) -> str:
        item = self.items[index]
        return item if isinstance(item, str) else item.render()

    def add(self, item: str | Reply | Call) -> int:
        self.items.append(item)
        self.changed.add(index := len(self.items) - 1)
        return index

    def note(self, text: str, kind: str = "note") -> None:
        self.add(f'<p class="{kind}">{html.text(text)}</p>')

    def apply(self, event: Event) -> None:
        match event:
            case UserMessage() if event.text or event.images:
                self.add(f'<div class="user">{html.text(event.text)}{_pictures(event.images)}</div>')
            case TextDelta() | ReasoningDelta() | AssistantMessage() | Retrying():
                self._apply_to_reply(event)
            case ToolStarted(call):
                self._calls[call.id] = self.add(Call(call))
            case ToolOutput() | ToolResult() | Decision() if event.id in self._calls:
                self._apply_to_call(event)
            case TurnResult():
                self._reply = None
                self.add(_receipt(event))
        if (remark := wording.remark(event)) and not (isinstance(event, CheckRun) and event.passed):
            self.note(remark, "note" if isinstance(event, Notice) and event.level == "info" else "warning")

    def _apply_to_reply(self, event: Event) -> None:
        index = self._reply = self.add(Reply()) if self._reply is None else self._reply
        reply = self.items[index]
        assert isinstance(reply, Reply)
        self.changed.add(index)
        match event:
            case TextDelta(text):
                reply.text += text
            case ReasoningDelta(text):
                reply.reasoning += text
            case AssistantMessage(text, reasoning):
                self.items[index], self._reply = Reply(text, reasoning), None
            case _:
                self.items[index], self._reply = "", None

    def _apply_to_call(self, event: ToolOutput | ToolResult | Decision) -> None:
        call = self.items[index := self._calls[event.id]]
        assert isinstance(call, Call)
        self.changed.add(index)
        if isinstance(event, ToolOutput):
            call.live = "\n".join((call.live + event.text)[-4000:].split("\n")[-15:])
        elif isinstance(event, Decision):
            call.allowed_by = f"{'Allowed' if event.allowed else 'Denied'} by {event.by}: {event.reason}"
        else:
            call.result = event


def question_card(question: Question) -> str:
    detail = html.diff(question.detail, whole=True) if question.kind == "diff" else html.pre(question.detail)
    always = f'<p class="note">Always allows {html.text(question.always)}</p>' * bool(question.always)
    return f"<h2>{html.text(question.title)}</h2>{detail}<p>Why: {html.text(question.reason)}</p>{always}"


def _receipt(result: TurnResult) -> str:
    kinds = {"✓": "good", "✗": "bad", "not checked": "warning", "⚠": "warning"}
    lines = [
        (next((kind for mark, kind in kinds.items() if mark in line), ""), line)
        for line in wording.receipt(result, "/undo")
    ]
    lines += [("bad", ending)] if (ending := wording.ending(result)) else []
    rows = "".join(f'<li class="{kind}">{html.text(line)}</li>' for kind, line in lines)
    return f'<ul class="receipt">{rows}</ul>' * bool(rows)


def _pictures(images: tuple[Image, ...]) -> str:
    return "".join(
        f'<img alt="Attached picture" src="data:{html.text(image.media_type)};base64,{base64.b64encode(image.data).decode()}">'
        for image in images
    )
