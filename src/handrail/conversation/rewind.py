"""Taking back a conversation's last turns: their words, their files, or both."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from handrail.conversation.resuming import find_journal
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import Event, Notice, Rewound, Undone
from handrail.core.language import tr, tr_n
from handrail.core.redaction import Redactor
from handrail.project.journal import Journal
from handrail.project.stored import Stored, StoredTurn
from handrail.settings.table import Settings
from handrail.text.wording import one_line
from handrail.workspace.checkpoints.history import Checkpoints, PastTurn

SLACK_SECONDS = 5
"""How long after a killed turn's last entry its checkpoint may have been made."""


class Rewind(NamedTuple):
    """How many turns to take back, and what of them. `force` also overwrites files that have changed since."""

    turns: int = 1
    words: bool = True
    files: bool = True
    force: bool = False

    @classmethod
    def from_flags(cls, turns: int, chat: bool, files: bool, force: bool) -> "Rewind":
        """Each flag names what to take back. With neither, it is both."""
        return cls(turns, words=chat or not files, files=files or not chat, force=force)


def checkpoints_of(turns: Sequence[StoredTurn], checkpoints: Checkpoints) -> dict[str, PastTurn]:
    """Return the checkpoints of those turns that have one, by turn id, the latest first."""
    found = {}
    for past in checkpoints.turns():
        for turn in reversed(turns):
            if past.turn == turn.id or _was_made_in(past, turn):
                found[turn.id] = past
                break
    return found


def without_checkpoint(turns: Sequence[StoredTurn], held: dict[str, PastTurn]) -> list[StoredTurn]:
    """The turns whose changes stand, but whose checkpoint was freed or never made."""
    return [turn for turn in turns if turn.changes and not turn.undone and turn.id not in held]


def with_turn_id(event: Undone, held: dict[str, PastTurn]) -> Undone:
    """Name the event's turn as the journal does, which a checkpoint of format 1 cannot."""
    return replace(event, turn=next(id for id, past in held.items() if past.turn == event.turn))


async def rewind(stored: Stored, checkpoints: Checkpoints, how: Rewind) -> list[Event]:
    """Take back the files if asked to, and return the events that the caller has to record."""
    turns = stored.turns
    if not turns:
        raise SettingsError(tr("There is nothing to rewind in this conversation."))
    if not 1 <= how.turns <= len(turns):
        raise SettingsError(
            tr_n(
                "This conversation has {n} turn, so {turns} cannot be taken back.",
                "This conversation has {n} turns, so {turns} cannot be taken back.",
                len(turns),
                turns=how.turns,
            )
        )
    target = turns[-how.turns]
    since = stored.all_turns[stored.all_turns.index(target) :]  # an earlier --chat may have left files behind
    return await asyncio.to_thread(_take_back, since, checkpoints, how)


async def rewind_stored(settings: Settings, id: str, how: Rewind) -> list[Event]:
    """Rewind a conversation that is not open, which needs no model. Returns the events that say so."""
    journal = Journal(find_journal(settings, id), Redactor())
    journal.open()
    try:
        events = await rewind(Stored(journal.path), Checkpoints(settings), how)
        for event in events:
            journal.observe(event)
    finally:
        await journal.aclose()
    return events


def _take_back(turns: Sequence[StoredTurn], checkpoints: Checkpoints, how: Rewind) -> list[Event]:
    """The files go first, so that the words stay if that fails."""
    held = checkpoints_of(turns, checkpoints)
    done = [past for past in held.values() if not past.undone]
    lost = without_checkpoint(turns, held)
    if not (how.words or done or lost):
        raise HandrailError(tr("Those turns have no changes to take back."))
    staying = [change.path for turn in lost for change in turn.changes]
    events: list[Event] = []
    if how.files:
        undone = [with_turn_id(checkpoints.undo({past.turn}, how.force), held) for past in done]
        staying += [path for each in undone for path in each.left]
        events += undone
        for turn in lost:
            text = tr(
                "The changes of “{text}” stay, since this folder has no checkpoint of them.",
                text=one_line(turn.text),
            )
            events.append(Notice(text, "warning"))
    else:
        staying += [change.path for past in done for change in past.changes]
    if how.words:
        events.insert(0, Rewound(turns[0].id, turns[0].text[:400], tuple(dict.fromkeys(staying))))
    return events


def _was_made_in(past: PastTurn, turn: StoredTurn) -> bool:
    """Whether a checkpoint of format 1, which names no turn, has this turn's time and title."""
    if past.conversation or not turn.began <= past.time + 0.001 <= turn.ended + SLACK_SECONDS:
        return False
    return past.title == " ".join(turn.text[:200].split())
