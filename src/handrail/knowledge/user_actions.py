"""Tells the model what the user did between its turns: their own commands, undo and rewind."""

import asyncio
from collections.abc import Sequence

from handrail.core.errors import HandrailError
from handrail.core.events import Event, OwnCommand, Rewound, TakenBack, TurnResult, TurnStarted, Undone
from handrail.core.hooks import Hook
from handrail.core.messages import UserMessage
from handrail.core.turn import Turn
from handrail.settings.table import Settings

LISTED_PATHS = 50


class UserActions(Hook):
    """Makes notes of those events for the next message."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.restore([])

    def restore(self, events: Sequence[Event]) -> None:
        self._notes: list[str] = []
        self._turn = ""
        self._is_undone: dict[str, bool] = {}
        """For each turn in the history that changed files, as far as the journal knows."""
        for event in events:
            self.observe(event)

    def observe(self, event: Event) -> None:
        match event:
            case TurnStarted(id):
                self._turn = id
            case TurnResult():
                if event.changes:
                    self._is_undone[self._turn] = False
                if event.attempts:
                    self._notes.append(_after_attempts(event))
            case UserMessage():
                self._notes = []
            case OwnCommand(command, output, code, job):
                state = f"still running as job {job}" if code is None else f"exit code {code}"
                self._notes.append(f"The user ran `{command}` ({state}):\n{output}")
            case Undone() if event.turn in self._is_undone or event.direction == "redo":
                self._is_undone[event.turn] = event.direction == "undo"
                self._notes.append(
                    f"The user ran {event.direction} for the turn “{event.title}”, so read these files again "
                    f"before using them: {_listed([*event.restored, *event.removed])}"
                )
            case TakenBack(id, _, changes):
                self._is_undone[id] = False
                self._notes.append(
                    "The user took back changes, so read these files again before using them: "
                    + _listed([change.path for change in changes])
                )
            case Rewound(staying=staying) if staying:
                self._notes.append(
                    f"The user took back later messages, but these files keep their changes: {_listed(staying)}"
                )

    async def begin(self, turn: Turn) -> None:
        """Catch up with undo and redo that were run outside this conversation."""
        if not self._is_undone:
            return
        from handrail.workspace.checkpoints.history import Checkpoints

        try:
            past_turns = await asyncio.to_thread(Checkpoints(self._settings).turns)
        except (HandrailError, OSError):
            return  # the recorder reports a damaged store
        for past in past_turns:
            if self._is_undone.get(past.turn, past.undone) != past.undone:
                paths = tuple(change.path for change in past.changes)
                turn.emit(Undone("undo" if past.undone else "redo", past.turn, past.title, restored=paths))

    async def before_step(self, turn: Turn) -> Sequence[str]:
        return list(self._notes)


def _after_attempts(result: TurnResult) -> str:
    if result.choice:
        return (
            "The last task was done in a copy, which is gone, with its jobs, installs and builds. "
            "Its changes to files were applied to the workspace, uncommitted."
        )
    ends = (f"- {each.state}: {each.error or each.answer}"[:400] for each in result.attempts)
    return "\n".join(
        ["The last task was attempted in copies, and nothing was applied. The attempts ended so:", *ends]
    )


def _listed(paths: Sequence[str]) -> str:
    text = ", ".join(paths[:LISTED_PATHS])
    return f"{text} and {len(paths) - LISTED_PATHS} more" if len(paths) > LISTED_PATHS else text
