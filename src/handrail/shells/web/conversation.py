"""One conversation as its tabs see it. All that they draw is here or in the journal, so a reload loses nothing."""

import contextlib
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from handrail.conversation.commands import runs_at_once
from handrail.conversation.completion import Completer
from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import draft_of, is_command, is_message
from handrail.conversation.picks import Changes, resumed
from handrail.conversation.recovery import missing_ending
from handrail.conversation.reviewing import Review, Scope
from handrail.conversation.updates import Asked, Copied, Draft, Failed, Menu, Shown, State, Update
from handrail.conversation.worktrees import enter_worktree
from handrail.core.errors import NoSuchWorktree, SettingsError
from handrail.core.events import (
    Notice,
    Rewound,
    Started,
    TakenBack,
    TurnResult,
    TurnStarted,
    Undone,
    Withdrawn,
)
from handrail.core.language import tr
from handrail.core.messages import Image
from handrail.core.text import printable
from handrail.project.journal import is_held
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.settings.load import load_settings
from handrail.settings.project import Choices
from handrail.settings.table import Settings
from handrail.shells.web.items import View, data_urls
from handrail.shells.web.transcript import Transcript
from handrail.text import wording
from handrail.text.lines import Line

UNWATCHED_SECONDS = 60
Signal = dict[str, Any]
"""What the page is to do once, such as to put text in its box or open another conversation."""


class WebConversation:
    """A stored conversation is only read until someone acts in it, so a terminal may have it open."""

    def __init__(
        self,
        settings: Settings,
        id: str | None,
        model: str,
        kept: Changes | None,
        navigate: Callable[["WebConversation", str | None], Conversation],
    ) -> None:
        self.transcript = Transcript()
        self.menu: Menu | None = None
        self.attached: Conversation | None = None
        self.reviews: dict[Scope, Review] = {}
        self.revision = 0
        """Counts what may have changed the files or the turns."""
        self._settings = self._stored_settings = settings
        self._model = model
        self._kept = kept
        self._navigate = navigate
        self._tabs: dict[object, list[Signal]] = {}
        self._unclaimed: list[Signal] = []
        self._stored = Stored()
        self._picks = resumed(settings, self._stored)
        self._read_size = -1
        self._is_elsewhere = False
        self._unwatched_since = time.monotonic()
        self.id = id or self._attach(None).id
        self._path = Journals(settings.project_dir).path(self.id)

    @property
    def conversation(self) -> Conversation:
        return self.attached or self._attach(self.id)

    @cached_property
    def completer(self) -> Completer:
        return Completer(self.conversation)

    @property
    def settings(self) -> Settings:
        """The settings with the conversation's own choices, such as its worktree."""
        return self.attached.settings if self.attached else self._stored_settings

    @property
    def state(self) -> State:
        if self.attached:
            return self.attached.state
        return State(
            self.id,
            self._picks.model or self._model,
            str(self._picks.mode),
            queued=tuple(message.text for message in self._stored.queued.values()),
            cost_usd=self._stored.spending.cost_usd,
            attempts=self._settings.attempts,
            planning=self._picks.planning,
        )

    @property
    def _has_check(self) -> bool:
        with contextlib.suppress(SettingsError):  # the next turn reports a damaged file
            return bool(self.settings.check or Choices.load(self.settings.project_dir).check)
        return False

    @property
    def is_forgotten(self) -> bool:
        if self._tabs or time.monotonic() - self._unwatched_since < UNWATCHED_SECONDS:
            return False
        state = self.state
        return not state.busy and all(job.exit_code is not None for job in state.jobs)

    def view(self) -> View:
        state = self.state
        return {
            "busy": state.busy,
            "is_elsewhere": self._is_elsewhere,
            "is_saved": self._path.exists(),
            "revision": self.revision,
            "question": state.question and _question_view(state.question),
            "queued": [printable(text) for text in state.queued],
            "menu": self.menu,
            "last_turn": self.transcript.turn,
            "has_check": self._has_check,
            "offers": [] if state.busy else self.transcript.offers.view(self.settings, state.mode),
            "attempts": state.attempts,
            "worktree": self.settings.worktree,
            "model": state.model,
            "mode": state.mode,
            "planning": state.planning,
            "context": round(state.context_used * 100) if self.attached else None,
            "cost": wording.money(state.cost_usd),
        }

    def submit(self, text: str, images: Sequence[Image]) -> None:
        """A command that has to wait is in no queue that the page draws, so say that it waits."""
        conversation = self.conversation
        if conversation.is_busy and not (is_message(text) or (is_command(text) and runs_at_once(text))):
            self.transcript.apply(Notice(tr("This waits for the turn's end: {command}", command=text)))
        conversation.submit(text, images)

    def watch(self, tab: object) -> None:
        self._tabs[tab], self._unclaimed = self._unclaimed, []

    def unwatch(self, tab: object) -> None:
        del self._tabs[tab]
        self._unwatched_since = time.monotonic()

    def signal(self, **signal: Any) -> None:
        """Tell every tab. With none open, the next one is told."""
        for signals in self._tabs.values() or [self._unclaimed]:
            signals.append(signal)

    def take_signals(self, tab: object) -> list[Signal]:
        signals, self._tabs[tab] = self._tabs[tab], []
        return signals

    def catch_up(self) -> None:
        """Read what another handrail has written, and see whether it is still at work."""
        if self.attached:
            return
        size = self._path.stat().st_size
        if size == self._read_size and (not self._is_elsewhere or is_held(self._path)):
            return
        self._is_elsewhere = is_held(self._path)
        self._read_size, self._stored = size, Stored(self._path)
        self._picks = resumed(self._settings, self._stored, self._kept)
        with contextlib.suppress(NoSuchWorktree):
            self._stored_settings = self._picks.applied_to(self._settings)
        if not self._is_elsewhere:
            self._stored.events += missing_ending(self.settings, self._stored.events)
        self._redraw(self._stored)

    def _attach(self, resume: str | None) -> Conversation:
        if resume:
            self.catch_up()
        if (stale := self._settings).untrusted:  # they may have been trusted since the server started
            self._settings = enter_worktree(load_settings(**stale.flags), stale.worktree)
        conversation = Conversation(self._settings, None, resume, kept=self._kept)
        conversation.navigate = lambda id: self._navigate(self, id)
        conversation.subscribe(self._draw)
        for warning in conversation.warnings:
            self.transcript.apply(warning)
        self.attached, self._stored, self._is_elsewhere = conversation, Stored(), False
        return conversation

    def _draw(self, update: Update) -> None:
        match update:
            case Menu():
                self.menu = update
            case Draft(text, images):
                self.signal(draft=text, pictures=data_urls(images))
            case Copied(text):
                self.signal(copy=text)
                self.transcript.apply(Shown((Line(tr("For the clipboard:"), "dim"), Line(text))))
            case Rewound():
                self._redraw(self.conversation.stored())
            case _:
                self.transcript.apply(update)
        match update:
            case Withdrawn(messages):
                pictures = data_urls(image for message in messages for image in message.images)
                self.signal(draft=draft_of(messages), pictures=pictures)
            case Failed(_, command) if command:
                self.signal(failed=command)
            case TurnStarted():
                self.menu = None
            case TurnResult() | Undone() | TakenBack() | Started():
                self.revision += 1

    def _redraw(self, stored: Stored) -> None:
        self.transcript = Transcript()
        self.revision += 1
        for event in stored.events:
            self.transcript.apply(event)


def _question_view(asked: Asked) -> View:
    question = asked.question
    return {
        "id": asked.id,
        "kind": question.kind,
        "title": printable(question.title),
        "reason": printable(question.reason),
        "detail": "" if question.kind == "diff" else printable(question.detail),
        "always": printable(question.always),
        "everywhere": question.everywhere,
    }
