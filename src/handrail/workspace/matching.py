"""Finding what an edit means: exactly, then forgiving spaces and indentation. Never by likeness."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.workspace.fitting import LINE, Fitter
from handrail.workspace.near_miss import explain_miss
from handrail.workspace.patch import Hunk
from handrail.workspace.textfile import LINE_END, Splice, line_number

TAB_WIDTHS = (4, 2, 8, 3)
LISTED_PLACES = 20
MAX_PLACES = 200_000
_ANY_LINE_END = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"
_CJK = "[\u3001-\u9fff\uff00-\uffef]"
_BETWEEN_SCRIPTS = rf"(?<={_CJK}) (?=[!-~])|(?<=[!-~]) (?={_CJK})"
_LEAVES_BLOCK = (
    r"[ \t]*(?:[\])}]|</|(?:else|elif|except|finally|end|fi|done|esac|case)\b)"
    r"|[ \t]*\n\s*(?:@|\[|(?:def|class|async|func|fn|function)\b)"
)
"""The start of lines that are meant to stand further left than the one before."""


class Plan(NamedTuple):
    splices: list[Splice]
    remark: str = ""


def plan_edit(text: str, old: str, new: str, everywhere: bool = False) -> Plan:
    if not old:
        raise ToolError(
            tr_both("old_string is empty. Quote the text to replace, or use write for a new file.")
        )
    if old == new:
        raise ToolError(tr_both("old_string and new_string are the same, so nothing would change."))
    for way, remark in _WAYS:
        found = list(itertools.islice(way(text, old, new), MAX_PLACES + 1 if everywhere else 1000))
        if len(found) > MAX_PLACES:
            raise ToolError(
                tr_both(
                    "old_string matches over {most:,} places, so nothing was changed. Use a command such as sed.",
                    most=MAX_PLACES,
                )
            )
        if len(found) > 1 and not everywhere:
            raise ToolError(
                tr_both(
                    "old_string matches {places}. Quote more of the lines around one, or set replace_all.",
                    places=_places(text, found),
                )
            )
        if found:
            places = [_in_its_block(text, splice, old) for splice in _apart(found)]
            count = f" It matched {len(places)} places." if len(places) > 1 else ""
            fitter = Fitter(text)
            return Plan([part for place in places for part in fitter.fit(place, old, new)], count + remark)
    raise ToolError(
        tr_both("old_string was not found, so nothing was changed.{nearest}", nearest=explain_miss(text, old))
    )


def plan_hunks(text: str, hunks: Sequence[Hunk]) -> Plan:
    """Place a patch's hunks, which quote whole lines. Each is looked for after the one before it first."""
    ending = Fitter(text).ending_at(len(text))
    whole = text if text[-1:] in ("", "\n", "\r") else text + ending
    fitter = Fitter(whole)
    splices: list[Splice] = []
    remarks: dict[str, None] = {}
    position, anchors = 0, hunks[0].anchors if hunks else ()
    for hunk in hunks:
        start = position
        for anchor in hunk.anchors:
            start = _find_anchor(whole, anchor, start)
            if start < position and anchor in anchors:  # the hunk before was under the same line
                start = position
        place, remark = _place_hunk(whole, hunk, start)
        splices += fitter.fit(place, hunk.old, hunk.new)
        position, anchors, remarks[remark] = place.end, hunk.anchors or anchors, None
    splices = _in_order(splices)
    if splices and splices[-1].end > len(text):  # a file that has no final line end gets none
        start, _, new = splices.pop()
        new = ending + new if start > len(text) else new
        splices.append(Splice(min(start, len(text)), len(text), new.removesuffix(ending)))
    return Plan(splices, "".join(remarks))


def plan_insertion(text: str, after_line: int, new: str) -> Plan:
    lines = LINE.findall(text)
    if not 0 <= after_line <= len(lines):
        raise ToolError(
            tr_both("There is no line {line}: the file has {count} lines.", line=after_line, count=len(lines))
        )
    at = sum(map(len, lines[:after_line]))
    new = new.removesuffix("\n")
    new = f"\n{new}" if at and text[at - 1] not in "\r\n" else f"{new}\n"
    return Plan([Splice(at, at, LINE_END.sub(Fitter(text).ending_at(at), new))])


def _in_order(splices: Sequence[Splice]) -> list[Splice]:
    """Sort the splices, and join those that touch."""
    joined: list[Splice] = []
    for splice in sorted(splices, key=lambda each: (each.start, each.end)):
        if joined and splice.start < joined[-1].end:
            raise ToolError(
                tr_both("Two hunks change the same lines, so nothing was changed. Make them one.")
            )
        if joined and splice.start == joined[-1].end:
            joined[-1] = Splice(joined[-1].start, splice.end, joined[-1].text + splice.text)
        else:
            joined.append(splice)
    return joined


def _find_anchor(text: str, anchor: str, position: int) -> int:
    """Return where the line that an `@@` names starts: the next one, or else the last before `position`."""
    name = re.escape(anchor.strip())
    for pattern in (rf"[ \t]*{name}[ \t]*[\r\n]", rf"[ \t]*{name}", rf"[^\r\n]*(?<!\w){name}(?!\w)"):
        if starts := [found.start() for found in re.finditer(rf"(?<![^\r\n]){pattern}", text)]:
            return next((start for start in starts if start >= position), starts[-1])
    raise ToolError(
        tr_both(
            "The line after @@ was not found: {anchor}{nearest}",
            anchor=anchor,
            nearest=explain_miss(text, anchor),
        )
    )


def _place_hunk(text: str, hunk: Hunk, position: int) -> tuple[Splice, str]:
    if not hunk.old:
        line = LINE.match(text, position) if hunk.anchors and not hunk.at_end else None
        at = line.end() if line else len(text)
        return Splice(at, at, hunk.new), ""
    for way, remark in _WAYS:
        found = [
            splice
            for splice in way(text, hunk.old, hunk.new)
            if splice.start >= position and text[splice.start - 1 : splice.start] in ("", "\r", "\n")
        ]
        if len(found) > 1 and not (hunk.anchors or hunk.at_end):
            raise ToolError(
                tr_both(
                    "A hunk matches {places}. Give it more lines of context.", places=_places(text, found)
                )
            )
        if found:
            return found[-1 if hunk.at_end else 0], remark
    if position and not hunk.anchors:
        return _place_hunk(text, hunk, 0)
    nearest = explain_miss(text, hunk.old)
    if position:
        raise ToolError(
            tr_both(
                "A hunk's lines were not found after its @@ line, so nothing was changed.{nearest}",
                nearest=nearest,
            )
        )
    raise ToolError(
        tr_both("A hunk's lines were not found, so nothing was changed.{nearest}", nearest=nearest)
    )


def _places(text: str, found: Sequence[Splice]) -> str:
    lines = ", ".join(str(line_number(text, splice.start)) for splice in found[:LISTED_PLACES])
    if len(found) > LISTED_PLACES:
        return tr_both("many places, at lines {lines}", lines=lines)
    return tr_both("{count} places, at lines {lines}", count=len(found), lines=lines)


def _exactly(text: str, old: str, new: str) -> Iterator[Splice]:
    """Match exactly, but let any line end match any other, since the model cannot see them."""
    pattern = re.compile(_ANY_LINE_END.join(map(re.escape, LINE_END.split(old))))
    position = 0
    while found := pattern.search(text, position):
        yield Splice(*found.span(), new)
        position = found.start() + 1  # overlapping matches are ambiguous too


def _without_added_spaces(text: str, old: str, new: str) -> Iterator[Splice]:
    """Match without the spaces that Qwen puts between Chinese and Latin text, and write none either."""
    if old.isascii() or not re.search(_BETWEEN_SCRIPTS, old):
        return
    lines = (" ?".join(map(re.escape, re.split(_BETWEEN_SCRIPTS, line))) for line in LINE_END.split(old))
    for found in re.finditer(_ANY_LINE_END.join(lines), text):
        yield Splice(*found.span(), _spaced_like(found[0], new))


def _spaced_like(real: str, new: str) -> str:
    has_spaces = re.search(rf"{_CJK} [A-Za-z0-9]|[A-Za-z0-9] {_CJK}", real)

    def space(found: re.Match[str]) -> str:
        left, right = new[found.start() - 1], new[found.end()]
        if f"{left} {right}" in real:
            return " "
        is_in_words = (left + right).isalnum() and not has_spaces
        return "" if is_in_words or left + right in real else " "

    return re.sub(_BETWEEN_SCRIPTS, space, new)


def _ignoring_trailing_space(text: str, old: str, new: str) -> Iterator[Splice]:
    lines = LINE_END.split(old)
    if old.strip():
        pattern = r"[ \t]*+(?:\r\n|\n|\r(?!\n))".join(re.escape(line.rstrip(" \t")) for line in lines)
        start = "" if lines[0].strip() else r"(?<![ \t])"
        ending = r"[ \t]*(?=[\r\n]|\Z)" if lines[-1].endswith((" ", "\t")) else ""
        yield from (Splice(*found.span(), new) for found in re.finditer(start + pattern + ending, text))


def _reindented(text: str, old: str, new: str) -> Iterator[Splice]:
    quoted, lines = LINE.findall(old), LINE.findall(text)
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
    for line in LINE.findall(new):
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


def _in_its_block(text: str, splice: Splice, old: str) -> Splice:
    """Refuse a match that starts in mid-indent, if its new lines would leave their block."""
    start, end, new = splice
    line = text[max(start - 200, 0) : start].rpartition("\n")[2].rpartition("\r")[2]
    if not line or line.strip(" \t") or old[0] in "\r\n":
        return splice
    if not new and old[-1] in "\r\n":
        return Splice(start - len(line), end, "")
    later = LINE_END.split(new)[1:]
    if any(quoted.strip() for quoted in LINE_END.split(old)[1:]) or not later:
        return splice  # the later lines that were quoted show that the model knows the real indentation
    if _indent(old):
        moves_out = any(each.strip() and len(_indent(each)) < len(line + _indent(old)) for each in later)
    else:
        first = next(filter(str.strip, later), line)
        moves_out = len(_indent(first)) < len(line) and not re.match(_LEAVES_BLOCK, "\n".join(later))
    if moves_out:
        whole = line + LINE_END.split(old)[0]
        raise ToolError(
            tr_both(
                "Line {line} is indented further than you quoted it, so the new lines would leave its "
                "block. Quote it with its whole indentation:\n{whole}",
                line=line_number(text, start),
                whole=whole,
            )
        )
    return splice


_WAYS: list[tuple[Callable[[str, str, str], Iterator[Splice]], str]] = [
    (_exactly, ""),
    (_ignoring_trailing_space, ""),
    (_reindented, " The indentation differed, and the new text was indented to fit."),
    (
        _without_added_spaces,
        " The file has no spaces between Chinese and Latin text there, so none were added.",
    ),
]
