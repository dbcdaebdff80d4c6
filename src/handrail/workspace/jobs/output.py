"""A command's output: its two ends in memory, and the rest in a capped file."""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from handrail.core.decoding import decode_lines
from handrail.core.text import error_lines

END_BYTES = 8000
ERROR_CHARACTERS = 2000
SEARCHED_BYTES = 20_000_000
"""Error lines are looked for this far into a stream, so that a flood costs no more than reading it."""
LOG_BYTES = 50_000_000
LONGEST_LINE = 2_000_000
LIVE_BYTES = 8000
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][A-Z0-9]|[@-Z\\^_=>78])")
_REDRAW = re.compile(r"\x1b\[[01]?G")


def plain(text: str) -> str:
    """`text` without colour codes, and with only the last drawing of a line that was redrawn."""
    lines = _ESCAPE.sub("", _REDRAW.sub("\r", text)).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class Live:
    """Output as it comes, in pieces that `continued` joins. A flood is thinned."""

    def __init__(self, encodings: Sequence[str]) -> None:
        self.waiting = b""
        self._encodings = encodings
        self._whole_characters = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._line_start = ""

    def add(self, data: bytes) -> None:
        self.waiting = (self.waiting + data)[-LIVE_BYTES:]

    def take(self) -> str:
        data = self._whole_characters.decode(self.waiting).encode(errors="surrogateescape")
        text = _REDRAW.sub("\r", self._line_start + decode_lines(data, self._encodings).text)
        self.waiting, self._line_start = b"", "\r" if text.endswith("\r") else ""
        is_redrawn = "\r" in text.partition("\n")[0].rstrip("\r")
        return "\r" + plain(text) if is_redrawn else plain(text)


class Ends:
    """The first and last bytes of a stream, and the error lines between them."""

    def __init__(self) -> None:
        self.head, self.tail, self.size = b"", b"", 0
        self._errors = ""

    def add(self, data: bytes) -> None:
        room = END_BYTES - len(self.head)
        self.head += data[:room]
        rest = self.tail + data[room:]
        self.tail = rest[-END_BYTES:]
        has_room = len(self._errors) < ERROR_CHARACTERS - 300
        if len(rest) > END_BYTES and has_room and self.size < SEARCHED_BYTES:
            if self.size <= 2 * END_BYTES:  # the first cut is inside the head's last line
                rest = self.head.rpartition(b"\n")[2] + rest
            end = rest.find(b"\n", len(rest) - END_BYTES)
            passing = (rest if end < 0 else rest[:end]).decode(errors="surrogateescape")
            self._errors = error_lines(self._errors + _ESCAPE.sub("", passing), ERROR_CHARACTERS)
        self.size += len(data)

    def text(self, encodings: Sequence[str], where: str) -> str:
        if self.size <= 2 * END_BYTES:
            return plain(decode_lines(self.head + self.tail, encodings).text).strip("\n") if self.size else ""
        # Cut at an ASCII space or line end, which is never inside a character.
        head = self.head.rpartition(b"\n")[0] or self.head.rpartition(b" ")[0] or self.head
        tail = re.sub(rb"\A[^\n]*\n(?=.)|\A[^\s]+\s(?=.)", b"", self.tail)
        gap = f"[… {self.size - len(head) - len(tail):,} bytes left out. {where} …]"
        if self._errors:
            errors = decode_lines(self._errors.encode(errors="surrogateescape"), encodings).text
            gap += f"\n[Among them:\n{plain(errors)}…]"
        first, last = (plain(decode_lines(part, encodings).text).strip("\n") for part in (head, tail))
        return f"{first}\n{gap}\n{last}"


class Capture:
    """Collects a command's output. `mask` gets whole lines, before they are cut or logged."""

    def __init__(
        self, path: Path, encodings: Sequence[str], mask: Callable[[bytes], bytes] | None = None
    ) -> None:
        self.live = Live(encodings)
        self._mask = mask
        self._last_line = b""
        """Held back from `mask` until it ends, or the output is read."""
        self._path = path
        self._encodings = encodings
        self._all, self._new = Ends(), Ends()
        self._log: int | None = None
        self._logged = 0
        self._rotated = False
        self._log_error = ""

    def add(self, data: bytes) -> bytes:
        """Keep more output, and return what may be shown of it now."""
        if self._mask:
            lines, end, self._last_line = (self._last_line + data).rpartition(b"\n")
            data = self._mask(lines + end)
        self._keep(data)
        if len(self._last_line) > LONGEST_LINE:
            self._flush()
        return data

    def _flush(self) -> None:
        if self._mask and self._last_line:
            self._keep(self._mask(self._last_line))
            self._last_line = b""

    def _keep(self, data: bytes) -> None:
        if self._all.size + len(data) > 2 * END_BYTES and not self._log_error:
            try:
                self._write(data)
            except OSError as error:  # the log ends here, since writing more would hide a gap in it
                self._log_error = error.strerror or str(error)
        self._all.add(data)
        self._new.add(data)

    def take_new(self) -> str:
        self._flush()
        new, self._new = self._new, Ends()
        return new.text(self._encodings, self._where)

    def everything(self) -> str:
        self._flush()
        return self._all.text(self._encodings, self._where)

    def whole(self, most_bytes: int) -> str:
        """The output with no gap in it, from the log if there is one. Past the limit, only its end."""
        self._flush()
        with contextlib.suppress(OSError):
            if self._logged and not self._log_error:
                # A command may have put a link or a pipe in the log's place.
                with open(os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    file.seek(max(self._logged - most_bytes, 0))
                    return plain(decode_lines(file.read(most_bytes), self._encodings).text)
        return self.everything()

    def close(self) -> None:
        self._flush()
        if self._log is not None:
            os.close(self._log)
            self._log = None

    @property
    def _where(self) -> str:
        """Where the model finds what was left out, and how much of it."""
        if self._log_error and not self._logged:
            return f"They could not be saved: {self._log_error}."
        if self._log_error:
            return f"The log {self._path} is cut short after {self._logged:,} bytes: {self._log_error}."
        part = "latest" if self._rotated else "whole"
        return f"The {part} output is in {self._path}: use read or grep."

    def _write(self, data: bytes) -> None:
        if self._log is None:
            self._log = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
            data = self._all.head + self._all.tail + data
        if self._logged > LOG_BYTES:
            os.ftruncate(self._log, 0)
            self._logged, self._rotated = 0, True
        while data:  # a disk that is nearly full takes only a part
            written = os.write(self._log, data)
            self._logged += written
            data = data[written:]
