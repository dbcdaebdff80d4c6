"""How each of a project's stored conversations stands, cheaply enough to ask every second."""

import contextlib
from pathlib import Path
from typing import Literal, NamedTuple

from handrail.core.errors import SettingsError
from handrail.core.events import Started, Status, TurnResult, TurnStarted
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
                summary = _read(path, Summary(id, title))
            if summary.standing == "working" and not is_held(path):
                summary = summary._replace(standing="interrupted")
            self._known[id] = size, summary
        return summary._replace(title=title)


def _read(path: Path, summary: Summary) -> Summary:
    for entry in read_entries(path, "start", "turn", "result"):
        match entry.event:
            case Started(worktree=worktree):
                summary = summary._replace(worktree=worktree)
            case TurnStarted():
                summary = summary._replace(standing="working")
            case TurnResult(status):
                summary = summary._replace(standing=status)
    return summary
