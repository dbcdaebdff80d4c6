"""The few lines at the bottom that redraw: live output, the input and the status. All else is scrollback."""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, Filter, has_completions, has_focus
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

from handrail.conversation.completion import Completer
from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import draft_of, is_message
from handrail.conversation.updates import Copied, Draft, Failed, Menu, Option, Shown, Update
from handrail.core.approval import Answer, Question
from handrail.core.errors import HandrailError
from handrail.core.events import Withdrawn
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.shells.terminal.asking import Asking
from handrail.shells.terminal.completion import Completions
from handrail.shells.terminal.pastes import Folds, PasteAwareInput
from handrail.shells.terminal.picker import Picker
from handrail.shells.terminal.view import View, status_line
from handrail.shells.tty import programs
from handrail.shells.tty.approval import answers
from handrail.shells.tty.styles import is_long, styled

T = TypeVar("T")
STYLE = Style.from_dict(
    {
        "fold": "ansicyan underline",
        "dim": "ansibrightblack",
        "prompt": "ansicyan bold",
        "question": "ansiyellow bold",
    }
)
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
AT_ONCE = ("\x1b[?2026h", "\x1b[?2026l")
"""Between these, a terminal that knows them shows nothing half drawn."""


class Screen:
    """`submit` takes what was typed, and the same with its long pastes folded."""

    def __init__(
        self, conversation: Conversation, history: History, submit: Callable[[str, str], None]
    ) -> None:
        os.environ["PROMPT_TOOLKIT_NO_CPR"] = "1"  # nothing here needs to know where the cursor is
        self.view = View(self.write)
        self._conversation = conversation
        self._submit = submit
        self._unprinted: list[str] = []
        self._errands: set[asyncio.Task[None]] = set()
        self._asking: Asking | None = None
        self._picking: Picker | None = None
        self._folds = Folds()
        self._is_lent = False
        self._busy_since = time.monotonic()
        self._last_interrupt = float("-inf")
        completer = Completions(Completer(conversation))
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

    def refresh(self) -> None:
        """Redraw, unless a flush is about to. Text on its way to the scrollback would vanish for a frame."""
        if not self._unprinted:
            self.app.invalidate()

    def signal(self, sequence: str) -> None:
        """Send a control sequence that draws nothing."""
        self.app.output.write_raw(sequence)
        self.app.output.flush()

    def show(self, update: Update) -> None:
        """Draw the update, or hand it to the pager, the clipboard or the input box."""
        match update:
            case Shown(_, diffs) if is_long(diffs):
                self._page(diffs)
            case Copied(text):
                self._start(self._copy(text))
            case Draft(text):
                self._prepend_input(text)
            case Withdrawn(messages):
                self._prepend_input(draft_of(messages))
                self.view.show(Withdrawn(tuple(each for each in messages if not is_message(each.text))))
            case _:
                self.view.show(update)

    def _page(self, diffs: Sequence[str]) -> None:
        self._start(self._lend(lambda: programs.page(diffs)))

    async def _copy(self, text: str) -> None:
        self.signal(programs.copy_sequence(text))
        said = tr("Sent to the terminal's clipboard, if the terminal allows that.")
        if await asyncio.to_thread(programs.copy, text):
            said = tr("Copied.")
        self.view.print(styled(said, "dim"))

    async def edited(self, text: str) -> str:
        """The text as the user's editor leaves it, or as it was if that fails."""
        try:
            return await self._lend(lambda: programs.edit(text))
        except HandrailError as error:
            self.view.show(Failed(error))
            return text

    def _prepend_input(self, text: str) -> None:
        """Put text back in the input box, before whatever has been typed since."""
        self.input.text = "\n".join(filter(None, [printable(text), self.input.text]))
        self.input.cursor_position = len(self.input.text)

    async def ask(self, question: Question) -> Answer:
        self._asking = asking = Asking(question, self.input, self._page)
        try:
            return await asking.answered
        finally:
            self._asking = None
            asking.close()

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

    async def _lend(self, program: Callable[[], T]) -> T:
        """Give the terminal to a pager or an editor. The turn goes on, and what it prints waits."""
        self.flush()
        self._is_lent = True
        try:
            return await run_in_terminal(program, in_executor=True)
        finally:
            self._is_lent = False
            if self._asking:
                self._asking.disarm()
            self.flush()

    def _start(self, errand: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)

    def _above(self) -> StyleAndTextTuples:
        is_busy, lines = self._conversation.is_busy, []
        self.app.timeoutlen = 0.05 if is_busy or self._picking else 1  # how long Esc waits for more
        if self._picking:
            lines = self._picking.lines(self.app.output.get_size().columns)
        elif self._asking:
            lines = [self._asking.line]
        elif is_busy:
            seconds = time.monotonic() - self._busy_since
            working = tr("working {seconds:.0f}s, Esc stops", seconds=seconds)
            lines = [
                *self.view.live(),
                ("class:dim", f"{SPINNER[int(seconds * 4) % len(SPINNER)]} {working}"),
            ]
        return [(style, text + "\n") for style, text in lines]

    def _below(self) -> str:
        if time.monotonic() - self._last_interrupt < 2:
            return tr("Ctrl+C again to leave")
        return self._picking.hint if self._picking else status_line(self._conversation.state)

    def _keys(self) -> KeyBindings:
        keys, typing, conversation = KeyBindings(), has_focus(self.input), self._conversation
        asking = Condition(
            lambda: bool(self._asking and not (self._asking.is_advising or self._asking.answered.done()))
        )
        picking = Condition(lambda: self._picking is not None)
        busy = Condition(lambda: conversation.is_busy)
        bindings: list[tuple[tuple[str, ...], Callable[[KeyPressEvent], None], Filter | bool]] = [
            (("enter",), self._enter, typing),
            (("escape", "enter"), lambda _: self.input.insert_text("\n"), typing),
            (("c-j",), lambda _: self.input.insert_text("\n"), typing),
            (("c-g",), self._edit, typing),
            (("c-x", "c-e"), self._edit, typing),
            (("s-tab",), self._toggle_planning, typing & ~has_completions & ~picking),
            (("<bracketed-paste>",), self._paste, typing),
            (("c-z",), lambda _: self.app.suspend_to_background(), True),
            (("c-c",), self._control_c, typing),
            (("<sigint>",), self._control_c, True),
            (("c-d",), lambda _: self.app.exit(), typing & Condition(lambda: not self.input.text)),
            (("escape",), lambda _: conversation.interrupt(), typing & busy),
            (("escape",), lambda _: self._cancel_picking(), picking),
            (("escape", "escape"), lambda _: conversation.submit("/rewind"), typing & ~busy & ~picking),
            (("<any>",), self._answer, asking),
            (("up",), lambda _: self._move(-1), picking),
            (("down",), lambda _: self._move(1), picking),
        ]
        for combination, handler, when in bindings:
            keys.add(*combination, filter=when)(handler)
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        text, shown = self._folds.unfolded(self.input.text), self._folds.labelled(self.input.text)
        picker, asking = self._picking, self._asking
        if picker and picker.menu.searchable and is_message(text):
            picker.choose()
            self.input.reset()
        elif picker and not text.strip():
            picker.choose()
        elif asking and asking.is_advising:
            asking.settle(Answer(False, advice=text.strip()))
        elif self.input.document.text_before_cursor.endswith("\\"):
            self.input.delete_before_cursor()
            self.input.insert_text("\n")
        elif text.strip():
            if asking:
                asking.disarm()
            if not self._conversation.is_busy:
                self._busy_since = time.monotonic()
            self.input.text = text  # the history must outlast the folds
            self.input.reset(append_to_history=True)
            self._submit(text.rstrip("\n"), shown.rstrip("\n"))

    def _paste(self, event: KeyPressEvent) -> None:
        text = event.data.replace("\r\n", "\n").replace("\r", "\n")
        if self._asking:
            self._asking.disarm()
            self._asking.release_key()
        is_words = is_message(self._folds.unfolded(self.input.document.text_before_cursor) + text)
        self.input.insert_text(self._folds.fold(text) if is_words else text)  # a command is never hidden

    def _edit(self, _: KeyPressEvent) -> None:
        async def edit_input() -> None:
            edited = await self.edited(self._folds.unfolded(self.input.text))
            self.input.text = ""
            self._prepend_input(edited.removesuffix("\n"))

        if (asking := self._asking) and asking.question.kind == "plan" and not asking.is_advising:
            asking.settle(answers(asking.question)["e"])
        else:
            self._start(edit_input())

    def _toggle_planning(self, _: KeyPressEvent) -> None:
        self._conversation.set_planning(not self._conversation.state.planning)

    def _search(self, _: Buffer) -> None:
        if self._picking and self._picking.menu.searchable:
            self._picking.search(self._folds.unfolded(self.input.text))

    def _answer(self, event: KeyPressEvent) -> None:
        assert self._asking
        self._asking.press(event.data)

    def _control_c(self, _: KeyPressEvent) -> None:
        if self._is_lent:
            return  # it was meant for the pager or the editor
        if self._picking:
            self._cancel_picking()
        elif self._conversation.is_busy:
            self._conversation.interrupt()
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


def _prefix(line: int, wrap: int) -> StyleAndTextTuples:
    return [("class:prompt", "  " if line or wrap else "› ")]
