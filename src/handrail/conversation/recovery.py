"""The ending that a turn never got, because its handrail was killed."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.events import Event, TurnResult, TurnStarted
from handrail.core.history import History
from handrail.core.turn import Turn
from handrail.settings.table import Settings


def missing_ending(settings: Settings, events: Sequence[Event]) -> list[Event]:
    """Results for the last turn's open calls, and its receipt. The journal must have no other writer."""
    edges = (at for at in reversed(range(len(events))) if isinstance(events[at], TurnStarted | TurnResult))
    if (start := next(edges, None)) is None or not isinstance(started := events[start], TurnStarted):
        return []
    from handrail.workspace.checkpoints.history import Checkpoints

    turn, history = Turn(), History()
    for event in events[start:]:
        turn.count(event)
        history.apply(event)
    result = turn.result("interrupted", None)
    with contextlib.suppress(HandrailError, OSError):  # the recorder reports a damaged store
        for past in Checkpoints(settings).turns():
            if past.turn == started.id and not past.undone:
                paths = tuple(change.path for change in past.changes)
                result = replace(result, changes=tuple(past.changes), changed_files=paths)
    return [*history.missing_results(), result]
