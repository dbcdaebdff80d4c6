"""Checkpoints a turn before its first change and at its end."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from handrail.core.events import Decision, Event, FileChange, Notice
from handrail.core.hooks import Hook
from handrail.core.messages import ToolResult
from handrail.core.text import encodable
from handrail.core.turn import Turn
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.snapshot import Change
from handrail.workspace.checkpoints.store import Record, Store

TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|specs?)/|(^|/)(test_|conftest\.)|[._-](test|spec)\.\w+$|Tests?\.\w+$"
)


def file_change(change: Change) -> FileChange:
    path = encodable(change.path)
    is_test = bool(change.before and TEST_PATH.search(path))
    if change.before and change.after:
        return FileChange(path, "changed", change.added, change.removed, is_test)
    return FileChange(path, "added" if change.after else "deleted", change.added, change.removed, is_test)


class Recorder(Hook):
    def __init__(self, settings: Settings, job_may_write: Callable[[], bool]) -> None:
        self._enabled = settings.checkpoints
        self._store = Store(settings)
        self._job_may_write = job_may_write
        self._reset()

    def _reset(self) -> None:
        self._opening: asyncio.Future[None] | None = None
        self._record: Record | None = None
        self._times: BinaryIO | None = None
        self._heartbeat: asyncio.TimerHandle | None = None
        self._edited: set[str] = set()
        self._writes = self._writing_since = 0
        self._is_measured = False

    async def fingerprint(self) -> object:
        """None if the turn has changed nothing; otherwise a value that changes when the files do."""
        if record := await self._measured():
            assert record.after
            # Other ignored folders change whenever a build or a server runs.
            worked_in = [
                (path, record.after.uncovered.get(path))
                for path in record.uncovered
                if os.path.isabs(path) or any(edited.startswith(path) for edited in self._edited)
            ]
            return [*((change.path, change.after) for change in self._own(record)), *worked_in] or None
        return self._writes or None

    def observe(self, event: Event) -> None:
        if isinstance(event, Decision) and event.by == "user" and self._writing_since:
            self._note(f"{self._writing_since} 0")  # what was saved while the question was open is the user's
            self._start_span()
        elif isinstance(event, ToolResult) and event.diff:
            self._edited.add(event.diff.partition("\n")[0].removeprefix("--- "))

    async def before_step(self, turn: Turn) -> Sequence[str]:
        await self.after_write(turn)
        return () if turn.steps else self._store.take_news()

    async def before_write(self, turn: Turn) -> None:
        self._writes += 1
        if self._enabled and self._opening is None:
            self._opening = asyncio.ensure_future(self._open(turn))
        if self._opening:
            await asyncio.shield(self._opening)
        self._is_measured = False
        if self._times and not self._writing_since:
            self._start_span()

    async def after_write(self, turn: Turn) -> None:
        if self._writing_since and not self._job_may_write():
            self._end_span()

    async def end(self, turn: Turn) -> None:
        try:
            if self._opening:
                await self._opening
            self._end_span()
            if record := await self._measured(turn):
                await asyncio.to_thread(self._seal, record)
                turn.changes = [file_change(change) for change in self._own(record)]
                if record.uncovered:
                    names = encodable(", ".join(record.uncovered[:10]))
                    turn.emit(
                        Notice(f"Undo does not cover the changes in {names} (ignored, huge or outside).")
                    )
        finally:
            if self._times:
                self._times.close()
            self._reset()

    def _own(self, record: Record) -> list[Change]:
        return [change for change in record.changes if not change.by_user or change.path in self._edited]

    async def _open(self, turn: Turn) -> None:
        try:
            self._record, self._times = await asyncio.to_thread(
                self._store.open, " ".join(turn.text[:200].split())
            )
        except (CheckpointError, OSError) as error:
            turn.emit(Notice(f"This turn cannot be undone: no checkpoint was taken ({error}).", "warning"))

    async def _measured(self, turn: Turn | None = None) -> Record | None:
        def measure(record: Record) -> None:
            with self._store.locked():
                self._store.measure(record)

        if self._record and not self._is_measured:
            try:
                await asyncio.to_thread(measure, self._record)
            except (CheckpointError, OSError) as error:
                if turn:
                    turn.emit(Notice(f"The turn's changes could not be recorded ({error}).", "warning"))
                    await asyncio.to_thread(self._seal, self._record)
                return None
            self._is_measured = not self._writing_since
        return self._record

    def _seal(self, record: Record) -> None:
        with self._store.locked() as timeline:
            self._store.seal(timeline, record)

    def _start_span(self) -> None:
        self._beat()
        assert self._times
        self._writing_since = os.fstat(self._times.fileno()).st_mtime_ns  # by the clock that stamps files
        self._note(str(self._writing_since))

    def _end_span(self) -> None:
        if self._writing_since:
            self._note(f"{self._writing_since} {time.time_ns()}")
            self._writing_since = 0
        if self._heartbeat:
            self._heartbeat.cancel()

    def _beat(self) -> None:
        """After a crash, the last beat tells the turn's changes from the user's later ones."""
        if self._heartbeat:
            self._heartbeat.cancel()
        if self._times:
            os.utime(self._times.fileno())
            self._heartbeat = asyncio.get_running_loop().call_later(1, self._beat)

    def _note(self, line: str) -> None:
        assert self._times
        with contextlib.suppress(OSError):
            self._times.write(line.encode() + b"\n")
