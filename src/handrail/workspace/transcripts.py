"""UTF-8 copies of the files that ripgrep would misread: legacy encodings, bare CR line ends, documents."""

import re
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from handrail.core.decoding import PREFERRED, decode_lines
from handrail.core.errors import ToolError
from handrail.workspace.extraction import extract_text, is_document
from handrail.workspace.textfile import LINE_END, WIDE_MARKS, is_binary

NEEDS_TRANSCRIPT = (
    r"(?-u)(^|[\x00-\x7f])[\x80-\xc1]|[\xf5-\xff]|[\xc2-\xf4]([\x00-\x7f\xc2-\xff]|$)|\r[^\r\n]"
)
"""For ripgrep: bytes that are not UTF-8, or a CR that ends a line by itself."""
SECONDS = 15
BLOCK = 1 << 20


def transcribe(
    files: Sequence[Path], folder: Path, encodings: Sequence[str], pattern: str
) -> tuple[dict[Path, Path], list[Path]]:
    """Copy the files into `folder`. Return each copy with its source, and the files that could not be read in time."""
    sources, unread = {}, []
    deadline = time.monotonic() + SECONDS
    for number, file in enumerate(files):
        copy = folder / str(number)
        try:
            with copy.open("w", encoding="utf-8", errors="replace") as output:
                for text in _texts(file, encodings, pattern, deadline):
                    output.write(LINE_END.sub("\n", text))
                if output.tell():
                    sources[copy] = file
        except (OSError, EOFError, zlib.error, ToolError):
            unread.append(file)
    return sources, unread


def _texts(path: Path, encodings: Sequence[str], pattern: str, deadline: float) -> Iterator[str]:
    if is_document(path):
        yield extract_text(path)
        return
    import gzip

    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        if is_binary(opening := file.read(BLOCK)) or opening.startswith(WIDE_MARKS):
            return  # ripgrep itself reads these, if they are UTF-16 or packed in another way
        block = opening + file.readline(BLOCK)
        while block:
            if time.monotonic() > deadline:
                raise TimeoutError
            yield _decoded(block, encodings, pattern)
            block = file.read(BLOCK) + file.readline(BLOCK)


def _decoded(data: bytes, encodings: Sequence[str], pattern: str) -> str:
    """A few characters fit several encodings, so one in which the pattern's words occur beats a guess."""
    text, _, is_guess = decode_lines(data, encodings)
    words = re.findall(r"[^\x00-\x7f]{2,}", pattern)
    if is_guess and not any(word in text for word in words):
        for name in encodings or PREFERRED:
            if any(_occurs(word, name, data) for word in words):
                return decode_lines(data, [name]).text
    return text


def _occurs(word: str, encoding: str, data: bytes) -> bool:
    try:
        return word.encode(encoding) in data
    except UnicodeEncodeError:
        return False
