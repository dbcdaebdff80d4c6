"""A text file as bytes that can be spliced, whatever its encoding and line ends."""

import codecs
import contextlib
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from handrail.core.decoding import MAX_STRAY_BYTES, declared_encoding, decode, encoding_of
from handrail.core.errors import ToolError
from handrail.core.language import tr_both

MAX_BYTES = 20_000_000
LINE_END = re.compile(r"\r\n|\n|\r")
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
WIDE_ENCODINGS = ("utf-16", "utf-32")
MAX_START_BYTES = 2_000_000
STRAY_BYTE = re.compile("[\udc80-\udcff]")
DEPENDENCY_FOLDERS = {"node_modules", "site-packages", ".venv", "venv", ".pixi", ".conda", ".pnpm-store"}
"""Package managers fill these with hard links to a store that other projects share."""
_BLOCK = 1 << 20


class Splice(NamedTuple):
    """`text` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + text.count("\r", 0, position) - text.count("\r\n", 0, position) + 1


def is_binary(data: bytes, encoding: str = "") -> bool:
    return b"\0" in data[:8000] and not (data.startswith(WIDE_MARKS) or encoding.startswith(WIDE_ENCODINGS))


def known_encoding(name: str) -> str:
    """Return Python's name for an encoding that the model gave."""
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ToolError(
            tr_both("{name!r} is not an encoding. Give one such as utf-8, gbk, big5 or cp1252.", name=name)
        ) from None
    return codecs.lookup(name).name


class TextFile:
    def __init__(self, data: bytes, encodings: Sequence[str] = (), encoding: str = "") -> None:
        """`encoding` overrules the guess, though not a BOM. `encodings` are the user's preference."""
        if is_binary(data, encoding):
            raise ToolError(tr_both("It is a binary file, not text."))
        self.data = data
        self._encodings = encodings
        if encoding and not data.startswith((codecs.BOM_UTF8, *WIDE_MARKS)):
            self.encoding, self.is_guess = encoding.removesuffix("-sig"), False
        else:
            self.encoding, self.is_guess = encoding_of(data, encodings)
        self._is_named = bool(encoding)
        self._errors = "surrogatepass" if self.encoding.startswith(WIDE_ENCODINGS) else "surrogateescape"
        try:
            text = data.decode(self.encoding, self._errors)
        except UnicodeError:
            raise ToolError(
                tr_both("It is not valid {encoding}, so it cannot be changed safely.", encoding=self.encoding)
            ) from None
        self.text = text.removeprefix("\ufeff")
        self._bom = "\ufeff".encode(self.encoding) if len(text) != len(self.text) else b""
        if encoding and len(STRAY_BYTE.findall(text)) > MAX_STRAY_BYTES:
            likely, _ = encoding_of(data, encodings)
            if likely != self.encoding:
                raise ToolError(
                    tr_both(
                        "It is not valid {encoding}. It looks like {likely}.",
                        encoding=self.encoding,
                        likely=likely,
                    )
                )

    def spliced(self, splices: Sequence[Splice]) -> "TextFile":
        """Return the changed file. Every byte outside the splices is copied, never encoded anew."""
        if len(self._bom) + self._size(0, len(self.text)) != len(self.data):
            raise ToolError(
                tr_both(
                    "Positions in this {encoding} file cannot be told exactly, so it was left alone.",
                    encoding=self.encoding,
                )
            )
        encoding = self._encoding_for("".join(splice.text for splice in splices))
        pieces: list[bytes | memoryview] = [self._bom]
        data, character, byte = memoryview(self.data), 0, len(self._bom)
        for start, end, text in splices:
            kept = self._size(character, start)
            pieces += [data[byte : byte + kept], _encoded(text, encoding)]
            character, byte = end, byte + kept + self._size(start, end)
        return self._successor(b"".join([*pieces, data[byte:]]), encoding)

    def replaced(self, text: str, encoding: str = "") -> "TextFile":
        """Return new content with this file's line ends, encoding and BOM, unless it plainly asks for others."""
        if "\r\n" not in text or re.search(r"(?<!\r)\n", text):
            for ending, _ in Counter(LINE_END.findall(self.text)).most_common(1):
                text = LINE_END.sub(ending, text)
        if self._bom:
            text = text.removeprefix("\ufeff")
        elif not encoding and (declared := declared_encoding(text)) != declared_encoding(self.text):
            encoding = declared or "utf-8"
        if encoding and not self.encoding.startswith(encoding):
            return self._successor(_encoded(text, encoding), encoding)
        encoding = self.encoding if encoding else self._encoding_for(text)
        return self._successor(self._bom + _encoded(text, encoding), encoding)

    def is_misdeclared(self) -> bool:
        declared = declared_encoding(self.text)
        return bool(declared) and not self._bom and self.data.decode(declared, "replace") != self.text

    def _successor(self, data: bytes, encoding: str) -> "TextFile":
        if is_binary(data, encoding):
            raise ToolError(tr_both("The new text holds a NUL character, which would make it a binary file."))
        return TextFile(data, self._encodings, "" if data.isascii() and b"\0" not in data else encoding)

    def _encoding_for(self, text: str) -> str:
        """The encoding to write `text` in. For an ASCII file, that is the one that it declares."""
        if self._is_named or text.isascii() or not self.data.isascii():
            return self.encoding
        return declared_encoding(self.text) or self.encoding

    def _size(self, start: int, end: int) -> int:
        blocks = (self.text[at : min(at + _BLOCK, end)] for at in range(start, end, _BLOCK))
        return sum(len(block.encode(self.encoding, self._errors)) for block in blocks)


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ToolError(
            tr_both(
                "The file is in {encoding}, which cannot hold {character!r}. Nothing was changed.",
                encoding=encoding,
                character=text[error.start],
            )
        ) from None


def load(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(tr_both("It is a folder, pipe or device, not a file."))
    if status.st_size > MAX_BYTES:
        raise ToolError(
            tr_both(
                "It is over {size} MB, too large to edit. Use a command such as sed.", size=MAX_BYTES // 10**6
            )
        )
    return path.read_bytes()


def start_of(path: Path) -> str | None:
    """The text of a file's first megabytes. None if it is no regular file, or cannot be read."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return decode(file.read(MAX_START_BYTES)).text
    return None


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Replace a file so that a full disk leaves the old one whole, as does a kill unless it has hard links.

    Its owner, extended attributes and hard links stay, and its mode unless `mode` is given.
    """
    old = path.lstat() if path.is_file() and not path.is_symlink() else None
    if old and old.st_nlink > 1 and DEPENDENCY_FOLDERS.isdisjoint(path.parts) and os.access(path, os.W_OK):
        _write_in_place(path, data, old.st_size)
        if mode is not None:
            path.chmod(mode)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".handrail-{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if old:
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                shutil.copystat(path, draft)
                os.utime(draft)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_in_place(path: Path, data: bytes, old_size: int) -> None:
    """Overwrite the file. It grows first, so that a full disk is met before any old byte is lost."""
    try:
        with path.open("ab") as file:
            file.write(data[old_size:])
    except OSError:
        os.truncate(path, old_size)
        raise
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
