"""Checkpoints a turn before its first change and at its end."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from handrail.core.access import Write
from handrail.core.events import FileChange, Notice, TurnResult
from handrail.core.hooks import Hook
from handrail.core.messages import ToolResult
from handrail.core.text import encodable
from handrail.core.tools import Effect, Invocation
from handrail.core.turn import Turn
from handrail.safety.gate import Gate
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.snapshot import Change
from handrail.workspace.checkpoints.store import Record, Store
from handrail.workspace.jobs.table import Jobs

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
    def __init__(
        self,
        settings: Settings,
        gate: Gate,
        jobs: Jobs,
        is_scratch: Callable[[Path], bool],
        conversation: Callable[[], str],
    ) -> None:
        self._enabled = settings.checkpoints
        self._store = Store(settings)
        self._job_may_write = jobs.may_write
        self._conversation = conversation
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

    async def before_call(self, invocation: Invocation) -> None:
        if invocation.effect is Effect.WRITE:
            await self._before_write(invocation.turn)

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if invocation.effect is Effect.WRITE:
            self._after_write()
        for access in invocation.access:
            if isinstance(access, Write) and result.ok:
                self._edited.add(os.path.relpath(access.path, self._store.git.root))
        return result

    @contextlib.asynccontextmanager
    async def writing(self, turn: Turn) -> AsyncIterator[None]:
        """Count what changes meanwhile as the turn's, as during a call that writes."""
        await self._before_write(turn)
        try:
            yield
        finally:
            self._after_write()

    async def before_step(self, turn: Turn) -> Sequence[str]:
        self._after_write()
        return ()

    async def _before_write(self, turn: Turn) -> None:
        self._writes += 1
        if self._enabled and self._opening is None:
            self._opening = asyncio.ensure_future(self._open(turn))
        if self._opening:
            await asyncio.shield(self._opening)
        self._is_measured = False
        if self._times and not self._writing_since:
            self._start_span()

    def _after_write(self) -> None:
        if self._writing_since and not self._job_may_write():
            self._end_span()

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        try:
            if self._opening:
                await self._opening
            self._end_span()
            if record := await self._measured(turn):
                await asyncio.to_thread(self._seal, record)
                changes = tuple(file_change(change) for change in self._own(record))
                result = replace(result, changes=changes, changed_files=tuple(each.path for each in changes))
                if record.uncovered:
                    names = encodable(", ".join(record.uncovered[:10]))
                    turn.emit(
                        Notice(f"Undo does not cover the changes in {names} (ignored, huge or outside).")
                    )
        finally:
            if self._times:
                self._times.close()
            self._reset()
        return result

    def _own(self, record: Record) -> list[Change]:
        return [change for change in record.changes if not change.by_user or change.path in self._edited]

    async def _open(self, turn: Turn) -> None:
        try:
            self._record, self._times = await asyncio.to_thread(
                self._store.open, " ".join(turn.text[:200].split()), self._conversation(), turn.id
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
