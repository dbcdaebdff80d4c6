"""The kinds of item in a transcript. `view` is what the page gets at once, and it fetches the rest on demand."""

import base64
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from handrail.core.events import AttemptInfo, CheckRun, Decision, TakenBack, TurnResult, Undone
from handrail.core.history import NO_RESULT
from handrail.core.language import tr, tr_lines, tr_n
from handrail.core.messages import Image, ToolCall, ToolResult, UserMessage
from handrail.core.text import printable
from handrail.shells.web import html
from handrail.text import wording
from handrail.text.attempts import STATES, choice_lines, cross_tests, state_words
from handrail.text.checks import check_lines
from handrail.text.lines import Line
from handrail.text.printing import output_of
from handrail.text.receipt import caveats, tests_first
from handrail.text.undo import undo_report

View = dict[str, Any]
LISTED_FILES = 8


class Item:
    def view(self) -> View:
        raise NotImplementedError

    def detail(self) -> View:
        return {}

    def patches(self) -> Sequence[str]:
        return ()

    def checks(self) -> Sequence[CheckRun]:
        return ()


@dataclass
class Said(Item):
    message: UserMessage
    turn: str

    def view(self) -> View:
        text, pictures = html.linked(tr_lines(self.message.text)), data_urls(self.message.images)
        return {"kind": "said", "html": text, "pictures": pictures, "turn": self.turn}


@dataclass
class Reply(Item):
    text: str = ""
    reasoning: str = ""

    def view(self) -> View:
        answer = html.markdown(self.text) if self.text else ""
        return {"kind": "reply", "html": answer, "reasoning": printable(self.reasoning)}


@dataclass
class Call(Item):
    call: ToolCall
    live: str = ""
    result: ToolResult | None = None
    decision: Decision | None = None

    @property
    def state(self) -> str:
        if self.result is None:
            return "running"
        if self.result.denied:
            return "denied"
        if self.result.output == NO_RESULT:
            return "interrupted"
        return "ok" if self.result.ok else "failed"

    def view(self) -> View:
        view: View = {
            "kind": "call",
            "id": self.call.id,
            "title": printable(self.call.title),
            "state": self.state,
        }
        if self.result is None:
            view["live"] = printable(self.live)
        if self.decision and not self.decision.allowed:
            view |= {"denied_by": self.decision.by, "reason": printable(tr(self.decision.reason))}
        return view

    def detail(self) -> View:
        given = self.call.arguments
        arguments = given.get("command") or msgspec.json.format(msgspec.json.encode(given)).decode()
        # The view has the reason for a refusal, which the model was told with flags.
        is_refused = (
            self.state == "denied" and self.decision and self.decision.by != "user" and self.decision.remedy
        )
        return {
            "has_diff": bool(self.patches()),
            "arguments": printable(str(arguments)),
            "output": html.linked(output_of(self.result)) if self.result and not is_refused else "",
            "pictures": data_urls(self.result.images) if self.result else [],
            "allowed": _who_allowed(self.decision) if self.decision and self.decision.allowed else "",
        }

    def patches(self) -> Sequence[str]:
        return [self.result.diff] if self.result and self.result.diff else []


@dataclass
class Remarks(Item):
    lines: Sequence[Line]

    def view(self) -> View:
        return {"kind": "remarks", "lines": line_views(self.lines)}


@dataclass
class Output(Item):
    """What a slash command has shown, or the user's own `command`."""

    lines: Sequence[Line] = ()
    diffs: Sequence[str] = ()
    command: str = ""

    def view(self) -> View:
        lines, command = line_views(self.lines), printable(self.command)
        return {"kind": "output", "lines": lines, "has_diff": bool(self.diffs), "command": command}

    def patches(self) -> Sequence[str]:
        return self.diffs


@dataclass
class Moved(Item):
    event: Undone | TakenBack

    def view(self) -> View:
        event = self.event
        if isinstance(event, TakenBack):
            return {"kind": "moved", "lines": line_views(wording.remarks(event)), "turn": event.turn}
        lines = [Line(text) for text in undo_report(event)]
        if event.left:
            lines.append(Line(tr("What was left alone has changed since."), "warning"))
        if event.left and event.lost:
            lines.append(
                Line(tr("It may be the only copy of {paths}.", paths=", ".join(event.lost)), "warning")
            )
        return {"kind": "moved", "lines": line_views(lines), "turn": event.turn, "direction": event.direction}


@dataclass
class Checks(Item):
    runs: Sequence[CheckRun]

    def view(self) -> View:
        return {"kind": "checks", "checks": [line_views(check_lines(check)) for check in self.runs]}

    def checks(self) -> Sequence[CheckRun]:
        return self.runs


@dataclass
class Receipt(Item):
    """It holds only what stays true. What can still be undone, and which jobs still run, the page adds."""

    result: TurnResult
    turn: str

    def view(self) -> View:
        result = self.result
        changes, lines = tests_first(result.changes), caveats(result)
        is_blocked = any(check.blocked for check in result.checks)  # that check's own line says it
        if result.error and not is_blocked:
            lines += wording.ending(result)
        return {
            "kind": "receipt",
            "turn": self.turn,
            "status": result.status,
            "changes": changes[:LISTED_FILES],
            "count": len(changes),
            "lines": line_views(lines),
            "checks": [line_views(check_lines(check)) for check in result.checks],
            "suggested_check": result.suggested_check,
            "spent": wording.spent(result.usage, result.cost_usd) if result.steps else "",
        }

    def checks(self) -> Sequence[CheckRun]:
        return self.result.checks


@dataclass
class Attempts(Item):
    """It has a `result` once the turn is over."""

    turn: str
    attempts: Sequence[AttemptInfo]
    result: TurnResult | None = None

    def view(self) -> View:
        winner = self.result.choice.winner if self.result and self.result.choice else 0
        numbers = itertools.count()  # as in `checks`
        attempts = [
            {
                "number": attempt.number,
                "is_applied": attempt.number == winner,
                "lines": line_views(_attempt_lines(attempt)),
                "changes": attempt.changes[:LISTED_FILES],
                "checks": [(next(numbers), line_views(check_lines(check))) for check in attempt.checks],
                "answer": html.markdown(attempt.answer),
                "about": " · ".join(
                    [
                        attempt.model,
                        tr_n("{n} step", "{n} steps", attempt.steps),
                        wording.money(attempt.cost_usd),
                    ]
                ),
            }
            for attempt in self.attempts
        ]
        lines = line_views(choice_lines(self.result)) if self.result else []
        is_over = self.result is not None
        return {
            "kind": "attempts",
            "turn": self.turn,
            "attempts": attempts,
            "lines": lines,
            "is_over": is_over,
        }

    def checks(self) -> Sequence[CheckRun]:
        return [check for attempt in self.attempts for check in attempt.checks]


def _attempt_lines(attempt: AttemptInfo) -> list[Line]:
    lines = [Line(state_words(attempt), STATES[attempt.state][1]), *map(Line, cross_tests(attempt))]
    error = attempt.advice.cause if attempt.advice else attempt.error
    if any(check.blocked for check in attempt.checks):
        error = None  # that check's own line says it
    return lines + [Line(tr(text), "dim") for text in (attempt.activity, error) if text]


def line_views(lines: Iterable[Line]) -> list[View]:
    return [{"html": html.linked(line.flagless or line.text), "tone": line.tone} for line in lines]


def data_urls(images: Iterable[Image]) -> list[str]:
    return [f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}" for image in images]


def _who_allowed(decision: Decision) -> str:
    if decision.by == "user":
        return tr("You allowed it.")
    if decision.by == "rule":
        return tr("Allowed by the rule {rule}.", rule=decision.reason)
    return tr("Allowed by the mode {mode}.", mode=decision.reason)
