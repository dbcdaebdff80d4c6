"""Joins the keyboard and the screen to a `Conversation`."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from prompt_toolkit.history import FileHistory

from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import is_message
from handrail.conversation.updates import Leave, Menu, Switched, Update
from handrail.core.approval import Answer, Question
from handrail.core.events import Queued, TurnStarted
from handrail.core.language import tr
from handrail.core.messages import Image
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.shells.terminal.attention import Attention
from handrail.shells.terminal.screen import Screen
from handrail.shells.terminal.view import View
from handrail.shells.tty import approval
from handrail.shells.tty.styles import styled, toned
from handrail.text import wording

RECALLED_EVENTS = 40


class _History(FileHistory):
    def __init__(self, path: Path, redact: Callable[[str], str]) -> None:
        super().__init__(path)
        self._path, self._redact = path, redact

    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError):
            private_dir(self._path.parent)
            self._path.touch(0o600)
            super().store_string(self._redact(string))


class Terminal:
    def __init__(self, settings: Settings, resume: str | None, fork: bool, images: Sequence[Image]) -> None:
        self._conversation = conversation = Conversation(settings, self._approve, resume, fork=fork)
        self._images = images
        self._over = asyncio.Event()
        self._picking: asyncio.Task[None] | None = None
        self._screen: Screen | None = None
        if os.environ.get("TERM") != "dumb":
            history = _History(settings.project_dir / "history", conversation.redact)
            self._screen = Screen(conversation, history, self._submit)
        self._view = self._screen.view if self._screen else View(lambda text: print(text, end="", flush=True))
        conversation.subscribe(self._draw)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self._over.set)
        self._introduce()
        attention = None
        if self._screen:
            settings = self._conversation.settings
            attention = Attention(self._screen.signal, settings.workdir.name, settings.bell)
            self._conversation.subscribe(attention.observe)
            self._screen.flush()  # tmux would keep a prompt that is erased from the top row in its scrollback
        typing = asyncio.create_task(self._screen.app.run_async() if self._screen else self._read_lines())
        typing.add_done_callback(lambda _: self._over.set())
        try:
            await self._over.wait()
            typing.cancel()
            await asyncio.wait([typing])
            if not typing.cancelled() and not isinstance(typing.exception(), EOFError | OSError):
                typing.result()
        finally:
            await self._conversation.aclose()
            if self._screen and attention:
                with contextlib.suppress(OSError):
                    self._screen.flush()
                    attention.close()

    def _submit(self, text: str, shown: str = "") -> None:
        self._view.echo(shown or text)
        self._close_picker()
        images: Sequence[Image] = ()
        if is_message(text):
            images, self._images = self._images, ()
        self._conversation.submit(text, images)

    def _draw(self, update: Update) -> None:
        screen = self._screen
        match update:
            case Leave():
                self._over.set()
            case Switched():
                self._introduce()
            case TurnStarted():
                self._close_picker()
            case Menu() if screen:
                self._close_picker()
                self._picking = asyncio.create_task(self._pick(screen, update))
            case Queued():
                pass  # it was echoed as it was typed
            case _:
                (screen or self._view).show(update)
        if screen:
            screen.refresh()

    async def _pick(self, screen: Screen, menu: Menu) -> None:
        self._view.print(styled(menu.title, "dim"))
        while option := await screen.pick(menu):
            if not option.options:
                self._conversation.submit(option.command)
                return
            menu = Menu(menu.title, option.options)

    def _close_picker(self) -> None:
        if self._picking:
            self._picking.cancel()

    async def _approve(self, question: Question) -> Answer:
        if not self._screen:
            return await approval.ask(question)
        self._view.ask(question)
        answer = await self._screen.ask(question)
        if answer.edited:
            plan = await self._screen.edited(answer.edited)
            self._view.markdown(plan)
            return Answer(False, edited=plan)
        self._view.print(toned(wording.answer_line(answer)))
        return answer

    def _introduce(self) -> None:
        started, home = self._conversation.started, self._conversation.settings.user_home
        folder = Path(started.workspace)
        if folder.is_relative_to(home):
            folder = "~" / folder.relative_to(home)
        self._view.print(
            styled("handrail ", "bold")
            + styled(
                tr("{folder} · sandbox {sandbox} · /help", folder=folder, sandbox=started.sandbox), "dim"
            )
        )
        self._view.recall(self._conversation.stored().events[-RECALLED_EVENTS:])
        for warning in self._conversation.warnings:
            self._view.show(warning)

    async def _read_lines(self) -> None:
        """Read the input of a terminal that cannot move its cursor."""
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGINT,
            lambda: self._conversation.interrupt() if self._conversation.is_busy else self._over.set(),
        )
        while True:
            print("> ", end="", flush=True)
            if not (line := await approval.read_input()):
                return
            if line.strip():
                self._submit(line.rstrip("\n"))
            await self._conversation.idle()


async def converse(settings: Settings, resume: str | None, fork: bool, images: Sequence[Image]) -> None:
    await Terminal(settings, resume, fork, images).run()
