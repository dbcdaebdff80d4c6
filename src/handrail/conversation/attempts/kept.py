"""What is kept of an attempt when its copy has gone, so that it can be viewed and applied later."""

import contextlib
import shutil

from handrail.core.errors import HandrailError
from handrail.core.events import Event
from handrail.core.language import tr
from handrail.project.journal import read_entries
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.workspace.copy import State
from handrail.workspace.worktrees.work import Work

MOST_KEPT = 100


class Kept:
    """An attempt's journal, its changes, and the id of the files that its checks ran on."""

    def __init__(self, settings: Settings, id: str) -> None:
        self._settings = settings
        self._folder = settings.workspace_dir / "attempts" / id
        self.journal = self._folder / "journal.jsonl"

    def save(self, work: Work, start: State | None) -> None:
        """Without `start`, no workspace will count as the one that its checks ran on."""
        work.save(private_dir(self._folder / "work"))
        versions = {each.path: each.after for each in work.changes}
        (self._folder / "state").write_text(start.with_versions(versions).id if start else "")

    def work(self) -> Work:
        if not (self._folder / "state").exists():
            raise HandrailError(tr("Nothing is kept of that attempt."))
        return Work.load(self._settings, self._folder / "work")

    def state_id(self) -> str:
        return (self._folder / "state").read_text()

    def events(self) -> list[Event]:
        return [entry.event for entry in read_entries(self.journal)]


def drop_oldest(settings: Settings) -> None:
    with contextlib.suppress(OSError):
        folders = sorted(
            (settings.workspace_dir / "attempts").iterdir(), key=lambda each: each.stat().st_mtime
        )
        for folder in folders[:-MOST_KEPT]:
            shutil.rmtree(folder)
