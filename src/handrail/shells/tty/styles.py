"""Lines, diffs and questions as they look on a terminal."""

import os
import shutil
from collections.abc import Sequence

from handrail.core.approval import Question
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.text.diffs import FileDiff, parse_diffs
from handrail.text.lines import Line

TONES = {"plain": "", "dim": "dim", "good": "green", "warning": "yellow", "bad": "red"}
DIFF_MARKS = {"same": (" ", ""), "added": ("+", "green"), "removed": ("-", "red")}
CODES = {"bold": "1", "dim": "2", "italic": "3", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def styled(text: str, style: str = "") -> str:
    """The text, made harmless, in a style such as `bold red`. Importing rich for this would delay the prompt."""
    text, codes = printable(text).expandtabs(), [CODES[name] for name in style.split()]
    if os.environ.get("NO_COLOR"):
        codes = [code for code in codes if int(code) < 30]
    if not codes or os.environ.get("TERM") == "dumb":
        return text
    return "\n".join(f"\x1b[{';'.join(codes)}m{line}\x1b[0m" for line in text.split("\n"))


def toned(line: Line, prefix: str = "") -> str:
    return styled(prefix + line.text, TONES[line.tone])


def diff_lines(diff: FileDiff, has_header: bool = True) -> list[str]:
    lines = [styled(diff.header, "bold")] if has_header else []
    for hunk in diff.hunks:
        lines.append(styled(hunk.position, "cyan"))
        for line in hunk.lines:
            mark, style = DIFF_MARKS[line.kind]
            lines.append(styled(mark + line.text, style))
    return lines


def whole_diff(patch: str) -> str:
    return "\n".join(line for diff in parse_diffs(patch) for line in diff_lines(diff))


def question_card(question: Question) -> list[str]:
    """All of the command or diff, never an excerpt. A plan is the answer just above."""
    lines = ["", styled(f"? {question.title}", "bold yellow")]
    if question.kind == "diff":
        lines.append(whole_diff(question.detail))
    elif question.kind != "plan":
        lines.append(styled(question.detail, "bold"))
    lines.append(styled(tr("Why: {reason}", reason=question.reason), "yellow"))
    if question.always:
        lines.append(styled(tr("Always allows: {always}", always=question.always), "dim"))
    return lines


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
