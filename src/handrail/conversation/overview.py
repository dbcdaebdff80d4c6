"""How each of a project's stored conversations stands, cheaply enough to ask every second."""

import contextlib
from pathlib import Path
from typing import Literal, NamedTuple

from handrail.core.errors import SettingsError
from handrail.core.events import Status, TurnResult, TurnStarted
from handrail.project.journal import is_held, read_entries
from handrail.project.journals import Journals

Standing = Status | Literal["working", "waiting", "new"]


class Summary(NamedTuple):
    id: str
    title: str
    standing: Standing = "new"
    worktree: str = ""


class Overview:
    """It reads a journal again only when that has grown, or may have lost its writer."""

    def __init__(self, project_dir: Path) -> None:
        self._journals = Journals(project_dir)
        self._known: dict[str, tuple[int, Summary]] = {}

    def summaries(self) -> list[Summary]:
        """The latest first."""
        return [self._summary(each.id, each.title) for each in self._journals.list()]

    def _summary(self, id: str, title: str) -> Summary:
        path = self._journals.path(id)
        read_size, summary = self._known.get(id, (-1, Summary(id, title)))
        with contextlib.suppress(OSError, SettingsError):
            if (size := path.stat().st_size) != read_size:
                started = self._journals.last_start(id)
                summary = Summary(id, title, _last_status(path), started.worktree if started else "")
            if summary.standing == "working" and not is_held(path):
                summary = summary._replace(standing="interrupted")
            self._known[id] = size, summary
        return summary._replace(title=title)


def _last_status(path: Path) -> Standing:
    ends = [entry for entry in read_entries(path, only="result") if isinstance(entry.event, TurnResult)]
    starts = [entry for entry in read_entries(path, only="turn") if isinstance(entry.event, TurnStarted)]
    if not (entries := [*ends[-1:], *starts[-1:]]):
        return "new"
    last = sorted(entries, key=lambda entry: entry.time)[-1].event
    return last.status if isinstance(last, TurnResult) else "working"
