"""A page of a text file of any size."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from handrail.core.decoding import decode
from handrail.core.errors import ToolError
from handrail.workspace.textfile import MAX_BYTES, WIDE_MARKS, is_binary

LONGEST_LINE = 2000
BLOCK = 1 << 20


class Page(NamedTuple):
    first: int
    """Negative in a file too large to count: it is then counted from the end."""
    lines: list[str]
    has_more: bool
    total: int | None


def read_page(path: Path, offset: int, limit: int, budget: int, encodings: Sequence[str]) -> Page:
    """Up to `limit` lines and about `budget` bytes, from line `offset`."""
    with path.open("rb") as raw:
        size, opening = os.fstat(raw.fileno()).st_size, raw.read(8000)
        if is_binary(opening) or (size > MAX_BYTES and opening.startswith(WIDE_MARKS)):
            raise ToolError(f"It is a binary file of {size:,} bytes. Inspect it with a command.")
        file: BinaryIO = raw
        total = None
        if size <= MAX_BYTES:  # decoded whole, as an edit will decode it
            data = opening + raw.read(MAX_BYTES)
            text = decode(data, encodings).text if data else ""
            total = text.count("\n") + (text[-1:] not in ("", "\n"))
            file, encodings = io.BytesIO(text.encode(errors="replace")), ("utf-8",)
            offset = max(total + offset + 1, 1) if offset < 0 else offset
        offset = offset or 1
        file.seek(_start_from_end(file, size, -offset) if offset < 0 else _start_of(file, offset))
        lines: list[bytes] = []
        while len(lines) < limit and budget > 0 and (line := _next_line(file)):
            lines.append(line)
            budget -= len(line) + 6
        if not lines and offset > 1:
            raise ToolError(f"There is no line {offset}: the file has {total or 'fewer'} lines.")
        shown = decode(b"".join(lines), encodings).text.removesuffix("\n").split("\n") if lines else []
        return Page(offset, [line.removesuffix("\r") for line in shown], bool(file.read(1)), total)


def _next_line(file: BinaryIO) -> bytes:
    line = file.readline(LONGEST_LINE)
    if line.endswith(b"\n") or len(line) < LONGEST_LINE:
        return line
    skipped = 0
    while rest := file.readline(BLOCK):
        skipped += len(rest)
        if rest.endswith(b"\n"):
            break
    # Whatever is not ASCII at the cut may be half a character.
    whole = line.rstrip(bytes(range(128, 256))) or line.decode(errors="ignore").encode()
    return whole + b" [... line clipped, %d more bytes]\n" % (skipped + len(line) - len(whole))


def _start_of(file: BinaryIO, line: int) -> int:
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
