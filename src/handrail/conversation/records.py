"""What a folder has stored, for shells that have no conversation open: journals, changes and facts."""

from collections.abc import Iterator
from pathlib import Path

from handrail.conversation.rewind import checkpoints_of
from handrail.core.errors import SettingsError
from handrail.core.events import CheckRun, Direction, Event, Undone
from handrail.core.language import tr, tr_lines
from handrail.knowledge.memory import Memory, Scope
from handrail.project.journal import read_entries
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.safety.secrets import redactor_for
from handrail.settings.table import Settings
from handrail.text.records import audit_line
from handrail.workspace.checkpoints.history import Checkpoints, PastTurn
from handrail.workspace.checks.logs import read_log
from handrail.workspace.checks.reports import Case


def audit_trail(settings: Settings, id: str) -> Iterator[str]:
    """All that the journal holds, roads not taken included."""
    entries = masked_entries(settings, Journals(settings.project_dir).find(id))
    return filter(None, (audit_line(event, time) for event, time in entries))


def masked_entries(settings: Settings, journal: Path) -> Iterator[tuple[Event, float]]:
    """The journal's events with their times. They are masked again, since they may be older than a known secret."""
    redact = redactor_for(settings)
    redact.refresh()
    return ((redact.throughout(entry.event), entry.time) for entry in read_entries(journal))


def own_turns(settings: Settings, conversation: str) -> list[PastTurn]:
    """The conversation's turns that can be undone or redone, the latest first."""
    turns = Stored(Journals(settings.project_dir).path(conversation)).all_turns
    return list(checkpoints_of(turns, Checkpoints(settings)).values())


def check_output(settings: Settings, check: CheckRun) -> str:
    """All that the check printed, or its two ends once the rest is no longer kept."""
    return tr_lines(read_log(settings, check.log).output or check.output)


def check_tests(settings: Settings, check: CheckRun, search: str = "") -> list[Case] | None:
    """The check's tests whose names hold `search`, those that did not pass first. None once they are not kept."""
    if not (cases := read_log(settings, check.log).cases):
        return None
    found = (case for case in cases if search.casefold() in case.name.casefold())
    return sorted(found, key=lambda case: ("failed", "skipped", "passed").index(case.outcome))


def undo_last(settings: Settings, direction: Direction, force: bool) -> Undone:
    """Undo or redo the folder's last turn, whichever conversation it belongs to."""
    checkpoints = Checkpoints(settings)
    return checkpoints.undo(force=force) if direction == "undo" else checkpoints.redo(force=force)


def manage_memory(settings: Settings, action: str, text: str = "", scope: Scope = "project") -> str:
    """Add, search, list or forget facts, and return what to tell the user."""
    memory = Memory(settings=settings)
    match action:
        case "add":
            return tr("Remembered as fact {id}.", id=memory.add(text, scope))
        case "search":
            memory.wait_for_model()
            found = [fact for _, fact in memory.search(text, 10)]
            return "\n".join([*(found or [tr("Nothing matches.")]), *memory.take_warnings()])
        case "list" if not text:
            scopes = {"project": tr("project"), "user": tr("user")}
            facts = (f"{fact.id}  [{scopes[fact.scope]}] {fact.text}" for fact in memory.list())
            return "\n".join(facts) or tr("No facts yet.")
        case "forget" if text.isdecimal() and len(text) < 18:
            memory.forget(int(text))
            return tr("Forgot fact {id}.", id=int(text))
    raise SettingsError(tr("The memory takes: add TEXT, search TEXT, list, or forget ID."))
