"""The few lines at the bottom that redraw: live output, the input and the status. All else is scrollback."""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from handrail.conversation.inbox import is_message
from handrail.conversation.updates import Menu, Option
from handrail.core.approval import Answer, Question
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.shells.terminal.pastes import Folds, PasteAwareInput
from handrail.shells.terminal.picker import Picker
from handrail.shells.tty.approval import PAUSE_SECONDS, answers, as_key
from handrail.shells.tty.styles import can_page, choices

T = TypeVar("T")
STYLE = Style.from_dict(
    {
        "fold": "ansicyan underline",
        "dim": "ansibrightblack",
        "prompt": "ansicyan bold",
        "question": "ansiyellow bold",
    }
)
AT_ONCE = ("\x1b[?2026h", "\x1b[?2026l")
"""Between these, a terminal that knows them shows nothing half drawn."""


class Owner(Protocol):
    @property
    def is_busy(self) -> bool: ...
    def live(self) -> list[tuple[str, str]]: ...
    def status(self) -> str: ...
    def submit(self, text: str, shown: str) -> None: ...
    def toggle_planning(self) -> None: ...
    def page(self, diffs: Sequence[str]) -> None: ...
    def edit_input(self, text: str) -> None: ...
    def interrupt(self) -> None: ...
    def offer_rewind(self) -> None: ...


class Screen:
    def __init__(self, owner: Owner, history: History, completer: Completer) -> None:
        os.environ["PROMPT_TOOLKIT_NO_CPR"] = "1"  # nothing here needs to know where the cursor is
        self._owner = owner
        self._unprinted: list[str] = []
        self._question: tuple[Question, asyncio.Future[Answer]] | None = None
        self._picking: Picker | None = None
        self._folds = Folds()
        self._is_lent = False
        self._advising = False
        self._draft = self._held_key = ""
        self._last_key = self._last_interrupt = float("-inf")
        self.input = Buffer(
            completer=completer, history=history, complete_while_typing=True, on_text_changed=self._search
        )
        search = SearchToolbar()
        control = BufferControl(
            self.input,
            search_buffer_control=search.control,
            preview_search=True,
            input_processors=[self._folds],
        )
        rows: list[AnyContainer] = [
            Window(
                FormattedTextControl(self._above),
                wrap_lines=True,
                dont_extend_height=True,
                height=Dimension(max=12),
            ),
            Window(
                control,
                wrap_lines=True,
                dont_extend_height=True,
                height=Dimension(max=10),
                get_line_prefix=_prefix,
            ),
            search,
            CompletionsMenu(max_height=6),
            Window(FormattedTextControl(self._below), height=1, style="class:dim"),
        ]
        self.app: Application[None] = Application(
            Layout(HSplit(rows), control),
            STYLE,
            key_bindings=self._keys(),
            erase_when_done=True,
            refresh_interval=0.25,
            min_redraw_interval=0.03,
            input=PasteAwareInput(sys.stdin),
        )
        self.app.ttimeoutlen = 0.03

    def write(self, text: str) -> None:
        if not self._unprinted:
            asyncio.get_running_loop().call_later(0.02, self.flush)
        self._unprinted.append(text)

    def flush(self) -> None:
        if self._is_lent:
            return
        text, app = "".join(self._unprinted), self.app
        self._unprinted.clear()
        if text and app.is_running and not app.is_done:
            app.output.write_raw(AT_ONCE[0])
            app.renderer.erase()
            app.output.write_raw(text)
            app.render_counter += 1
            app.renderer.render(app, app.layout)
            text = AT_ONCE[1]
        app.output.write_raw(text)
        app.output.flush()

    def signal(self, sequence: str) -> None:
        """Send a control sequence that draws nothing."""
        self.app.output.write_raw(sequence)
        self.app.output.flush()

    async def lend(self, program: Callable[[], T]) -> T:
        """Give the terminal to a pager or an editor. The turn goes on, and what it prints waits."""
        self.flush()
        self._is_lent = True
        try:
            return await run_in_terminal(program, in_executor=True)
        finally:
            self._is_lent = False
            self._last_key = time.monotonic()
            self.flush()

    def prepend_input(self, text: str) -> None:
        """Put text back in the input box, before whatever has been typed since."""
        self.input.text = "\n".join(filter(None, [printable(text), self.input.text]))
        self.input.cursor_position = len(self.input.text)

    async def ask(self, question: Question) -> Answer:
        self._question = question, asyncio.get_running_loop().create_future()
        self._last_key = time.monotonic()
        try:
            return await self._question[1]
        finally:
            if self._advising:
                self.input.text = self._draft
            self._question, self._advising = None, False

    async def pick(self, menu: Menu) -> Option | None:
        """Return the option that the user picks, or None if they cancel."""
        self._picking = picker = Picker(menu)
        self._search(self.input)
        self.app.invalidate()
        try:
            return await picker.chosen
        finally:
            if self._picking is picker:
                self._picking = None
            self.app.invalidate()

    @property
    def _is_armed(self) -> bool:
        """A key answers only after a pause, so that one meant for the input never does."""
        return time.monotonic() - self._last_key > PAUSE_SECONDS

    def _above(self) -> StyleAndTextTuples:
        self.app.timeoutlen = (
            0.05 if self._owner.is_busy or self._picking else 1
        )  # how long Esc waits for more
        lines = self._owner.live()
        if self._picking:
            lines = self._picking.lines(self.app.output.get_size().columns)
        elif self._question:
            text = (
                tr("What should it do instead?")
                if self._advising
                else choices(self._question[0], has_pager=True)
            )
            lines = [("class:question" if self._is_armed or self._advising else "class:dim", text)]
        return [(style, text + "\n") for style, text in lines]

    def _below(self) -> str:
        if time.monotonic() - self._last_interrupt < 2:
            return tr("Ctrl+C again to leave")
        return self._picking.hint if self._picking else self._owner.status()

    def _keys(self) -> KeyBindings:
        keys, typing = KeyBindings(), has_focus(self.input)
        asking = Condition(lambda: self._question is not None and not self._advising)
        picking = Condition(lambda: self._picking is not None)
        busy = Condition(lambda: self._owner.is_busy)
        bindings: list[tuple[tuple[str, ...], Callable[[KeyPressEvent], object], object]] = [
            (("enter",), self._enter, typing),
            (("escape", "enter"), lambda _: self.input.insert_text("\n"), typing),
            (("c-j",), lambda _: self.input.insert_text("\n"), typing),
            (("c-g",), self._edit, typing),
            (("c-x", "c-e"), self._edit, typing),
            (("s-tab",), lambda _: self._owner.toggle_planning(), typing & ~has_completions & ~picking),
            (("<bracketed-paste>",), self._paste, typing),
            (("c-z",), lambda _: self.app.suspend_to_background(), True),
            (("c-c",), self._control_c, typing),
            (("<sigint>",), self._control_c, True),
            (("c-d",), lambda _: self.app.exit(), typing & Condition(lambda: not self.input.text)),
            (("escape",), lambda _: self._owner.interrupt(), typing & busy),
            (("escape",), lambda _: self._cancel_picking(), picking),
            (("escape", "escape"), lambda _: self._owner.offer_rewind(), typing & ~busy & ~picking),
            (("<any>",), self._answer, asking),
            (("up",), lambda _: self._move(-1), picking),
            (("down",), lambda _: self._move(1), picking),
        ]
        for combination, handler, when in bindings:
            keys.add(*combination, filter=when)(_ignoring_result(handler))  # type: ignore[arg-type]
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        text, shown = self._folds.unfolded(self.input.text), self._folds.labelled(self.input.text)
        picker = self._picking
        if picker and picker.menu.searchable and is_message(text):
            picker.choose()
            self.input.reset()
        elif picker and not text.strip():
            picker.choose()
        elif self._question and self._advising:
            self._settle(Answer(False, advice=text.strip()))
        elif self.input.document.text_before_cursor.endswith("\\"):
            self.input.delete_before_cursor()
            self.input.insert_text("\n")
        elif text.strip():
            self._last_key = time.monotonic()
            self.input.text = text  # the history must outlast the folds
            self.input.reset(append_to_history=True)
            self._owner.submit(text.rstrip("\n"), shown.rstrip("\n"))

    def _paste(self, event: KeyPressEvent) -> None:
        text = event.data.replace("\r\n", "\n").replace("\r", "\n")
        self._last_key = time.monotonic()
        self.input.insert_text(self._held_key)
        self._held_key = ""
        is_words = is_message(self._folds.unfolded(self.input.document.text_before_cursor) + text)
        self.input.insert_text(self._folds.fold(text) if is_words else text)  # a command is never hidden

    def _edit(self, _: KeyPressEvent) -> None:
        if self._question and self._question[0].kind == "plan" and not self._advising:
            self._settle(answers(self._question[0])["e"])
        else:
            self._owner.edit_input(self._folds.unfolded(self.input.text))

    def _search(self, _: Buffer) -> None:
        if self._picking and self._picking.menu.searchable:
            self._picking.search(self._folds.unfolded(self.input.text))

    def _answer(self, event: KeyPressEvent) -> None:
        """A key answers only between two pauses, so the first letter of a sentence never does."""
        assert self._question
        question, key, was_armed = self._question[0], as_key(event.data), self._is_armed
        self._last_key = time.monotonic()
        if was_armed and key == "t":
            self._advising, self._draft, self.input.text = True, self.input.text, ""
        elif was_armed and (key in answers(question) or (key == "v" and can_page(question))):
            self._held_key = event.data
            asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._answer_if_alone, question)
        else:
            self.input.insert_text(self._held_key + (event.data if event.data.isprintable() else ""))
            self._held_key = ""

    def _answer_if_alone(self, question: Question) -> None:
        key, self._held_key = as_key(self._held_key), ""
        if not (key and self._question and self._question[0] is question):
            return
        if key == "v":
            self._owner.page([question.detail])
        else:
            self._settle(answers(question)[key])

    def _settle(self, answer: Answer) -> None:
        assert self._question
        answered, self._question = self._question[1], None
        if not answered.done():
            answered.set_result(answer)

    def _control_c(self, _: KeyPressEvent) -> None:
        if self._is_lent:
            return  # it was meant for the pager or the editor
        if self._picking:
            self._cancel_picking()
        elif self._owner.is_busy:
            self._owner.interrupt()
        elif self.input.text:
            self.input.reset()
        elif time.monotonic() - self._last_interrupt < 2:
            self.app.exit()
        else:
            self._last_interrupt = time.monotonic()

    def _cancel_picking(self) -> None:
        assert self._picking
        self._picking.cancel()
        if self._picking.menu.searchable:
            self.input.reset()

    def _move(self, step: int) -> None:
        assert self._picking
        self._picking.move(step)


def _ignoring_result(handler: Callable[[KeyPressEvent], object]) -> Callable[[KeyPressEvent], None]:
    """prompt_toolkit would await a task that a handler returns."""

    def handle(event: KeyPressEvent) -> None:
        handler(event)

    return handle


def _prefix(line: int, wrap: int) -> StyleAndTextTuples:
    return [("class:prompt", "  " if line or wrap else "› ")]
