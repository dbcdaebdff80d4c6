"""A text file as bytes that can be spliced, whatever its encoding and line ends."""

import codecs
import contextlib
import os
import re
import stat
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from handrail.core.decoding import decode
from handrail.core.errors import ToolError

MAX_BYTES = 20_000_000
LINE_END = re.compile(r"\r\n|\n|\r")
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Splice(NamedTuple):
    """`text` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def common_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many lines the two start with alike."""
    differing = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000] and not data.startswith(WIDE_MARKS)


class TextFile:
    def __init__(self, data: bytes, encodings: Sequence[str]) -> None:
        if is_binary(data):
            raise ToolError("It is a binary file, not text.")
        self.data = data
        self.encoding = decode(data, encodings).encoding if data else encodings[0]
        self._errors = "surrogatepass" if data.startswith(WIDE_MARKS) else "surrogateescape"
        try:
            text = data.decode(self.encoding, self._errors)
        except (UnicodeError, LookupError):
            raise ToolError(f"It is not valid {self.encoding}, so it cannot be changed safely.") from None
        self.text = text.removeprefix("\ufeff")
        self._bom = data[: self._size("\ufeff")] if text != self.text else b""
        self._is_guessed = not self._bom and self.encoding not in encodings

    def spliced(self, splices: Sequence[Splice]) -> bytes:
        """Every byte outside the splices is copied from the original, never encoded anew."""
        if len(self._bom) + self._size(self.text) != len(self.data):
            raise ToolError(
                f"Positions in this {self.encoding} file cannot be told exactly, so it was left alone."
            )
        pieces, character, byte = [self._bom], 0, len(self._bom)
        for start, end, text in splices:
            kept = self._size(self.text[character:start])
            pieces += [self.data[byte : byte + kept], self._encoded(text)]
            character, byte = end, byte + kept + self._size(self.text[start:end])
        return b"".join([*pieces, self.data[byte:]])

    def replaced(self, text: str) -> bytes:
        """New content with this file's encoding, BOM and usual line end."""
        for ending, _ in Counter(LINE_END.findall(self.text)).most_common(1):
            text = LINE_END.sub(ending, text)
        return self._bom + self._encoded(text.removeprefix("\ufeff"))

    def _size(self, text: str) -> int:
        return len(text.encode(self.encoding, self._errors))

    def _encoded(self, text: str) -> bytes:
        if self._is_guessed and not text.isascii():
            raise ToolError(
                "Its encoding is not known, so only ASCII can be added. The user can name it with --encoding."
            )
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in {self.encoding}, which cannot hold {text[error.start]!r}. Nothing was changed."
            ) from None


def load(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ToolError("It is a folder, pipe or device, not a file.")
    if status.st_size > MAX_BYTES:
        raise ToolError(f"It is over {MAX_BYTES // 10**6} MB, too large to edit. Use a command such as sed.")
    return path.read_bytes()


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """A kill or a full disk leaves the old file whole. Its owner stays, and its mode unless `mode` is given."""
    old = path.stat() if path.is_file() else None
    mode = stat.S_IMODE(old.st_mode) if old and mode is None else mode
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".handrail-{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if old:
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
