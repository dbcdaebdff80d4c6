"""Viewing any of a turn's attempts, and applying one in the winner's place."""

import asyncio

from msgspec.structs import replace

from handrail.conversation.attempts.adoption import Adoption, opening_of
from handrail.conversation.attempts.kept import Kept
from handrail.conversation.conversation import Conversation
from handrail.conversation.rewind import checkpoints_of
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import AttemptChanged, AttemptInfo, Choice, Rewound, TurnResult, TurnStarted, Undone
from handrail.core.language import tr, tr_n
from handrail.core.messages import UserMessage
from handrail.core.turn import Turn, new_id
from handrail.project.stored import Stored, StoredTurn
from handrail.text import attempts as says
from handrail.workspace.checkpoints.history import Checkpoints


def last_attempts(stored: Stored) -> tuple[TurnResult, int]:
    """The result of the last turn that had attempts, and how many turns have followed it."""
    later, reported = 0, dict[int, AttemptInfo]()
    for event in reversed(stored.events):
        match event:
            case TurnResult() if event.attempts:
                return event, later
            case AttemptChanged(attempt):
                reported.setdefault(attempt.number, attempt)
            case TurnStarted() if reported:  # the turn was killed before its result
                attempts = tuple(_as_killed(reported[number]) for number in sorted(reported))
                return TurnResult("interrupted", attempts=attempts), later
            case TurnStarted():
                later += 1
    raise HandrailError(
        tr("This conversation has made no attempts. /attempts 3 makes three at the next message.")
    )


def _as_killed(attempt: AttemptInfo) -> AttemptInfo:
    state = "interrupted" if attempt.state in ("waiting", "running") else attempt.state
    return replace(attempt, state=state, activity="")


def find_attempt(result: TurnResult, number: int) -> AttemptInfo:
    if not 1 <= number <= len(result.attempts):
        count = len(result.attempts)
        raise SettingsError(
            tr("There is no attempt {number}: the last turn made {count}.", number=number, count=count)
        )
    return result.attempts[number - 1]


def attempt_diffs(conversation: Conversation, number: int) -> dict[str, str]:
    attempt = find_attempt(last_attempts(conversation.stored())[0], number)
    return Kept(conversation.settings, attempt.id).work().diffs() if attempt.changes else {}


async def apply_instead(conversation: Conversation, number: int) -> None:
    """Take back the last turn, and put this attempt in its place. If it cannot be applied, all stays as it is."""
    stored, agent = conversation.stored(), conversation.runtime.agent
    earlier, later = last_attempts(stored)
    attempt = find_attempt(earlier, number)
    if later:
        raise HandrailError(
            tr_n(
                "{n} turn has followed those attempts. Take it back first, with /rewind {n}.",
                "{n} turns have followed those attempts. Take them back first, with /rewind {n}.",
                later,
            )
        )
    if not attempt.steps:
        raise HandrailError(tr("Nothing is kept of that attempt."))
    kept = Kept(conversation.settings, attempt.id)
    await asyncio.to_thread(kept.work)
    events, old, id = kept.events(), stored.turns[-1], new_id()
    adoption = Adoption(conversation, attempt, events, Choice(number, "user"))
    undone = await asyncio.to_thread(_swap_files, conversation, old, adoption, number, id)
    for event in undone:
        conversation.record(event)
    conversation.record(Rewound(old.id, old.text[:400]))
    agent.restore(conversation.stored().events)

    async def work(turn: Turn) -> None:
        adoption.replay(turn)
        await adoption.conclude(turn)

    def report(result: TurnResult) -> TurnResult:
        return adoption.report(replace(result, attempts=earlier.attempts))

    opening = opening_of(events)
    await conversation.follow(agent.perform(UserMessage(opening.text, opening.images), work, report, id))
    agent.restore(conversation.stored().events)


def _swap_files(
    conversation: Conversation, old: StoredTurn, adoption: Adoption, number: int, id: str
) -> list[Undone]:
    checkpoints = Checkpoints(conversation.settings)
    done = [past for past in checkpoints_of([old], checkpoints).values() if not past.undone]
    undone = [checkpoints.undo({past.turn}) for past in done]
    try:
        if left := [path for each in undone for path in each.left]:
            raise HandrailError(says.conflict(number, left))
        adoption.apply(old.text, id)
    except HandrailError:
        for past in done:
            checkpoints.redo({past.turn})
        raise
    return undone
