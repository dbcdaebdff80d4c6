"""The conversation: from a line that the user entered to what the screen shows."""

import asyncio
import contextlib
import os
import signal
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from pathlib import Path

from prompt_toolkit.history import FileHistory

from handrail.conversation import records
from handrail.conversation.attachments import compose
from handrail.conversation.commands import Commands, is_command
from handrail.conversation.session import Conversation
from handrail.core.approval import Answer, Question
from handrail.core.errors import HandrailError
from handrail.core.events import Event, TurnResult
from handrail.core.messages import Image, UserMessage
from handrail.core.text import printable
from handrail.journal import Journals
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.shells.terminal import approval
from handrail.shells.terminal.completion import Completions
from handrail.shells.terminal.screen import Screen
from handrail.shells.terminal.view import View, diff, styled
from handrail.text import wording

RECALLED_EVENTS = 40
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
AT_ONCE = ("/mode", "/cost", "/jobs", "/help")
"""Commands that need not wait for the turn to end."""


class _History(FileHistory):
    def __init__(self, path: Path, redact: Callable[[str], str]) -> None:
        super().__init__(path)
        self._path, self._redact = path, redact

    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError):
            private_dir(self._path.parent)
            self._path.touch(0o600)
            super().store_string(self._redact(string))


class Chat:
    def __init__(self, settings: Settings, resume: str | None, images: Sequence[Image]) -> None:
        self.conversation = Conversation(settings, self._approve, resume)
        self._images = images
        self._waiting: deque[str] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._working: asyncio.Task[None] | None = None
        self._since = 0.0
        self._over = asyncio.Event()
        self._screen: Screen | None = None
        if os.environ.get("TERM") != "dumb":
            history = _History(
                settings.project_dir / "history", lambda text: self.conversation.parts.redact(text)
            )
            self._screen = Screen(
                self, history, Completions(settings, lambda: Commands(self.conversation).all())
            )
        self._view = View(
            self._screen.write if self._screen else lambda text: print(text, end="", flush=True)
        )

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self._over.set)
        self._introduce()
        if self._screen:
            self._screen.flush()  # tmux would keep a prompt that is erased from the top row in its scrollback
        typing = asyncio.create_task(self._screen.app.run_async() if self._screen else self._read_lines())
        typing.add_done_callback(lambda _: self._over.set())
        try:
            await self._over.wait()
            self._waiting.clear()
            self.interrupt()
            typing.cancel()
            await asyncio.wait([typing, *self._tasks])
            if not typing.cancelled() and not isinstance(typing.exception(), EOFError | OSError):
                typing.result()
        finally:
            await self.conversation.aclose()
            if self._screen:
                with contextlib.suppress(OSError):
                    self._screen.flush()

    @property
    def is_busy(self) -> bool:
        return self._working is not None and not self._working.done()

    def live(self) -> list[tuple[str, str]]:
        seconds = time.monotonic() - self._since
        working = f"{SPINNER[int(seconds * 4) % len(SPINNER)]} working {seconds:.0f}s, Esc stops"
        return [*self._view.live(), ("class:dim", working)] if self.is_busy else []

    def status(self) -> str:
        conversation, jobs = self.conversation, len(self.conversation.jobs.running())
        cost = wording.money(conversation.spending.cost_usd)
        parts = [
            conversation.started.model,
            conversation.started.mode,
            f"{conversation.context_used:.0%} context",
            cost,
        ]
        return printable(" · ".join(parts + [f"{jobs} job{'s' * (jobs > 1)}"] * bool(jobs)))

    def submit(self, text: str) -> None:
        self._view.echo(text)
        if self.is_busy and text.split()[0] in AT_ONCE:
            self._start(text)
        elif self.is_busy and (
            is_command(text) or text.startswith("!") or not self.conversation.agent.is_busy
        ):
            self._waiting.append(text)
        elif self.is_busy:
            self._start(text)
        else:
            self._working, self._since = self._start(text), time.monotonic()
            self._working.add_done_callback(self._go_on)

    def interrupt(self) -> None:
        self._waiting.clear()
        if self.conversation.agent.is_busy:
            self.conversation.agent.interrupt()
        elif self._working:
            self._working.cancel()

    def _start(self, text: str) -> asyncio.Task[None]:
        task = asyncio.create_task(self._handle(text))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _go_on(self, _: object) -> None:
        if self._waiting:
            self._working = self._start(self._waiting.popleft())
            self._working.add_done_callback(self._go_on)

    async def _handle(self, text: str) -> None:
        try:
            if is_command(text):
                await self._command(text)
            elif text.startswith("!"):
                code = await self.conversation.run_own(
                    text[1:], lambda output: self._view.print(styled(output.rstrip("\n")))
                )
                self._view.print(
                    styled(f"exit code {code}" if code is not None else "It goes on as a job.", "dim")
                )
            else:
                message, self._images = compose(text, self.conversation.settings, self._images), ()
                await self._say(message)
        except (HandrailError, OSError) as error:
            self._view.print(styled(str(error), "red"))
        finally:
            if self._screen:
                self._screen.app.invalidate()

    async def _say(self, message: UserMessage) -> None:
        agent = self.conversation.agent
        if agent.is_busy:
            return agent.queue(message)
        result = await self._follow(self.conversation.send(message))
        unread = "\n".join(message.text for message in agent.take_queued())
        if unread and result.status == "done":
            self._waiting.appendleft(unread)
        elif unread and self._screen:
            self._screen.input.insert_text(unread)
        if result.status == "limit" and result.steps >= self.conversation.settings.max_steps:
            answer = await self._approve(Question("Go on?", "the step limit was reached"))
            if answer.allowed or answer.advice:
                self._waiting.appendleft(answer.advice or "Go on.")
        return None

    async def _follow(self, events: AsyncGenerator[Event, None]) -> TurnResult:
        async with contextlib.aclosing(events):
            async for event in events:
                self._view.show(event)
                if self._screen:
                    self._screen.app.invalidate()
                await asyncio.sleep(0)  # keys are read even while a fast model streams
        assert isinstance(event, TurnResult)
        return event

    async def _command(self, line: str) -> None:
        reply = await Commands(self.conversation).run(line)
        if reply.text:
            self._view.print(diff(reply.text) if reply.is_diff else styled(reply.text))
        match reply.then:
            case "send" if reply.message:
                await self._say(reply.message)
            case "compact":
                await self._follow(self.conversation.compact())
            case "exit":
                self._over.set()
            case "new":
                self.conversation = await self.conversation.switched(None)
            case "resume" if id := reply.conversation or await self._pick():
                self.conversation = await self.conversation.switched(id)
                self._introduce()

    async def _pick(self) -> str | None:
        others = [
            each
            for each in Journals(self.conversation.settings.project_dir).list()
            if each.id != self.conversation.id
        ]
        lines = [printable(records.listing_line(listing)) for listing in others]
        if not (others and self._screen):
            self._view.print(styled("\n".join(lines) or "There is no other conversation in this folder."))
            return None
        index = await self._screen.pick(lines)
        return None if index is None else others[index].id

    async def _approve(self, question: Question) -> Answer:
        if not self._screen:
            return await approval.ask(question)
        self._view.ask(question)
        answer = await self._screen.ask(question)
        said = "always" if answer.always else "yes" if answer.allowed else f"no {answer.advice}"
        self._view.print(styled(f"→ {said}", "dim"))
        return answer

    def _introduce(self) -> None:
        started, home = self.conversation.started, self.conversation.settings.user_home
        folder = started.workspace.replace(f"{home}/", "~/", started.workspace.startswith(f"{home}/"))
        self._view.print(
            styled("handrail ", "bold") + styled(f"{folder} · sandbox {started.sandbox} · /help", "dim")
        )
        self._view.recall(deque(self.conversation.stored(), RECALLED_EVENTS))
        for warning in self.conversation.warnings():
            self._view.show(warning)

    async def _read_lines(self) -> None:
        """For a terminal that cannot move its cursor."""
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGINT, lambda: self.interrupt() if self.is_busy else self._over.set()
        )
        while True:
            print("> ", end="", flush=True)
            if not (line := await approval.read_input()):
                return
            if line.strip():
                self.submit(line.rstrip("\n"))
            while self.is_busy or self._waiting:
                await asyncio.sleep(0.02)


async def converse(settings: Settings, resume: str | None, images: Sequence[Image]) -> None:
    await Chat(settings, resume, images).run()
