"""A question as it is being answered, with keys that could as well be meant for the input box."""

import asyncio
import time
from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer

from handrail.core.approval import Answer, Question
from handrail.core.language import tr
from handrail.shells.tty.approval import PAUSE_SECONDS, answers, as_key
from handrail.shells.tty.styles import can_page, choices


class Asking:
    """A key answers only between two pauses, so the first letter of a sentence never does."""

    def __init__(self, question: Question, box: Buffer, page: Callable[[Sequence[str]], None]) -> None:
        self.question = question
        self.answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.is_advising = False
        self._box = box
        self._page = page
        self._draft = self._held_key = ""
        self._last_key = time.monotonic()

    @property
    def line(self) -> tuple[str, str]:
        if self.is_advising:
            return "class:question", tr("What should it do instead?")
        return "class:question" if self._is_armed else "class:dim", choices(self.question, has_pager=True)

    @property
    def _is_armed(self) -> bool:
        return time.monotonic() - self._last_key > PAUSE_SECONDS

    def press(self, typed: str) -> None:
        key, was_armed = as_key(typed), self._is_armed
        self.disarm()
        if was_armed and key == "t":
            self.is_advising, self._draft, self._box.text = True, self._box.text, ""
        elif was_armed and (key in answers(self.question) or (key == "v" and can_page(self.question))):
            self._held_key = typed
            asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._answer_if_alone)
        else:
            self.release_key()
            self._box.insert_text(typed if typed.isprintable() else "")

    def disarm(self) -> None:
        """Wait for another pause."""
        self._last_key = time.monotonic()

    def release_key(self) -> None:
        """Put a key that might have answered in the box, since more has followed it."""
        self._box.insert_text(self._held_key)
        self._held_key = ""

    def settle(self, answer: Answer) -> None:
        if not self.answered.done():
            self.answered.set_result(answer)

    def close(self) -> None:
        self._held_key = ""
        if self.is_advising:
            self._box.text = self._draft

    def _answer_if_alone(self) -> None:
        key, self._held_key = as_key(self._held_key), ""
        if key == "v":
            self._page([self.question.detail])
        elif key:
            self.settle(answers(self.question)[key])
