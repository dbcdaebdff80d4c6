"""Finding what an edit means: exactly, then forgiving line ends, then indentation. Never by likeness."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from handrail.core.errors import ToolError
from handrail.workspace.textfile import LINE_END, Splice, common_start

TAB_WIDTHS = (4, 2, 8, 3)
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")


class Plan(NamedTuple):
    splices: list[Splice]
    remark: str


def plan_edit(text: str, old: str, new: str, everywhere: bool = False) -> Plan:
    if not old:
        raise ToolError("old_string is empty. Quote the text to replace, or use write for a new file.")
    if old == new:
        raise ToolError("old_string and new_string are the same, so nothing would change.")
    ways: list[tuple[Callable[[str, str, str], Iterator[Splice]], str]] = [
        (_exactly, ""),
        (_ignoring_line_ends, ""),
        (_reindented, " The indentation differed, and the new text was indented to fit."),
    ]
    for way, remark in ways:
        found = list(way(text, old, new))
        if len(found) > 1 and not everywhere:
            lines = ", ".join(str(text.count("\n", 0, splice.start) + 1) for splice in found[:20])
            raise ToolError(
                f"old_string matches {len(found)} places, at lines {lines}. "
                "Quote more of the lines around one, or set replace_all."
            )
        if found:
            return Plan([_fitted(text, splice, old, new) for splice in _apart(found)], remark)
    raise ToolError(f"old_string was not found, so nothing was changed.{_nearest(text, old)}")


def _exactly(text: str, old: str, new: str) -> Iterator[Splice]:
    start = -1
    while (start := text.find(old, start + 1)) >= 0:  # overlapping matches are ambiguous too
        splits_line_end = old[0] == "\n" and text[start - 1 : start] == "\r"
        yield Splice(start - splits_line_end, start + len(old), new)


def _ignoring_line_ends(text: str, old: str, new: str) -> Iterator[Splice]:
    lines = LINE_END.split(old)
    if old.strip():
        pattern = r"[ \t]*+(?:\r\n|\n|\r(?!\n))".join(re.escape(line.rstrip(" \t")) for line in lines)
        start = "" if lines[0].strip() else r"(?<![ \t])"
        ending = r"[ \t]*(?=[\r\n]|\Z)" if lines[-1].endswith((" ", "\t")) else ""
        yield from (Splice(*found.span(), new) for found in re.finditer(start + pattern + ending, text))


def _reindented(text: str, old: str, new: str) -> Iterator[Splice]:
    quoted, lines = _LINE.findall(old), _LINE.findall(text)
    wanted, bare = [line.strip() for line in quoted], [line.strip() for line in lines]
    starts = [0, *itertools.accumulate(map(len, lines))]
    has_tabs = "\n\t" in text
    for first in range(len(lines) - len(quoted) + 1) if old.strip() else ():
        if bare[first] != wanted[0] or bare[first : first + len(quoted)] != wanted:
            continue
        real = lines[first : first + len(quoted)]
        pairs = [
            (_indent(said), _indent(there)) for said, there in zip(quoted, real, strict=True) if said.strip()
        ]
        if (shifted := _shifted(new, pairs, has_tabs)) is not None:
            kept_end = 0 if old.endswith(("\n", "\r")) else len(real[-1]) - len(real[-1].rstrip("\r\n"))
            yield Splice(starts[first], starts[first + len(quoted)] - kept_end, shifted)


def _shifted(new: str, pairs: Sequence[tuple[str, str]], has_tabs: bool) -> str | None:
    """`new`, moved as the quoted lines were; None unless they all moved alike."""
    shifts = {
        width: {len(there.expandtabs(width)) - len(said.expandtabs(width)) for said, there in pairs}
        for width in TAB_WIDTHS
    }
    if not (uniform := [(width, *found) for width, found in shifts.items() if len(found) == 1]):
        return None
    width, shift = min(uniform, key=lambda option: option[1] != 0)
    real = "".join(there for _, there in pairs)
    uses_tabs = "\t" in real or (not real and has_tabs)
    lines = []
    for line in _LINE.findall(new):
        if (columns := len(_indent(line).expandtabs(width)) + shift) < 0 and line.strip():
            return None
        fresh = "\t" * (columns // width) + " " * (columns % width) if uses_tabs else " " * columns
        lines.append(dict(pairs).get(_indent(line), fresh) + line.lstrip(" \t") if line.strip() else line)
    return "".join(lines)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _apart(found: list[Splice]) -> Iterator[Splice]:
    end = 0
    for splice in found:
        if splice.start >= end:
            end = splice.end
            yield splice


def _fitted(text: str, splice: Splice, old: str, new: str) -> Splice:
    """Lines that stay keep their own bytes, and new lines end as the nearest real one does."""
    start, end, _ = splice
    before, after = _LINE.findall(text[start:end]), _LINE.findall(splice.text)
    quoted = _LINE.findall(old), _LINE.findall(new)
    compared = quoted if (len(before), len(after)) == tuple(map(len, quoted)) else (before, after)
    same = [[LINE_END.sub("\n", line) for line in lines] for lines in compared]
    head = common_start(*same)
    tail = common_start(*(lines[head:][::-1] for lines in same))
    start += sum(map(len, before[:head]))
    end -= sum(map(len, before[len(before) - tail :]))
    nearest = LINE_END.search(text, start) or LINE_END.search(text, max(text.rfind("\n") - 1, 0))
    return Splice(
        start, end, LINE_END.sub(nearest[0] if nearest else "\n", "".join(after[head : len(after) - tail]))
    )


def _nearest(text: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    lines, quoted = LINE_END.split(text), LINE_END.split(old.strip("\r\n"))
    telling = max(range(len(quoted)), key=lambda index: len(quoted[index].strip()))
    alike = process.extract(
        quoted[telling][:500],
        lines,
        scorer=fuzz.ratio,
        processor=lambda line: line.strip()[:500],
        score_cutoff=45,
    )
    if not alike:
        return " Read the file, and quote it exactly."
    firsts = [max(index - telling, 0) for _, _, index in alike]
    first = max(firsts, key=lambda at: fuzz.ratio("\n".join(lines[at : at + len(quoted)])[:5000], old[:5000]))
    shown = "\n".join(line[:500] for line in lines[first : first + min(len(quoted) + 1, 40)])
    return f" The nearest real text starts at line {first + 1}:\n{shown}"
