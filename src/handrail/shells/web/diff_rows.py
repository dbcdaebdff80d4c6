"""Diffs as the rows of a table, which the page fetches a part at a time."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from handrail.core.text import printable
from handrail.shells.web import html
from handrail.text.diffs import DiffLine, FileDiff, Hunk, parse_diffs

PART_ROWS = 400
LONG_RUN = 100
INTERLEAVED_LINES = 20


class Row(NamedTuple):
    """`kind` is a line's, or `file`, `note` or `hunk`. A hunk's row has its number as `old`."""

    kind: str
    old: int | None
    new: int | None
    text: str
    language: str = ""


def patch_rows(patches: Sequence[str]) -> Iterator[Row]:
    """Unified diffs, each under its file's name."""
    for parsed in (diff for patch in patches for diff in parse_diffs(patch)):
        if parsed.hunks:
            yield Row("file", None, None, _name(parsed))
            yield from hunk_rows(parsed.path, parsed.hunks)
        else:
            yield Row("note", None, None, parsed.header)


def _name(diff: FileDiff) -> str:
    """The file's name, without the `a/` or `b/` that git's form has in front."""
    old, _, new = diff.header.partition("\n")
    return diff.path if old[4:] == new[4:] else re.sub("^[ab]/", "", diff.path)


def hunk_rows(path: str, hunks: Sequence[Hunk]) -> Iterator[Row]:
    language = path.rpartition(".")[2]
    for number, hunk in enumerate(hunks):
        yield Row("hunk", number, None, hunk.position.rstrip("\r"))
        # Among mixed line ends, a carriage return may be all that has changed.
        is_crlf = all(line.text.endswith("\r") for line in hunk.lines[:-1])
        for line in _interleaved(hunk.lines):
            text = line.text.removesuffix("\r") if is_crlf else line.text
            yield Row(line.kind, line.old, line.new, text.removeprefix("\ufeff"), language)


def part_of(all_rows: Iterator[Row], part: int) -> dict[str, Any]:
    """One part's rows, each with its text as HTML, and the size of every part."""
    rows = list(all_rows)
    drawn: list[tuple[object, ...]] = []
    wanted = rows[part * PART_ROWS : (part + 1) * PART_ROWS]
    for language, group in itertools.groupby(wanted, lambda row: row.language):
        run = list(group)
        drawn += [(*row[:3], code) for row, code in zip(run, _as_html(run, language), strict=True)]
    sizes = [min(PART_ROWS, len(rows) - start) for start in range(0, len(rows), PART_ROWS)]
    return {"rows": drawn, "parts": sizes}


def _as_html(rows: Sequence[Row], language: str) -> list[str]:
    texts = [printable(row.text) for row in rows]
    if language:
        codes = html.highlighted("".join(f"{text}\n" for text in texts), language).split("\n")[:-1]
        if len(codes) == len(texts):
            return codes
    return [html.highlighted(text, "") for text in texts]


def _interleaved(lines: Sequence[DiffLine]) -> Iterator[DiffLine]:
    """A long rewrite takes turns between old and new lines, so that both are in sight."""
    for is_same, group in itertools.groupby(lines, lambda line: line.kind == "same"):
        run = list(group)
        if is_same or len(run) < LONG_RUN:
            yield from run
            continue
        removed, added = ([line for line in run if line.kind == kind] for kind in ("removed", "added"))
        for start in range(0, max(len(removed), len(added)), INTERLEAVED_LINES):
            yield from removed[start : start + INTERLEAVED_LINES]
            yield from added[start : start + INTERLEAVED_LINES]
