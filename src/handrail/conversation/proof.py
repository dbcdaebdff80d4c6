"""Changes over more than one turn: their diff, and the receipt of a whole branch."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from handrail.conversation.resuming import LATEST, find_journal
from handrail.conversation.rewind import checkpoints_of, without_checkpoint
from handrail.core.errors import SettingsError
from handrail.core.events import CheckRun, TurnResult
from handrail.core.language import tr
from handrail.core.reports import FileChange
from handrail.core.turn import Turn
from handrail.project.journal import read_entries
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.settings.project import Choices
from handrail.settings.table import Settings
from handrail.text import receipt as says
from handrail.text.wording import one_line
from handrail.workspace.checkpoints.history import Checkpoints
from handrail.workspace.checkpoints.spans import Span, Spans
from handrail.workspace.checks.branch import prove
from handrail.workspace.checks.finding import find_check, named_checks
from handrail.workspace.workspace import Workspace

SEARCHED_CONVERSATIONS = 20


class Branch(Struct, frozen=True):
    """What has changed `since` a git ref, and what the checks show of that. In a plain folder there is no ref."""

    since: str
    changes: list[FileChange]
    checks: list[CheckRun]

    @property
    def markdown(self) -> str:
        return says.markdown(self.changes, self.checks, self.since)


async def prove_branch(
    settings: Settings, since: str, turn: Turn, workspace: Workspace | None = None, *, afresh: bool = False
) -> Branch:
    """`turn` takes the progress and any question. With no `since`, the branch is the one off the default branch."""
    since, span = await asyncio.to_thread(_span, settings, since)
    commands = await asyncio.to_thread(_commands, settings)
    async with contextlib.AsyncExitStack() as closing:
        if workspace is None:
            workspace = Workspace(settings)
            closing.push_async_callback(workspace.jobs.aclose)
        checks = await prove(settings, workspace, span, commands, turn, afresh=afresh)
        return Branch(since, span.file_changes, checks)


class Diffs(NamedTuple):
    files: dict[str, str]
    missing: Sequence[str] = ()
    """A sentence for each turn whose changes belong here and cannot be shown."""


def folder_diffs(settings: Settings, what: str) -> Diffs:
    """As `diffs_of` the folder's last conversation. With no `what`, it is the last turn of any conversation."""
    if not what:
        return Diffs(Checkpoints(settings).diff())
    return diffs_of(settings, what, "" if _is_ref(what) else find_journal(settings, LATEST).stem)


def diffs_of(settings: Settings, what: str, conversation: str) -> Diffs:
    """Each file's diff for a turn's number, `all`, a git ref, or else the conversation's last turn."""
    spans, checkpoints = Spans(settings), Checkpoints(settings)
    if _is_ref(what):
        return Diffs(spans.patches(spans.since_ref(what).changes))
    stored = Stored(Journals(settings.project_dir).path(conversation))
    turns = stored.all_turns
    held = checkpoints_of(turns, checkpoints)
    done = [past for past in held.values() if not past.undone]
    if what.lower() == "all":
        files = spans.patches(spans.of_turns([past.id for past in reversed(done)]))
    elif what:
        if not 1 <= int(what) <= len(stored.turns):
            raise SettingsError(tr(says.NO_SUCH_TURN, number=what, count=len(stored.turns)))
        turns = [turn := stored.turns[int(what) - 1]]
        files = checkpoints.diff(held[turn.id].id) if turn.id in held else {}
    elif done:
        return Diffs(checkpoints.diff(done[0].id))
    else:
        files = {}
    missing = [
        tr(
            "The changes of “{text}” cannot be shown, since no checkpoint holds them.",
            text=one_line(turn.text),
        )
        for turn in without_checkpoint(turns, held)
    ]
    return Diffs(files, missing)


def _is_ref(what: str) -> bool:
    is_number = what.isdecimal() and len(what) < 7  # a commit's id has seven digits or more
    return not (what.lower() in ("", "all") or is_number)


def _span(settings: Settings, since: str) -> tuple[str, Span]:
    spans = Spans(settings)
    if since := since or spans.default_branch():
        return since, spans.since_ref(since)
    done = [past.id for past in Checkpoints(settings).turns() if not past.undone]
    return "", spans.since_turns(done[::-1])


def _commands(settings: Settings) -> list[str]:
    """The checks that are set, or else those that the last checked turn was given."""
    if settings.check:
        return named_checks(settings.check, find_check(settings.workdir))
    if chosen := Choices.load(settings.project_dir).check:
        return [chosen]
    journals = Journals(settings.project_dir)
    for listing in journals.list()[:SEARCHED_CONVERSATIONS]:
        events = [entry.event for entry in read_entries(journals.path(listing.id), "result")]
        for event in reversed(events):
            if isinstance(event, TurnResult) and event.checks:
                return [check.command for check in event.checks]
    return []
