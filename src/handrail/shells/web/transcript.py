"""A conversation's events as the items of a page."""

import base64
from dataclasses import dataclass, field

import msgspec

from handrail.conversation.updates import Progress, Shown, Update, lines_of
from handrail.core.approval import Question
from handrail.core.events import (
    Decision,
    Event,
    OwnCommand,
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
from handrail.text.diffs import parse_diff
from handrail.text.lines import joined
from handrail.text.receipt import receipt


@dataclass
class ReplyItem:
    text: str = ""
    reasoning: str = ""

    def render(self) -> str:
        parts = []
        if self.reasoning:
            parts.append(
                f'<details class="thought"><summary>Reasoning</summary>{html.pre(self.reasoning)}</details>'
            )
        if self.text:
            parts.append(f'<div class="answer">{html.markdown(self.text)}</div>')
        return "".join(parts)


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
            return f'<details class="call running"{" open" if self.live else ""}>{summary}{html.pre(self.live)}</details>'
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
    items: list[str | ReplyItem | Call] = field(default_factory=list)
    changed: set[int] = field(default_factory=set)
    _reply: int | None = None
    _own_command: tuple[int, str] | None = None
    _calls: dict[str, int] = field(default_factory=dict)

    def render(self, index: int) -> str:
        item = self.items[index]
        return item if isinstance(item, str) else item.render()

    def add(self, item: str | ReplyItem | Call) -> int:
        self.items.append(item)
        self.changed.add(index := len(self.items) - 1)
        return index

    def apply(self, update: Update) -> None:
        match update:
            case UserMessage() if update.text or update.images:
                self.add(f'<div class="user">{html.text(update.text)}{_pictures(update.images)}</div>')
            case TextDelta() | ReasoningDelta() | AssistantMessage() | Retrying():
                self._apply_to_reply(update)
            case ToolStarted(call):
                self._calls[call.id] = self.add(Call(call))
            case ToolOutput() | ToolResult() | Decision() if update.id in self._calls:
                self._apply_to_call(update)
            case Progress() | OwnCommand():
                self._apply_to_own_command(update)
                return
            case Shown(lines, diffs):
                self.add(html.pre(joined(lines)) + "".join(map(_titled_diff, diffs)))
                return
            case TurnResult():
                self._reply = None
                self.add(_receipt(update))
        if remarks := lines_of(update):
            self.add("".join(f'<p class="remark {line.tone}">{html.text(line.text)}</p>' for line in remarks))

    def _apply_to_own_command(self, update: Progress | OwnCommand) -> None:
        index, tail = self._own_command or (self.add(""), "")
        self.changed.add(index)
        if isinstance(update, Progress):
            tail = (tail + update.text)[-4000:]
            self.items[index], self._own_command = html.pre(tail), (index, tail)
        else:
            typed = f'<div class="user">!{html.text(update.command)}</div>'
            self.items[index], self._own_command = typed + html.pre(joined(lines_of(update))), None

    def _apply_to_reply(self, event: Event) -> None:
        index = self._reply = self.add(ReplyItem()) if self._reply is None else self._reply
        reply = self.items[index]
        assert isinstance(reply, ReplyItem)
        self.changed.add(index)
        match event:
            case TextDelta(text):
                reply.text += text
            case ReasoningDelta(text):
                reply.reasoning += text
            case AssistantMessage(text, reasoning):
                self.items[index], self._reply = ReplyItem(text, reasoning), None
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
    card = f"<h2>{html.text(question.title)}</h2>{detail}<p>Why: {html.text(question.reason)}</p>"
    if question.always:
        card += f'<p class="note">Always allows {html.text(question.always)}</p>'
    return card


def _titled_diff(patch: str) -> str:
    parsed = parse_diff(patch)
    return f"<h3>{html.text(parsed.path)}</h3>{html.diff(patch)}" if parsed.hunks else html.diff(patch)


def _receipt(result: TurnResult) -> str:
    lines = [*receipt(result, "/undo"), *wording.ending(result)]
    rows = "".join(f'<li class="{line.tone}">{html.text(line.text)}</li>' for line in lines)
    return f'<ul class="receipt">{rows}</ul>' if rows else ""


def _pictures(images: tuple[Image, ...]) -> str:
    return "".join(
        f'<img alt="Attached picture" src="data:{html.text(image.media_type)};base64,{base64.b64encode(image.data).decode()}">'
        for image in images
    )
