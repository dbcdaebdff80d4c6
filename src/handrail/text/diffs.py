"""Unified diffs as data, for the shells to draw."""

import re
from typing import Literal, NamedTuple

Kind = Literal["same", "added", "removed"]
KINDS: dict[str, Kind] = {"+": "added", "-": "removed"}
FILE_START = re.compile(r"(?m)^(?=--- .*\n\+\+\+ .*\n@@)")


class DiffLine(NamedTuple):
    """`old` and `new` are its numbers on the sides that have it."""

    kind: Kind
    text: str
    old: int | None
    new: int | None


class Hunk(NamedTuple):
    position: str
    lines: list[DiffLine]

    def without(self, kind: Kind) -> str:
        """The text of one side: the old one is without what was added."""
        return "".join(f"{line.text}\n" for line in self.lines if line.kind != kind)


class FileDiff(NamedTuple):
    """With no hunks, `header` says in words what changed."""

    header: str
    hunks: list[Hunk]

    @property
    def path(self) -> str:
        names = [line[4:].strip() for line in self.header.split("\n")]
        return next((name for name in reversed(names) if name != "/dev/null"), "")


def parse_diffs(patch: str) -> list[FileDiff]:
    """Each file of a patch that may have several."""
    return [parse_diff(piece) for piece in FILE_START.split(patch) if piece]


def parse_diff(patch: str) -> FileDiff:
    header, *hunks = patch.rstrip("\n").split("\n@@")
    try:
        return FileDiff(header, [_hunk(text) for text in hunks])
    except ValueError:  # a long diff is stored clipped, maybe inside a hunk's header
        return FileDiff(patch, [])


def _hunk(text: str) -> Hunk:
    position, *body = text.split("\n")
    old, new = map(int, re.findall(r"[-+](\d+)", position)[:2])
    lines = []
    for line in body:
        if line.startswith("\\"):
            continue
        kind = KINDS.get(line[:1], "same")
        lines.append(
            DiffLine(kind, line[1:], None if kind == "added" else old, None if kind == "removed" else new)
        )
        if kind != "added":
            old += 1
        if kind != "removed":
            new += 1
    return Hunk(f"@@{position}", lines)
