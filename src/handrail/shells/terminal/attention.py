"""The terminal's title and bell, for a user who is looking at another window."""

import time
from collections.abc import Callable

from handrail.conversation.updates import Answered, Asked, Update
from handrail.core.events import TurnResult, TurnStarted
from handrail.core.language import tr
from handrail.core.text import printable

LONG_TURN_SECONDS = 10
BELL, SAVE_TITLE, RESTORE_TITLE = "\a", "\x1b[22;2t", "\x1b[23;2t"


class Attention:
    def __init__(
        self,
        write: Callable[[str], None],
        folder: str,
        rings: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._write = write
        self._name = " ".join(printable(f"handrail · {folder}").split())
        self._rings = rings
        self._clock = clock
        self._began: float | None = None
        write(SAVE_TITLE)
        self._title("")

    def observe(self, update: Update) -> None:
        match update:
            case TurnStarted():
                self._began = self._clock()
                self._title(tr("Working"))
            case Asked():
                self._title(tr("Waiting for you"))
                self._ring()
            case Answered():
                self._title("" if self._began is None else tr("Working"))
            case TurnResult(status) if self._began is not None:
                seconds, self._began = self._clock() - self._began, None
                self._title(tr("Done") if status == "done" else tr("Stopped"))
                if seconds >= LONG_TURN_SECONDS and status != "interrupted":
                    self._ring()

    def close(self) -> None:
        # It is cleared first, for terminals that keep no earlier title.
        self._write(f"\x1b]2;\x1b\\{RESTORE_TITLE}")

    def _title(self, state: str) -> None:
        self._write(f"\x1b]2;{' · '.join(filter(None, [state, self._name]))}\x1b\\")

    def _ring(self) -> None:
        if self._rings:
            self._write(BELL)
