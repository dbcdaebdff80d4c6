"""One conversation and the tabs that watch it. All that they draw is here, so a reload loses nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import draft_of
from handrail.conversation.resuming import resumed_mode, resumed_model
from handrail.conversation.updates import Draft, Menu, State, Update
from handrail.core.events import Rewound, TurnResult, TurnStarted, Undone, Withdrawn
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.settings.table import Settings
from handrail.shells.web.transcript import Transcript, question_card
from handrail.text import wording

FRAME_SECONDS = 0.06
UNWATCHED_SECONDS = 60


@dataclass(eq=False)
class _Tab:
    unseen: set[int] = field(default_factory=set)
    signals: dict[str, str] = field(default_factory=dict)
    """What the page is to do once: put text in its box, or open another conversation."""


class WebConversation:
    """A stored conversation is only read until someone acts in it, so a terminal may have it open."""

    def __init__(
        self,
        settings: Settings,
        id: str | None,
        model: str,
        obey_flags: bool,
        navigate: Callable[["WebConversation", str | None], Conversation],
    ) -> None:
        self.transcript = Transcript()
        self.is_closed = False
        self._settings = settings
        self._model = model
        self._obey_flags = obey_flags
        self._navigate = navigate
        self._conversation: Conversation | None = None
        self._tabs: list[_Tab] = []
        self._menu: Menu | None = None
        self._card = ("", "")
        self._read_size = -1
        self._changes = 0
        """Counts what may have changed the list of conversations or of turns."""
        self._unwatched_since = asyncio.get_running_loop().time()
        self.id = id or self._attach(None).id
        self._read_journal()

    @property
    def conversation(self) -> Conversation:
        return self._conversation or self._attach(self.id)

    @property
    def is_attached(self) -> bool:
        return self._conversation is not None

    @property
    def is_forgotten(self) -> bool:
        if self._tabs or asyncio.get_running_loop().time() - self._unwatched_since < UNWATCHED_SECONDS:
            return False
        state = self._state()
        return not state.busy and all(job.exit_code is not None for job in state.jobs)

    async def frames(self) -> AsyncIterator[dict[str, Any]]:
        """Yield, for one tab, everything, and from then on what changes."""
        self._tabs.append(tab := _Tab())
        state, transcript = None, None
        try:
            while not self.is_closed:
                self._read_journal()
                for each in self._tabs:
                    each.unseen |= self.transcript.changed
                self.transcript.changed.clear()
                reset, transcript = transcript is not self.transcript, self.transcript
                indexes = range(len(transcript.items)) if reset else sorted(tab.unseen)
                signals, tab.signals, tab.unseen = tab.signals, {}, set()
                if (now := self._page_state()) != state or indexes or reset or signals:
                    state = now
                    items = [(at, transcript.render(at)) for at in indexes]
                    yield {"reset": reset, "state": state, "items": items, **signals}
                await asyncio.sleep(FRAME_SECONDS)
        finally:
            self._tabs.remove(tab)
            self._unwatched_since = asyncio.get_running_loop().time()

    def close_menu(self) -> None:
        self._menu = None

    def signal(self, name: str, value: str) -> None:
        for tab in self._tabs:
            tab.signals[name] = value

    async def aclose(self) -> None:
        self.is_closed = True
        if self._conversation:
            await self._conversation.aclose()

    def _attach(self, resume: str | None) -> Conversation:
        if resume:
            self._read_journal()
        conversation = Conversation(self._settings, None, resume, obey_flags=self._obey_flags)
        conversation.navigate = lambda id: self._navigate(self, id)
        conversation.subscribe(self._draw)
        for warning in conversation.warnings:
            self.transcript.apply(warning)
        self._conversation = conversation
        return conversation

    def _draw(self, update: Update) -> None:
        match update:
            case Menu():
                self._menu = update
            case Draft(text):
                self.signal("draft", text)
            case Rewound():
                self._redraw(self.conversation.stored())
            case _:
                self.transcript.apply(update)
        if isinstance(update, Withdrawn):
            self.signal("draft", draft_of(update.messages))
        if isinstance(update, TurnStarted):
            self.close_menu()
        if isinstance(update, TurnResult | Undone):
            self._changes += 1

    def _read_journal(self) -> None:
        if self._conversation is None:
            path = Journals(self._settings.project_dir).path(self.id)
            if (size := path.stat().st_size) != self._read_size:
                self._read_size = size
                self._redraw(Stored(path))

    def _redraw(self, stored: Stored) -> None:
        self.transcript, self._started = Transcript(), stored.started
        for event in stored.events:
            self.transcript.apply(event)

    def _state(self) -> State:
        if self._conversation:
            return self._conversation.state
        mode = resumed_mode(self._settings, self._started, self._obey_flags).mode
        model = resumed_model(self._settings, self._started, self._obey_flags) or self._model
        return State(self.id, model, str(mode))

    def _page_state(self) -> dict[str, Any]:
        state, question, status = self._state(), None, ""
        if asked := state.question:
            if self._card[0] != asked.id:
                self._card = asked.id, question_card(asked.question)
            question = {
                "id": asked.id,
                "html": self._card[1],
                "always": bool(asked.question.always),
                "everywhere": asked.question.everywhere,
            }
        if self._conversation:
            status = f"{state.context_used:.0%} context · {wording.money(state.cost_usd)}"
        return {
            "busy": state.busy,
            "turns": self._changes,
            "question": question,
            "menu": msgspec.to_builtins(self._menu),
            "model": state.model,
            "mode": state.mode,
            "status": status,
            "jobs": msgspec.to_builtins(state.jobs),
        }
