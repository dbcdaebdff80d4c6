"""What a journal says of its conversation: the history that counts, the turns, the queue and the choices."""

from pathlib import Path
from typing import Any, NamedTuple

from handrail.core.events import (
    Event,
    Queued,
    Rewound,
    Started,
    TakenBack,
    ToolStarted,
    TurnResult,
    TurnStarted,
    Undone,
    Withdrawn,
)
from handrail.core.messages import Image, UserMessage
from handrail.core.reports import FileChange
from handrail.core.turn import Spending
from handrail.project.journal import read_entries


class StoredTurn(NamedTuple):
    """`text` began the turn, and `joined` came during it. `undone` is whether its changes were all taken back."""

    id: str
    began: float
    ended: float
    text: str = ""
    changes: tuple[FileChange, ...] = ()
    undone: bool = False
    joined: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()


class Stored:
    """A fold of a journal. A rewind cuts `events` and `turns`; all else outlasts it."""

    def __init__(self, path: Path | None = None) -> None:
        self.events: list[Event] = []
        self.started: Started | None = None
        self.mode = "full"
        """The last mode other than `full`, if there was one."""
        self.changed: dict[str, Any] = {}
        """What /set had changed."""
        self.spending = Spending()
        self.queued: dict[str, UserMessage] = {}
        self.all_turns: list[StoredTurn] = []
        """Those on roads not taken too."""
        self._starts: dict[str, int] = {}
        self._is_in_turn = False
        for entry in read_entries(path) if path and path.exists() else ():
            self._add(entry.event, entry.time)
            if entry.changed is not None:
                self.changed = entry.changed
            if isinstance(entry.event, Started) and entry.event.mode != "full":
                self.mode = entry.event.mode

    @property
    def turns(self) -> list[StoredTurn]:
        return [turn for turn in self.all_turns if turn.id in self._starts]

    def _add(self, event: Event, time: float) -> None:
        self.spending.count(event)
        match event:
            case Started():
                self.started = event
            case TurnStarted(id):
                self._starts[id], self._is_in_turn = len(self.events), True
                self.all_turns.append(StoredTurn(id, time, time))
            case TakenBack(id, title, changes):
                self.all_turns.append(StoredTurn(id, time, time, title, changes))
                self._is_in_turn = False
            case Queued(message):
                self.queued[message.id] = message
                return  # it enters the history once it is read
            case Undone(direction, id):
                undone = direction == "undo" and not event.left
                self.all_turns = [
                    turn._replace(undone=undone) if turn.id == id else turn for turn in self.all_turns
                ]
            case Withdrawn(messages):
                withdrawn = {message.id for message in messages}
                self.queued = {id: message for id, message in self.queued.items() if id not in withdrawn}
            case UserMessage():
                self.queued.pop(event.id, None)
            case Rewound(turn) if turn in self._starts:
                del self.events[self._starts[turn] :]
                self._starts = {id: index for id, index in self._starts.items() if index < len(self.events)}
        self.events.append(event)
        if self._is_in_turn:
            self.all_turns[-1] = _updated(self.all_turns[-1], event, time)
            self._is_in_turn = not isinstance(event, TurnResult)


def _updated(turn: StoredTurn, event: Event, time: float) -> StoredTurn:
    match event:
        case UserMessage(text, images) if text or images:
            first, *joined = [each for each in (turn.text, *turn.joined, text) if each] or [""]
            return turn._replace(text=first, joined=tuple(joined), images=(*turn.images, *images), ended=time)
        case TurnResult():
            return turn._replace(changes=event.changes, ended=time)
        case ToolStarted():  # a killed turn has no result, and took its checkpoint at a call
            return turn._replace(ended=time)
    return turn
