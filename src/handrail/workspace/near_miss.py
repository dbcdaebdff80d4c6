"""Telling the model why the text that it quoted was not found."""

import heapq
import unicodedata

from handrail.core.language import join_both, tr_both
from handrail.workspace.textfile import LINE_END

CANDIDATES = 30
LEAST_LIKENESS = 0.45
WIDTH = 500
SHOWN_LINES = 40


def explain_miss(text: str, quoted: str) -> str:
    """Show the nearest real lines, and name any invisible character that sets them apart."""
    lines, wanted = LINE_END.split(text), LINE_END.split(quoted.strip("\r\n"))
    if (first := _nearest(lines, wanted)) is None:
        return tr_both(" Read the file, and quote it exactly.")
    real = [_around(line, wanted[0]) for line in lines[first : first + min(len(wanted) + 1, SHOWN_LINES)]]
    there, said = _invisible("".join(real[: len(wanted)])), _invisible("".join(wanted))
    causes = [
        tr_both(" The file has {name} there, which cannot be seen.", name=name)
        for name in sorted(there - said)
    ]
    causes += [
        tr_both(" You quoted {name}, which the file does not have there.", name=name)
        for name in sorted(said - there)
    ]
    place = tr_both(" The nearest real text starts at line {line}:", line=first + 1)
    return "\n".join([join_both("", [*causes, place]), *real])


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    import difflib

    def likeness(one: str, other: str) -> float:
        return difflib.SequenceMatcher(None, one, other, autojunk=False).ratio()

    telling = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    line = wanted[telling].strip()[:WIDTH]
    # Comparing is slow, so it is kept for the lines that hold most pieces of the quoted one.
    size = 3 if line.isascii() else 2
    pieces = [line[at : at + size] for at in range(0, max(len(line) - size + 1, 1), len(line) // 20 + 1)]
    shared = [sum(piece in real for piece in pieces) for real in lines]
    likely = heapq.nlargest(
        CANDIDATES, range(len(lines)), key=lambda at: (shared[at], -abs(len(lines[at].strip()) - len(line)))
    )
    firsts = [
        max(at - telling, 0)
        for at in likely
        if shared[at] > len(pieces) / 2 or likeness(lines[at].strip()[:WIDTH], line) >= LEAST_LIKENESS
    ]

    def block_likeness(first: int) -> float:
        pairs = zip(lines[first : first + 10], wanted, strict=False)
        return sum(likeness(real.strip()[:200], said.strip()[:200]) for real, said in pairs)

    return max(firsts, key=block_likeness, default=None)


def _around(line: str, quoted: str) -> str:
    """The part of a long line where the quoted text seems to start."""
    if len(line) <= WIDTH:
        return line
    found = next((at for size in (40, 20, 10, 5) if (at := line.find(quoted.strip()[:size])) >= 0), 0)
    start = max(found - 50, 0)
    return line[start : start + WIDTH]


def _invisible(text: str) -> set[str]:
    return {
        f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
        for character in set(text) - {" ", "\t"}
        if unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cf", "Cc", "Mn")
    }
