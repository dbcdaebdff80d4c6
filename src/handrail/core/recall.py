"""Brings remembered facts into the turn that they bear on."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from handrail.core.errors import HandrailError
from handrail.core.events import Compacted, Event, Notice
from handrail.core.hooks import Hook
from handrail.core.language import tr
from handrail.core.turn import Turn

FACTS_A_TURN = 5


class Searchable(Protocol):
    def search(self, query: str, k: int) -> list[tuple[float, str]]: ...


class Recall(Hook):
    def __init__(self, memory: Searchable) -> None:
        self._memory = memory
        self._in_history: set[str] = set()

    def observe(self, event: Event) -> None:
        if isinstance(event, Compacted):
            self._in_history.clear()

    def restore(self, events: Sequence[Event]) -> None:
        self._in_history.clear()

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if turn.steps:
            return ()
        try:
            found = await asyncio.to_thread(self._memory.search, turn.text, FACTS_A_TURN)
        except HandrailError as error:
            turn.emit(Notice(str(error), "warning"))
            return ()
        for warning in getattr(self._memory, "take_warnings", list)():
            turn.emit(Notice(warning, "warning"))
        facts = [fact for _, fact in found if fact not in self._in_history]
        self._in_history.update(facts)
        for fact in facts:
            turn.emit(Notice(tr("Recalled: {fact}", fact=fact)))
        return ["\n- ".join(["Remembered from earlier conversations:", *facts])] if facts else ()
