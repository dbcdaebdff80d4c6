"""Changes over more than one turn: their diff, and the receipt of a whole branch."""

import asyncio
import contextlib

from msgspec import Struct

from handrail.conversation.records import own_turns
from handrail.conversation.resuming import LATEST, find_journal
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


def folder_diffs(settings: Settings, what: str) -> dict[str, str]:
    """As `diffs_of` the folder's last conversation. With no `what`, it is the last turn of any conversation."""
    if not what:
        return Checkpoints(settings).diff()
    return diffs_of(settings, what, "" if _is_ref(what) else find_journal(settings, LATEST).stem)


def diffs_of(settings: Settings, what: str, conversation: str) -> dict[str, str]:
    """Each file's diff for a turn's number, `all`, a git ref, or else the conversation's last turn."""
    spans = Spans(settings)
    if _is_ref(what):
        return spans.patches(spans.since_ref(what).changes)
    turns = own_turns(settings, conversation)
    done = [past for past in turns if not past.undone]
    if not what:
        return Checkpoints(settings).diff(done[0].id) if done else {}
    if what.lower() == "all":
        return spans.patches(spans.of_turns([past.id for past in reversed(done)]))
    numbered = Stored(Journals(settings.project_dir).path(conversation)).turns
    if not 1 <= int(what) <= len(numbered):
        raise SettingsError(tr(says.NO_SUCH_TURN, number=what, count=len(numbered)))
    found = (past for past in turns if past.turn == numbered[int(what) - 1].id)
    return next((Checkpoints(settings).diff(past.id) for past in found), {})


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
