"""What has happened to the files during one turn, as far as its checks must know."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.core.reports import Gap
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.disposable import is_cache
from handrail.workspace.checkpoints.recorder import Recorder
from handrail.workspace.checks import dependencies
from handrail.workspace.jobs.table import Jobs
from handrail.workspace.textfile import start_of

if TYPE_CHECKING:
    from handrail.workspace.checkpoints.recording import Sofar
    from handrail.workspace.checkpoints.snapshot import Change, Version


class Watch:
    def __init__(self, settings: Settings, recorder: Recorder, jobs: Jobs) -> None:
        self.checked: Sofar | None = None
        """The files as the checks left them. None without checkpoints."""
        self.was_disturbed = False
        """Files changed during the checks, and a job may have done it."""
        self.made_by_checks: set[str] = set()
        self._settings = settings
        self._recorder = recorder
        self._jobs = jobs
        self._had_jobs = bool(jobs.running())
        self._check_times: list[tuple[int, int]] = []
        self._ever_wrote = self._wrote = False

    def note_call(self, may_have_written: bool) -> None:
        self._wrote |= may_have_written
        self._ever_wrote |= may_have_written
        self._had_jobs |= bool(self._jobs.running())

    def note_check(self, started: int) -> None:
        self._check_times.append((started, time.time_ns()))

    async def look(self) -> "Sofar | None":
        return await self._recorder.sofar(is_stale=self._had_jobs)

    async def has_changed(self) -> bool:
        """Whether anything has changed since the checks ran, or since the turn began if they have not."""
        if (files := await self.look()) is None:
            return self._wrote
        if not self._wrote:
            return self._had_jobs and await self._any_counts(self._moved(self.checked, files))
        self.made_by_checks -= (moved := self._moved(self.checked, files))
        since = self._check_times[-1][1] if self._check_times else files.began
        return bool(moved) or await asyncio.to_thread(self._changed_dependencies, self.checked, files, since)

    async def changed_nothing(self) -> bool:
        if (files := await self.look()) is None:
            return not self._ever_wrote
        if self._moved(None, files) - self.made_by_checks:
            return False
        return not await asyncio.to_thread(self._changed_dependencies, None, files, files.began)

    async def differs_from(self, earlier: "Sofar | None") -> bool:
        """Whether a file has changed since, leaving out those that a job may write at will."""
        if (files := await self.look()) is None:
            return True
        moved = self._moved(earlier, files)
        return await self._any_counts(moved) if self._had_jobs else bool(moved)

    @contextlib.asynccontextmanager
    async def checking(self) -> AsyncIterator[None]:
        has_jobs = bool(self._jobs.running())
        before = await self.look()
        yield
        self.checked, self._wrote, self.was_disturbed = await self.look(), False, False
        if self.checked is None:
            return
        moved = self._moved(before, self.checked)
        if has_jobs:
            self.was_disturbed = await self._any_counts(moved)
        else:
            # A file that a check rewrites may be a test, so that still counts where a copy can hold it.
            files = self.checked
            aside = {
                each.path for each in files.changes if not (each.before and each.fits_a_copy(files.before))
            }
            self.made_by_checks |= (moved & aside) - self._moved(None, before)

    def earlier(self, files: "Sofar") -> dict[str, "Version | None"]:
        """What the turn found at each path that it changed, where a copy can hold that."""
        return {
            change.path: change.before for change in self._changes(files) if change.fits_a_copy(files.before)
        }

    def earlier_gap(self) -> Gap | None:
        """Why no copy can be as the workspace was before the turn, if that is so."""
        files = self.checked
        assert files
        changes = (change for change in self._changes(files) if change.path not in self.made_by_checks)
        if not all(change.fits_a_copy(files.before) for change in changes):
            return "uncovered"
        if self._ever_wrote and self._changed_dependencies(None, files, files.began):
            return "dependencies"
        return None

    def _changes(self, files: "Sofar | None") -> list["Change"]:
        """The turn's changes. Beside a job they include the user's, which cannot be told from the job's."""
        return [change for change in files.changes if self._had_jobs or not change.by_user] if files else []

    def _moved(self, earlier: "Sofar | None", later: "Sofar | None") -> set[str]:
        old, new = (
            {(change.path, change.after) for change in self._changes(each)} for each in (earlier, later)
        )
        return {path for path, _ in old ^ new}

    async def _any_counts(self, paths: set[str]) -> bool:
        root = self._settings.workdir
        return await asyncio.to_thread(lambda: not all(_is_ignored(root, path) for path in paths))

    def _changed_dependencies(self, earlier: "Sofar | None", files: "Sofar", since: int) -> bool:
        folders = (earlier.after if earlier else files.before).disposable
        if any(not is_cache(folder) for folder in {*folders} - {*files.after.disposable}):
            return True
        return dependencies.changed_since(
            self._settings.workdir, files.after.disposable, since, self._check_times
        )


def _is_ignored(root: Path, path: str) -> bool:
    """Whether the file is a log, or a `.gitignore` above it names it. That holds in a plain folder too."""
    from pathspec import GitIgnoreSpec

    from handrail.workspace.checkpoints.snapshot import lineage

    if path.endswith((".log", "nohup.out")):
        return True
    lists = [(folder, f"{folder}/.gitignore") for folder in lineage(path.rpartition("/")[0])]
    for folder, name in [*lists, ("", ".gitignore"), ("", ".git/info/exclude")]:
        with contextlib.suppress(OSError, ValueError):
            lines = (start_of(root / name) or "").splitlines()
            relative = path.removeprefix(f"{folder}/") + ("/" if (root / path).is_dir() else "")
            if (verdict := GitIgnoreSpec.from_lines(lines).check_file(relative).include) is not None:
                return verdict
    return False
