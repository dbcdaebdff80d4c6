"""Reading a journal of format 1 as format 2. The file itself is never rewritten."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from msgspec.structs import replace

from handrail.core.events import (
    Compacted,
    Event,
    Loaded,
    Started,
    ToolStarted,
    TurnResult,
    TurnStarted,
    Undone,
)
from handrail.core.messages import Message, ToolResult, UserMessage


class FromFormat1:
    """Makes events of what format 1 left implicit, or said only in words. Feed it a journal's events in order."""

    def __init__(self) -> None:
        self._is_in_turn = False
        self._turn_by_title: dict[str, str] = {}

    def __call__(self, event: Event, time: float) -> Iterator[Event]:
        match event:
            case Started() | TurnResult():
                self._is_in_turn = False
            case UserMessage():
                yield from self._undone(event)
                if not self._is_in_turn and (event.text or event.images):
                    self._is_in_turn = True
                    self._turn_by_title[" ".join(event.text[:200].split())] = id = f"{time:.3f}"
                    yield TurnStarted(id)
                yield from _loaded(event)
            case ToolStarted(call) if call.name == "read":
                path = PurePath(str(call.arguments.get("path")))
                if "skills" in path.parts:
                    yield Loaded("skill", path.parent.name if path.stem.lower() == "skill" else path.stem)
            case ToolResult(ok=False) if event.output.startswith(("Denied: ", "The user declined")):
                event = replace(event, denied=True)
            case Compacted():
                event = replace(event, messages=tuple(map(_marked_pinned, event.messages)))
        yield event

    def _undone(self, message: UserMessage) -> Iterator[Undone]:
        for note in message.notes:
            if not note.startswith(("The user ran undo,", "The user ran redo,")):
                continue
            for verb, title in re.findall(r"(?m)^(Undid|Redid): (.*)", note):
                if turn := self._turn_by_title.get(title):
                    yield Undone("undo" if verb == "Undid" else "redo", turn, title)


def _loaded(message: UserMessage) -> Iterator[Loaded]:
    for note in message.notes:
        if rules := re.match(r"Rules from (.+), for that folder:\n", note):
            yield Loaded("rules", rules[1], note)
        elif skill := re.match(r"Follow the skill (\S+), from ", note):
            yield Loaded("skill", skill[1])


def _marked_pinned(message: Message) -> Message:
    if isinstance(message, UserMessage) and "".join(message.notes).startswith("Kept through compaction:\n"):
        return replace(message, pinned=True)
    return message
