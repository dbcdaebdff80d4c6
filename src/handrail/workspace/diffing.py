"""The diff of a change to a text of any size."""

import itertools
import re

from handrail.core.text import shared_start
from handrail.workspace.textfile import LINE_END, line_number

CONTEXT = 2
MARGIN = 1000
"""The most unchanged characters that are shown on either side of a change."""
MAX_COMPARED_LINES = 5000
_BLOCK = 4096


def unified_diff(name: str, before: str, after: str) -> str:
    import difflib

    # Only the part that differs is compared, since comparing can take quadratic time.
    same = _same_at_start(before, after)
    start, opening = _opening(before, same)
    kept, closing = _closing(before, _same_at_end(before, after, min(len(before), len(after)) - same))
    old, new = (_lines(opening + text[start : len(text) - kept] + closing) for text in (before, after))
    if min(len(old), len(new)) > MAX_COMPARED_LINES:
        lines = [
            f"@@ -1,{len(old)} +1,{len(new)} @@",
            *(f"-{line}" for line in old),
            *(f"+{line}" for line in new),
        ]
    else:
        lines = list(itertools.islice(difflib.unified_diff(old, new, n=CONTEXT, lineterm=""), 2, None))
    skipped = line_number(before, start) - 1
    moved = [
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
        if line.startswith("@@")
        else line
        for line in lines
    ]
    return "\n".join([f"--- {name}", f"+++ {name}", *moved])


def _same_at_start(first: str, second: str) -> int:
    at = 0
    while at < len(first) and first[at : at + _BLOCK] == second[at : at + _BLOCK]:
        at += _BLOCK
    return min(at + shared_start(first[at : at + _BLOCK], second[at : at + _BLOCK]), len(first))


def _same_at_end(first: str, second: str, most: int) -> int:
    """How many characters the two end with alike, up to `most`."""
    for at in range(0, most, _BLOCK):
        ends = [text[len(text) - min(at + _BLOCK, most) : len(text) - at] for text in (first, second)]
        if ends[0] != ends[1]:
            return at + shared_start(ends[0][::-1], ends[1][::-1])
    return most


def _opening(text: str, same: int) -> tuple[int, str]:
    """Where the diff starts, and a mark if that is inside a long line."""
    if same <= MARGIN:
        return 0, ""
    end = LINE_END.search(text, same - MARGIN, same - 1)
    return (end.end(), "") if end else (same - MARGIN, "…")


def _closing(text: str, same: int) -> tuple[int, str]:
    """How many characters follow the diff, and a mark if it ends inside a long line."""
    if same <= MARGIN:
        return 0, ""
    start = len(text) - same
    ends = list(LINE_END.finditer(text, start + 1, start + MARGIN))
    return (len(text) - ends[-1].end(), "") if ends else (same - MARGIN, "…")


def _lines(text: str) -> list[str]:
    lines = LINE_END.split(text)
    return lines if lines[-1] else lines[:-1]
