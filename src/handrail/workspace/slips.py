"""Slips by which a model would damage a file while believing that it had only changed it."""

import itertools
import re
from pathlib import Path

from handrail.core.errors import ToolError
from handrail.workspace.textfile import LINE_END, STRAY_BYTE

TABLES = {"", ".tsv", ".tab", ".txt", ".csv", ".dat", ".log", ".sql", ".out", ".conll", ".conllu"}
"""Files whose lines may really start with a number and a tab."""
# Left uncompiled, since many runs change no file.
_NUMBERED = r"(?m)^ *(\d{1,9})(?:\t|→)(.*?)\r?$"
_MARK = (
    r"\[\.\.\. line clipped, \d+ more bytes\]|\[… [\d,]+ (?:characters|bytes) left out"
    r"|\[Lines -?\d+ to -?\d+(?: of \d+)?\. For more, use offset=|(?m:^\[(?:Encoding: [\w-]+[,.]|The real name is ))"
)
_REMARK = r"(?m)^[ \t]*(?:#|//|/\*|\*|<!--|--|;|%|\{/\*|[(\[（]|\.\.\.|…).{0,120}$"
_ELLIPSIS = r"\.\.\.|…|。。。"
_THE_REST = (
    r"(?i)\b(rest|remain(ing|der)|others?|existing|previous|original|everything else)\b.*"
    r"\b(unchanged|same|omitted|as before|as is|untouched|remains?|here)\b"
    r"|^\W*(keep |the )?(rest of|remaining|existing|unchanged|previous)( the| your)?( \w+)? "
    r"(code|file|class|functions?|methods?|implementation|content|logic|tests)\W*$"
    r"|^\W*(unchanged|same as (before|above))\W*$|for brevity"
    r"|(其[余他它]|剩[余下]|原[有来]|现有|以[上下]|[前后]面).*(不变|省略|同上|相同|原样|一样)|此处省略|省略.*代码"
    r"|^\W*(其[余他它]|原有|现有)的?代码\W*$|^\W*(保持不变|代码不变|省略|同上)\W*$"
)


def refuse_slips(path: Path, before: str, after: str, written: str) -> None:
    """Raise `ToolError` if `written`, the model's part of `after`, is not what it means the file to hold."""
    for mark in re.findall(_MARK, written):
        if mark not in before:
            raise ToolError(
                f"Not changed: the new text holds `{mark}`, which is a tool's remark and not the file's text. "
                "Use edit on just the part that changes."
            )
    if "\ufffd" in written and STRAY_BYTE.search(before):
        raise ToolError("Not changed: \ufffd only stands for a stray byte. Use edit on the text around it.")
    if _has_line_numbers(path, before, written):
        raise ToolError("Not changed: the new text holds the line numbers that read adds. Leave them out.")
    if placeholder := _placeholder(before, after, written):
        raise ToolError(
            f"Not changed: `{placeholder}` would take the place of real code. Use edit on just the parts that "
            "change, or give the code in full. If the comment is meant, add it in an edit of its own."
        )


def escaped_line_ends(path: Path, text: str) -> bool:
    """Whether the text is one line that was meant to be many."""
    is_one_line = not LINE_END.search(text.rstrip("\r\n"))
    return is_one_line and text.count("\\n") >= 2 and not path.suffix.lower().startswith((".json", ".ndjson"))


def _has_line_numbers(path: Path, before: str, written: str) -> bool:
    numbered = [(int(number), rest) for number, rest in re.findall(_NUMBERED, written)]
    if not numbered or re.search(_NUMBERED, before):
        return False
    old = LINE_END.split(before)
    copied = sum(0 < number <= len(old) and old[number - 1] == rest != "" for number, rest in numbered)
    if 2 * copied >= len(numbered):
        return True
    counts_up = any(first + 1 == second for (first, _), (second, _) in itertools.pairwise(numbered))
    return counts_up and 2 * len(numbered) > written.count("\n") and path.suffix.lower() not in TABLES


def _placeholder(before: str, after: str, written: str) -> str:
    for remark in (found.strip() for found in re.findall(_REMARK, written)):
        if not re.search(_THE_REST, remark) or after.count(remark) <= before.count(remark):
            continue
        old, new = ([line.strip() for line in text.splitlines() if line.strip()] for text in (before, after))
        lost = len(set(old) - set(new))
        if lost and (len(new) < len(old) or (lost > 1 and re.search(_ELLIPSIS, remark))):
            return str(remark)
    return ""
