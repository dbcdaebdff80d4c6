"""The append-only record of a conversation, as JSON Lines. Resume, the log and the web page all read it."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import (
    Decision,
    Event,
    Notice,
    OwnCommand,
    Queued,
    Retrying,
    Started,
    TakenBack,
    Transient,
    TurnResult,
)
from handrail.core.hooks import Hook
from handrail.core.language import remember, tr, tr_lines
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.core.redaction import Redactor
from handrail.core.shrink import unsigned
from handrail.core.text import encodable
from handrail.core.turn import Turn
from handrail.project.migrate import FromFormat1

FORMAT = 2


class Entry(msgspec.Struct, omit_defaults=True):
    format: int
    time: float
    event: Event
    translations: dict[str, str] = {}
    """How the event's English was shown to the user. A finished sentence cannot be looked up in the catalog."""
    changed: dict[str, Any] | None = None
    """With a `Started`: all that /set has changed from then on. None leaves that as it was."""


_decoder = msgspec.json.Decoder(Entry)
_FORMAT = re.compile(rb'\{\s*"format":\s*(\d+)')


class Journal(Hook):
    """Appends every event to a file, which it locks so that two processes never write one journal."""

    def __init__(self, path: Path, redact: Redactor) -> None:
        self.path = path
        self.changed: dict[str, Any] | None = None
        """What /set has changed, which is stored with each `Started`."""
        self.overruled: dict[str, Any] = {}
        """What /set had changed and a flag overrules in this run. It is stored too, for the next."""
        self._redact = redact
        self._descriptor: int | None = None
        self._unwritten = bytearray()
        self._trouble = ""
        self._is_edited = False
        """A reply was masked, which voids its signature and those after it."""

    def open(self) -> None:
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise HandrailError(
                tr("Conversation {stem} is open in another handrail.", stem=self.path.stem)
            ) from None
        self._descriptor = descriptor
        if (size := os.fstat(descriptor).st_size) and os.pread(descriptor, 1, size - 1) != b"\n":
            self._unwritten[:0] = b"\n"  # a crash tore the last line

    def observe(self, event: Event) -> None:
        if isinstance(event, Transient):
            return
        masked: Event = event
        if not isinstance(event, ToolResult | Decision):  # the agent has masked all of these
            masked = self._redact.throughout(event)
        if isinstance(masked, AssistantMessage) and (masked is not event or self._is_edited):
            masked, self._is_edited = unsigned(masked), True
        changed = None
        if isinstance(event, Started):
            both = None if self.changed is None else self.overruled | self.changed
            plain = msgspec.to_builtins(both, enc_hook=lambda path: encodable(str(path)))
            changed = self._redact.throughout(plain)
        self._unwritten += encode(masked, time.time(), changed)
        # The file is created when the user first says or runs something.
        if self._descriptor is not None or isinstance(event, UserMessage | OwnCommand | Queued | TakenBack):
            self._flush()

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        if self._trouble:
            turn.emit(
                Notice(
                    tr("The conversation could not be saved ({trouble}); it goes on.", trouble=self._trouble),
                    "warning",
                )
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


def is_held(path: Path) -> bool:
    """Whether a handrail has the journal open."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def encode(event: Event, when: float, changed: dict[str, Any] | None = None) -> bytes:
    """One line of a journal."""
    lines = (line for text in _said_to_both(event) for line in text.split("\n"))
    translations = {line: twin for line in lines if (twin := tr_lines(line)) != line}
    return msgspec.json.encode(Entry(FORMAT, round(when, 3), event, translations, changed)) + b"\n"


def _said_to_both(event: Event) -> list[str]:
    match event:
        case Decision():
            return [event.reason, event.remedy]
        case TurnResult():
            return [event.error or "", event.advice.cause if event.advice else ""]
        case Notice(text, _, advice):
            return [text, advice.cause if advice else ""]
        case Retrying(text) | ToolResult(output=text) | UserMessage(text):
            return [text]
    return []


def read_entries(path: Path, *only: str) -> Iterator[Entry]:
    """Yield every whole entry in the current format, or those of the types `only`. A torn line is passed over."""
    migrate, wanted = FromFormat1(), [f'"type":"{kind}"'.encode() for kind in only]
    with path.open("rb") as file:
        for line in file:
            if wanted and not any(mark in line[:80] for mark in wanted):
                continue
            if (stated := _FORMAT.match(line)) and int(stated[1]) > FORMAT:
                raise SettingsError(
                    tr("{path} was written by a newer handrail. Upgrade to open it.", path=path)
                )
            try:
                entry = _decoder.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            remember(entry.translations)
            if entry.format == FORMAT:
                yield entry
            else:
                yield from (Entry(FORMAT, entry.time, event) for event in migrate(entry.event, entry.time))
