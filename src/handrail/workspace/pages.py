"""A page of a text file, notebook or document of any size."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from handrail.core.decoding import decode_lines
from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.workspace.extraction import extract_text, is_document
from handrail.workspace.notebook import HOW_TO_EDIT, Notebook, open_text
from handrail.workspace.textfile import LINE_END, MAX_BYTES, STRAY_BYTE, WIDE_MARKS, TextFile, is_binary

LONGEST_LINE = 2000
BLOCK = 1 << 20


class Page(NamedTuple):
    first: int
    """Negative in a file too large to count: it is then counted from the end."""
    lines: list[str]
    has_more: bool
    total: int | None
    clipped: frozenset[int]
    """The numbers of the lines that were too long to show whole."""
    source: TextFile | None = None
    """The whole file, if it is one that can be edited."""
    remark: str = ""
    """What a reader must know of how the file was read."""


def read_page(
    path: Path, offset: int, limit: int, budget: int, encodings: Sequence[str], encoding: str = ""
) -> Page:
    """Return up to `limit` lines and about `budget` bytes, from line `offset`."""
    if is_document(path):
        return _page_of_text(extract_text(path), offset, limit, budget)
    with path.open("rb") as file:
        size, opening = os.fstat(file.fileno()).st_size, file.read(8000)
        if is_binary(opening, encoding) or (size > MAX_BYTES and opening.startswith(WIDE_MARKS)):
            raise ToolError(
                tr_both("It is a binary file of {size:,} bytes. Inspect it with a command.", size=size)
            )
        if size > MAX_BYTES:
            return _page(file, size, offset, limit, budget, None, [encoding] if encoding else encodings)
        source = open_text(path, opening + file.read(MAX_BYTES), encodings, encoding)
    page = _page_of_text(STRAY_BYTE.sub("\ufffd", source.text), offset, limit, budget)
    return page._replace(source=source, remark=_remark(source))


def _remark(source: TextFile) -> str:
    if isinstance(source, Notebook):
        return HOW_TO_EDIT
    if STRAY_BYTE.search(source.text):
        return f"[Encoding: {source.encoding}, but for stray bytes, shown as \ufffd. An edit keeps them.]"
    return _name_encoding(source.encoding, source.is_guess)


def _name_encoding(encoding: str, is_guess: bool) -> str:
    if is_guess:
        return (
            f'[Encoding: {encoding}, by a guess. If the text is garbled, read it again with encoding="NAME".]'
        )
    return "" if encoding == "utf-8" else f"[Encoding: {encoding}.]"


def _page_of_text(text: str, offset: int, limit: int, budget: int) -> Page:
    data = (LINE_END.sub("\n", text) if "\r" in text else text).encode(errors="replace")
    total = data.count(b"\n")
    if data and not data.endswith(b"\n"):
        total += 1
    offset = max(total + offset + 1, 1) if offset < 0 else offset
    return _page(io.BytesIO(data), len(data), offset, limit, budget, total, ())


def _page(
    file: BinaryIO,
    size: int,
    offset: int,
    limit: int,
    budget: int,
    total: int | None,
    encodings: Sequence[str],
) -> Page:
    offset = offset or 1
    file.seek(_start_from_end(file, size, -offset) if offset < 0 else _start_of_line(file, offset))
    longest = max(budget, LONGEST_LINE) if limit == 1 else LONGEST_LINE
    lines: list[bytes] = []
    clipped = set()
    while len(lines) < limit and budget > 0 and (line := file.readline(longest)):
        if not line.endswith(b"\n") and (skipped := _skip_line(file)):
            clipped.add(offset + len(lines))
            # Whatever is not ASCII at the cut may be half a character.
            whole = line.rstrip(bytes(range(128, 256))) or line.decode(errors="ignore").encode()
            line = whole + b" [... line clipped, %d more bytes]\n" % (skipped + len(line) - len(whole))
        lines.append(line)
        budget -= len(line) + 6
    if not lines and offset > 1:
        if not total:
            raise ToolError(tr_both("There is no line {line}: the file has fewer lines.", line=offset))
        raise ToolError(
            tr_both("There is no line {line}: the file has {count} lines.", line=offset, count=total)
        )
    text, encoding, is_guess = decode_lines(b"".join(lines), encodings)
    shown = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if lines else []
    remark = _name_encoding(encoding, is_guess)
    return Page(offset, shown, bool(file.read(1)), total, frozenset(clipped), remark=remark)


def _skip_line(file: BinaryIO) -> int:
    skipped = 0
    while rest := file.readline(BLOCK):
        skipped += len(rest)
        if rest.endswith(b"\n"):
            break
    return skipped


def _start_of_line(file: BinaryIO, line: int) -> int:
    position, ends = file.seek(0), line - 1
    while ends and (block := file.read(BLOCK)):
        if (count := block.count(b"\n")) >= ends:
            return position + len(block) - len(block.split(b"\n", ends)[-1])
        position, ends = position + len(block), ends - count
    return position


def _start_from_end(file: BinaryIO, size: int, lines: int) -> int:
    end = size - 1  # the last byte ends the last line, whatever it is
    while end > 0:
        start = file.seek(max(end - BLOCK, 0))
        block = file.read(end - start)
        if (count := block.count(b"\n")) >= lines:
            return start + len(block.rsplit(b"\n", lines)[0]) + 1
        end, lines = start, lines - count
    return 0
