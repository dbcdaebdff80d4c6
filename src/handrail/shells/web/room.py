"""One conversation and the tabs that watch it. All state is here, so a reload loses nothing."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

import msgspec

from handrail.conversation.attachments import compose
from handrail.conversation.commands import Commands, is_command
from handrail.conversation.session import Conversation
from handrail.core.approval import Answer, Question
from handrail.core.errors import HandrailError
from handrail.core.events import Event, TurnResult
from handrail.core.messages import Image, UserMessage
from handrail.journal import Journals, read_entries
from handrail.settings.table import Settings
from handrail.shells.web import html
from handrail.shells.web.transcript import Transcript, question_card
from handrail.text import wording

FRAME_SECONDS = 0.06
UNWATCHED_SECONDS = 60


class Room:
    """A stored conversation is only read until someone acts in it, so a terminal may have it open."""

    def __init__(self, settings: Settings, id: str | None, model: str) -> None:
        self.transcript = Transcript()
        self.is_closed = False
        self._settings = settings
        self._model = model
        self._conversation: Conversation | None = None
        self._question: tuple[str, str, bool, asyncio.Future[Answer]] | None = None
        self._turn: asyncio.Task[None] | None = None
        self._tabs: list[set[int]] = []
        self._read_size = -1
        self._turns_ended = 0
        self._unwatched_since = asyncio.get_running_loop().time()
        self.id = id or self._attach(None).id
        self._read_journal()

    @property
    def conversation(self) -> Conversation:
        return self._conversation or self._attach(self.id)

    @property
    def is_busy(self) -> bool:
        return self._turn is not None and not self._turn.done()

    @property
    def is_forgotten(self) -> bool:
        has_jobs = self._conversation and self._conversation.jobs.running()
        unwatched = asyncio.get_running_loop().time() - self._unwatched_since
        return not (self._tabs or self.is_busy or has_jobs) and unwatched > UNWATCHED_SECONDS

    async def frames(self) -> AsyncIterator[dict[str, Any]]:
        """For one tab: everything, and from then on what changes."""
        self._tabs.append(unseen := set[int]())
        state, transcript = None, None
        try:
            while not self.is_closed:
                self._read_journal()
                for tab in self._tabs:
                    tab |= self.transcript.changed
                self.transcript.changed.clear()
                reset, transcript = transcript is not self.transcript, self.transcript
                indexes = range(len(transcript.items)) if reset else sorted(unseen)
                unseen.clear()
                if (now := self._state()) != state or indexes or reset:
                    state = now
                    yield {
                        "reset": reset,
                        "state": state,
                        "items": [(at, transcript.render(at)) for at in indexes],
                    }
                await asyncio.sleep(FRAME_SECONDS)
        finally:
            self._tabs = [tab for tab in self._tabs if tab is not unseen]
            self._unwatched_since = asyncio.get_running_loop().time()

    async def say(self, text: str, images: Sequence[Image]) -> str:
        """Returns what the page is to do next, if anything."""
        if not is_command(text):
            self._send(compose(text, self._settings, images))
            return ""
        reply = await Commands(self.conversation).run(text)
        if reply.message:
            self._send(reply.message)
        elif reply.then == "compact" and not self.is_busy:
            self._turn = asyncio.create_task(self._follow(self.conversation.compact()))
        elif not reply.then:
            self.transcript.add(html.pre(reply.text))
            self._turns_ended += 1
        return reply.then

    def answer(self, id: str, answer: Answer) -> None:
        if not self._question or self._question[0] != id or self._question[3].done():
            raise HandrailError("That question has been settled already.")
        self._question[3].set_result(answer)

    def stop(self) -> None:
        if self._conversation:
            self._conversation.agent.interrupt()

    async def aclose(self) -> None:
        self.is_closed = True
        self.stop()
        if self._turn:
            await self._turn
        if self._conversation:
            await self._conversation.aclose()

    def _attach(self, resume: str | None) -> Conversation:
        self._conversation = Conversation(self._settings, self._approve, resume)
        for warning in self._conversation.warnings():
            self.transcript.apply(warning)
        return self._conversation

    def _read_journal(self) -> None:
        if self._conversation is None:
            path = Journals(self._settings.project_dir).path(self.id)
            if (size := path.stat().st_size) != self._read_size:
                self.transcript, self._read_size = Transcript(), size
                for entry in read_entries(path):
                    self.transcript.apply(entry.event)

    def _send(self, message: UserMessage) -> None:
        if self.is_busy:
            self.conversation.agent.queue(message)
            self.transcript.note("Your message will reach the model at its next step.")
        else:
            self._turn = asyncio.create_task(self._follow(self.conversation.send(message)))

    async def _follow(self, events: AsyncGenerator[Event, None]) -> None:
        async with contextlib.aclosing(events):
            async for event in events:
                self.transcript.apply(event)
        self._turns_ended += 1
        assert isinstance(event, TurnResult)
        for unread in self.conversation.agent.take_queued():
            if event.status == "done":
                await self._follow(self.conversation.send(unread))
            else:
                self.transcript.note(f"Not sent, since the turn stopped: {unread.text}", "warning")

    async def _approve(self, question: Question) -> Answer:
        answered = asyncio.get_running_loop().create_future()
        self._question = os.urandom(8).hex(), question_card(question), bool(question.always), answered
        try:
            return await self._question[3]
        finally:
            self._question = None

    def _state(self) -> dict[str, Any]:
        state = {
            "busy": self.is_busy,
            "turns": self._turns_ended,
            "question": self._question and self._question[:3],
        }
        if not (conversation := self._conversation):
            return state | {"model": self._model, "mode": self._settings.mode, "status": "", "jobs": []}
        status = f"{conversation.context_used:.0%} context · {wording.money(conversation.spending.cost_usd)}"
        started, jobs = conversation.started, msgspec.to_builtins(conversation.jobs.all())
        return state | {"model": started.model, "mode": started.mode, "status": status, "jobs": jobs}
