"""Lines, diffs and questions as they look on a terminal."""

import io
import os
import re
import shutil
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.text import Text

from handrail.core.approval import Question
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.text.diffs import FileDiff, parse_diffs
from handrail.text.lines import Line

TONES = {"plain": "", "dim": "dim", "good": "green", "warning": "yellow", "bad": "red"}
DIFF_MARKS = {"same": (" ", ""), "added": ("+", "green"), "removed": ("-", "red")}
_PADDING = re.compile(r" +$", re.MULTILINE)


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def toned(line: Line, prefix: str = "") -> Text:
    return styled(prefix + line.text, TONES[line.tone])


def diff_lines(diff: FileDiff, has_header: bool = True) -> list[Text]:
    lines = [styled(diff.header, "bold")] if has_header else []
    for hunk in diff.hunks:
        lines.append(styled(hunk.position, "cyan"))
        for line in hunk.lines:
            mark, style = DIFF_MARKS[line.kind]
            lines.append(styled(mark + line.text, style))
    return lines


def whole_diff(patch: str) -> Text:
    return Text("\n").join(line for diff in parse_diffs(patch) for line in diff_lines(diff))


def question_card(question: Question) -> list[RenderableType]:
    """All of the command or diff, never an excerpt. A plan is the answer just above."""
    detail = whole_diff(question.detail) if question.kind == "diff" else styled(question.detail, "bold")
    always = [styled(tr("Always allows: {always}", always=question.always), "dim")] if question.always else []
    return [
        Text(),
        styled(f"? {question.title}", "bold yellow"),
        *([] if question.kind == "plan" else [detail]),
        styled(tr("Why: {reason}", reason=question.reason), "yellow"),
        *always,
    ]


def is_long(diffs: Sequence[str]) -> bool:
    """Whether the diffs would not fit the screen."""
    return sum(diff.count("\n") for diff in diffs) >= shutil.get_terminal_size().lines


def can_page(question: Question) -> bool:
    return question.kind == "diff" and is_long([question.detail])


def choices(question: Question, has_pager: bool = False) -> str:
    if question.kind == "plan":
        return tr("[y] yes  [e] edit it first  [n] not yet  [t] tell it what to change")
    if has_pager and can_page(question):
        return f"{choices(question)}  " + tr("[v] view in the pager")
    if question.everywhere:
        return tr("[y] yes  [a] always here  [g] in all projects  [n] no  [t] no, and tell it why")
    if question.always:
        return tr("[y] yes  [a] always  [n] no  [t] no, and tell it why")
    return tr("[y] yes  [n] no  [t] no, and tell it why")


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
