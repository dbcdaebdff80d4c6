"""The append-only record of a conversation, as JSON Lines. Resume, the log and the web page all read it."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import Event, Notice, Transient, TurnResult
from handrail.core.hooks import Hook
from handrail.core.messages import UserMessage
from handrail.core.text import Redactor
from handrail.core.turn import Turn

FORMAT = 1


class Entry(msgspec.Struct):
    format: int
    time: float
    event: Event


class Listing(NamedTuple):
    id: str
    title: str


_decoder = msgspec.json.Decoder(Entry)
_FORMAT = re.compile(rb'\{\s*"format":\s*(\d+)')


class Journal(Hook):
    """Holds a lock on its file, so that two processes never write one journal."""

    def __init__(self, path: Path, redact: Redactor) -> None:
        self.path = path
        self._redact = redact
        self._descriptor: int | None = None
        self._unwritten = bytearray()
        self._trouble = ""

    def open(self) -> None:
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise HandrailError(f"Conversation {self.path.stem} is open in another handrail.") from None
        self._descriptor = descriptor
        if (size := os.fstat(descriptor).st_size) and os.pread(descriptor, 1, size - 1) != b"\n":
            self._unwritten[:0] = b"\n"  # a crash tore the last line

    def observe(self, event: Event) -> None:
        if isinstance(event, Transient):
            return
        line = msgspec.json.encode(Entry(FORMAT, round(time.time(), 3), event)).decode()
        self._unwritten += self._redact(line).encode() + b"\n"
        if self._descriptor is not None or isinstance(event, UserMessage):  # no words, no file
            self._flush()

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        if self._trouble:
            turn.emit(
                Notice(f"The conversation could not be saved ({self._trouble}); it goes on.", "warning")
            )
        return result

    async def aclose(self) -> None:
        if self._descriptor is not None:
            self._flush()
            os.close(self._descriptor)
            self._descriptor = None

    def _flush(self) -> None:
        """What a full disk refuses is kept, and written once there is room."""
        try:
            if self._descriptor is None:
                for folder in reversed(self.path.parents):
                    folder.mkdir(0o700, exist_ok=True)
                self.open()
            assert self._descriptor is not None
            while self._unwritten:
                del self._unwritten[: os.write(self._descriptor, self._unwritten)]
            self._trouble = ""
        except OSError as error:
            self._trouble = str(error.strerror)


def read_entries(path: Path) -> Iterator[Entry]:
    """Every whole entry. A line that a crash tore is passed over."""
    with path.open("rb") as file:
        for line in file:
            if (stated := _FORMAT.match(line)) and int(stated[1]) > FORMAT:
                raise SettingsError(f"{path} was written by a newer handrail. Upgrade to open it.")
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield _decoder.decode(line)


class Journals:
    """One workspace's conversations."""

    def __init__(self, project_dir: Path) -> None:
        self._folder = project_dir / "conversations"

    def new(self) -> Path:
        return self.path(f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")

    def path(self, id: str) -> Path:
        return self._folder / f"{id}.jsonl"

    def find(self, id: str | None) -> Path:
        """The conversation whose id starts or ends with `id`; the latest for None."""
        paths = self._paths()
        if id is None:
            if not paths:
                raise SettingsError("There is no earlier conversation in this folder.")
            return paths[0]
        found = [path for path in paths if path.stem.startswith(id) or path.stem.endswith(id)]
        if len(found) != 1:
            amount = "Several conversations match" if found else "No conversation in this folder matches"
            raise SettingsError(f"{amount} {id}. `handrail log` lists them.")
        return found[0]

    def list(self) -> list[Listing]:
        """The latest first."""
        return [Listing(path.stem, _title(path)) for path in self._paths()]

    def _paths(self) -> tuple[Path, ...]:
        return tuple(sorted(self._folder.glob("*.jsonl"), key=lambda path: -path.stat().st_mtime_ns))


def _title(path: Path) -> str:
    try:
        events: Iterable[Event] = (entry.event for entry in read_entries(path))
        words = next((event.text for event in events if isinstance(event, UserMessage)), "")
    except SettingsError:
        return "(from a newer handrail)"
    return " ".join(words[:400].split())[:100]
