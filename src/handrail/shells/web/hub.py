"""All the conversations that the server has open, and the frames that keep each tab up to date."""

import asyncio
import time

from handrail.conversation.conversation import Conversation
from handrail.conversation.overview import Overview, Standing, Summary
from handrail.conversation.picks import Changes
from handrail.conversation.updates import State
from handrail.core.text import printable
from handrail.llm.endpoint import resolve
from handrail.project.journals import Journals
from handrail.settings.table import Settings
from handrail.shells.web.conversation import WebConversation
from handrail.shells.web.items import View
from handrail.shells.web.transcript import Transcript

LIST_SECONDS = 1
FIRST_ITEMS, FRAME_ITEMS = 60, 300


class Hub:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._model = resolve(settings).name
        self._open: dict[str, WebConversation] = {}
        self._kept: dict[str, Changes] = {}
        """What /set had changed in each conversation that this server has closed."""
        self._overview = Overview(settings.project_dir)
        self._summaries: list[Summary] = []
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = 0.0
        self._listed_states: object = None

    def find(self, id: str) -> WebConversation:
        if id not in self._open:
            id = Journals(self.settings.project_dir).find(id).stem
        if id not in self._open:
            self._open[id] = WebConversation(
                self.settings, id, self._model, self._kept.get(id), self._navigate
            )
        self._open[id].catch_up()
        return self._open[id]

    def start(self, settings: Settings) -> WebConversation:
        new = WebConversation(settings, None, self._model, None, self._navigate)
        self._open[new.id] = new
        return new

    async def close_conversations(self, *, only_forgotten: bool = False) -> None:
        """Close conversations, which frees them for a terminal to go on with."""
        ids = [id for id, each in self._open.items() if each.is_forgotten or not only_forgotten]
        closing = [attached for id in ids if (attached := self._open.pop(id).attached)]
        self._kept |= {conversation.id: conversation.picks.changed for conversation in closing}
        await asyncio.gather(*(conversation.aclose() for conversation in closing))

    def views(self) -> View:
        """The list of conversations, and the jobs of them all, those that run first."""
        states = {id: each.state for id, each in self._open.items() if each.attached}
        self._keep_list_fresh({id: state.busy for id, state in states.items()})
        listed = [
            {
                "id": id,
                "title": printable(title),
                "standing": _standing(states.get(id)) or standing,
                "worktree": worktree,
            }
            for id, title, standing, worktree in self._summaries
        ]
        jobs: list[View] = [
            {"conversation": id, "job": job, "command": printable(job.command)}
            for id, state in states.items()
            for job in reversed(state.jobs)
        ]
        jobs.sort(key=lambda each: each["job"].exit_code is not None)
        return {"conversations": listed, "jobs": jobs}

    def _keep_list_fresh(self, states: object) -> None:
        async def read() -> None:
            try:
                self._summaries = await asyncio.to_thread(self._overview.summaries)
            finally:
                self._listing, self._listed_at = None, time.monotonic()

        is_stale = states != self._listed_states or time.monotonic() > self._listed_at + LIST_SECONDS
        if is_stale and not self._listing:
            self._listing, self._listed_states = asyncio.create_task(read()), states

    def _navigate(self, origin: WebConversation, id: str | None) -> Conversation:
        """Have the tabs of `origin` open another conversation, or a new one, and return it."""
        target = (self.find(id) if id else self.start(self.settings)).conversation
        origin.signal(open=target.id)
        return target


class Tab:
    """Remembers what one tab was sent."""

    def __init__(self, hub: Hub, shown: WebConversation) -> None:
        self._hub = hub
        self._shown = shown
        self._sent: View = {}
        self._transcript: Transcript | None = None
        self._revision = 0
        self._unsent: set[int] = set()

    def next_frame(self) -> View:
        """What has changed, which may be nothing. A long conversation comes in several frames, its end first."""
        shown = self._shown
        shown.catch_up()
        views = {"state": shown.view(), **self._hub.views()}
        frame = {name: view for name, view in views.items() if view != self._sent.get(name)}
        if self._transcript is not shown.transcript:
            self._transcript, self._revision, self._unsent = shown.transcript, 0, set()
            frame["reset"] = {"count": len(shown.transcript.items)}
        self._unsent |= shown.transcript.changed_since(self._revision)
        if latest := sorted(self._unsent)[-(FIRST_ITEMS if "reset" in frame else FRAME_ITEMS) :]:
            frame["items"] = [(index, shown.transcript.items[index].view()) for index in latest]
            self._unsent.difference_update(latest)
        if signals := shown.take_signals(self):
            frame["signals"] = signals
        self._sent, self._revision = views, shown.transcript.revision
        return frame


def _standing(state: State | None) -> Standing | None:
    if state and state.question:
        return "waiting"
    return "working" if state and state.busy else None
