"""The hook that checkpoints a turn before its first change and at its end."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from handrail.core.access import Write
from handrail.core.blocking import uninterrupted
from handrail.core.errors import ToolError
from handrail.core.events import Compacted, Event, Notice, TurnResult
from handrail.core.hooks import Hook
from handrail.core.language import tr, tr_both, tr_later
from handrail.core.messages import ToolResult
from handrail.core.text import encodable
from handrail.core.tools import Effect, Invocation
from handrail.core.turn import Turn
from handrail.safety.decider import is_command
from handrail.safety.gate import Gate
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.jobs.table import Jobs

if TYPE_CHECKING:
    from handrail.workspace.checkpoints.recording import Recording, Sofar
    from handrail.workspace.checkpoints.records import Record
    from handrail.workspace.checkpoints.snapshot import Version
    from handrail.workspace.checkpoints.store import Store

LONGEST_WAIT = 600
SHOWN_BYTES = 50_000_000
PINNED_PATHS = 60
RECALLED_TURNS = 30
WORK_THROUGH_JOBS = ("process", "browser")
"""Tools that write only by way of a job, which the sandbox already confines."""
NO_CHECKPOINT = tr_later("This turn cannot be undone: no checkpoint was taken ({failure}).")
FAILURES = (CheckpointError, OSError, EOFError)


class Recorder(Hook):
    """Checkpoints each turn. `conversation` gives the conversation's id, and `is_scratch` tells its temporary files."""

    def __init__(
        self,
        settings: Settings,
        gate: Gate,
        jobs: Jobs,
        is_scratch: Callable[[Path], bool],
        conversation: Callable[[], str],
    ) -> None:
        self._enabled = settings.checkpoints
        self._root = settings.workdir
        self._settings = settings
        self._gate = gate
        self._jobs = jobs
        self._is_scratch = is_scratch
        self._conversation = conversation
        self._changed: dict[str, None] = {}
        self._told_of: tuple[Path, ...] = ()
        self._last_with_jobs = ""
        self._reset()
        gate.own_edits = self._own_edits

    @cached_property
    def _store(self) -> "Store":
        from handrail.workspace.checkpoints.store import Store

        return Store(self._settings)

    def _reset(self) -> None:
        self._opening: asyncio.Future[None] | None = None
        self._stopping = threading.Event()
        self._lock: BinaryIO | None = None
        self._recording: Recording | None = None
        self._failure = ""
        self._heartbeat: asyncio.TimerHandle | None = None
        self._was_compacted = self._has_written = False
        self._depth = self._job_count = self._since = 0

    async def sofar(self, is_stale: bool) -> "Sofar | None":
        """The turn's files up to now. None if it has no checkpoint, as before its first call that may write."""
        if self._recording:
            with contextlib.suppress(*FAILURES):
                return await uninterrupted(asyncio.to_thread(self._recording.sofar, is_stale))
        return None

    def stands(self, turn: str) -> bool:
        """Whether the turn with this id is a recent one, and has not been undone."""
        with contextlib.suppress(*FAILURES):
            records = map(self._store.record, reversed(self._store.read().done[-RECALLED_TURNS:]))
            return any(record.turn == turn for record in records)
        return False

    @contextlib.asynccontextmanager
    async def writing(self, turn: Turn) -> AsyncIterator[None]:
        """Count what changes meanwhile as the turn's, as during a command."""
        await self._open(turn)
        self._start(is_command=True)
        try:
            yield
        finally:
            await self._stop(is_command=True)

    def observe(self, event: Event) -> None:
        if isinstance(event, TurnResult):
            self._changed |= dict.fromkeys(event.changed_files)
        elif isinstance(event, Compacted):
            self._was_compacted = True

    def restore(self, events: Sequence[Event]) -> None:
        self._changed = {}
        for event in events:
            self.observe(event)

    async def before_step(self, turn: Turn) -> Sequence[str]:
        """After a compaction in mid-turn, add the files that only a snapshot can find."""
        was_compacted, self._was_compacted = self._was_compacted, False
        if not (was_compacted and (files := await self.sofar(is_stale=False))):
            return ()
        paths = [encodable(each.path) for each in files.changes if not (each.by_user or each.is_folder)]
        if self._changed.keys() >= set(paths):
            return ()
        self._changed |= dict.fromkeys(paths)
        return self.pinned_notes()

    def pinned_notes(self) -> Sequence[str]:
        paths = list(self._changed)
        if len(paths) > PINNED_PATHS:
            paths = [*paths[-PINNED_PATHS:], f"and {len(paths) - PINNED_PATHS} more"]
        return [f"Files changed in this conversation: {', '.join(paths)}"] if paths else ()

    async def before_call(self, invocation: Invocation) -> None:
        if not may_write(invocation):
            return
        if is_command(invocation):
            self._jobs.prepare()  # it gets ready while the snapshot is taken
        await self._open(invocation.turn)
        if self._failure:
            await self._gate.losses.require_without_checkpoint(invocation, self._failure)
        elif (
            self._recording
            and not _is_file_tool(invocation)
            and invocation.call.name not in WORK_THROUGH_JOBS
        ):
            await self._gate.losses.guard(invocation)
            self._recording.note_exposed(invocation.grant.writes, invocation.grant.read_only)
        elif self._recording:
            try:
                for file in self._files_of(invocation):
                    await uninterrupted(asyncio.to_thread(self._recording.save_original, file))
            except FAILURES as error:
                await self._gate.losses.require_without_checkpoint(invocation, str(error))
        self._start(is_command=not _is_file_tool(invocation))

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if not may_write(invocation):
            return result
        for file in self._files_of(invocation):
            if result.ok:
                self._changed[self._shown(file)] = None
            if self._recording:
                with contextlib.suppress(*FAILURES):
                    self._recording.save_edited(file)
        await self._stop(is_command=not _is_file_tool(invocation))
        guarded = invocation.grant.read_only
        if guarded and guarded != self._told_of:
            self._told_of = guarded
            note = (
                f"[No checkpoint can hold {', '.join(map(self._shown, guarded[:10]))}, so commands cannot change,"
                ' move or delete it. If that is needed, call again with access: ["write(PATH)"].]'
            )
            return replace(result, output=f"{result.output}\n{note}")
        return result

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        try:
            if self._opening:
                self._stopping.set()
                await asyncio.wait([self._opening])
            if self._heartbeat:
                self._heartbeat.cancel()
            if self._recording:
                return await self._finish(turn, result, self._recording)
            if self._has_written and (self._enabled or self._store.folder.exists()):
                self._store.note_missed(self._new_record(turn))
            return result
        finally:
            if self._lock:
                self._lock.close()
            self._gate.losses.guarded = ()
            self._reset()

    async def aclose(self) -> None:
        """End the jobs' claim to their files: they have stopped, so later writes are not theirs."""
        with contextlib.suppress(*FAILURES):
            if self._last_with_jobs and not self._has_jobs and (lock := self._store.try_lock()):
                with lock:
                    record = self._store.record(self._last_with_jobs)
                    record.jobs_until = min(record.jobs_until, time.time_ns())
                    self._store.save(record)

    async def _own_edits(self) -> dict[Path, set[str]]:
        """For each file, the blobs from which this conversation's changes alone lead to what it holds now."""
        sofar, origins = await self.sofar(is_stale=True), dict[Path, set[str]]()
        with contextlib.suppress(*FAILURES):
            records = map(self._store.record, self._store.read().done[-RECALLED_TURNS:])
            changes = [
                each
                for record in records
                if record.conversation == self._conversation()
                for each in record.changes
            ]
            for change in reversed([*changes, *(sofar.changes if sofar else ())]):
                if (file := self._root / change.path) not in origins:
                    origins[file] = {_blob(self._store.disk().version(change.path))}
                if _blob(change.after) in origins[file] and not (change.by_user or change.shared):
                    origins[file].add(_blob(change.before))
        return origins

    @property
    def _has_jobs(self) -> bool:
        return bool(self._jobs.running())

    async def _open(self, turn: Turn) -> None:
        if not self._enabled:
            return
        if self._opening is None:
            await self._wait_for_lock(turn)
            self._opening = asyncio.ensure_future(self._take_first_snapshot(turn))
        await asyncio.shield(self._opening)

    async def _wait_for_lock(self, turn: Turn) -> None:
        try:
            for tries in range(LONGEST_WAIT * 20):
                if lock := self._store.try_lock():
                    self._lock = lock
                    return
                if tries == 10:
                    turn.emit(Notice(tr("Waiting for another turn that is changing this folder.")))
                await asyncio.sleep(0.05)
        except OSError as error:
            self._failure = str(error)
            return
        raise ToolError(
            tr_both("Another conversation is still changing this folder, so nothing was changed.")
        )

    async def _take_first_snapshot(self, turn: Turn) -> None:
        from handrail.workspace.checkpoints.recording import Recording

        loop, stopping, shown_at = asyncio.get_running_loop(), self._stopping, 0.0

        def progress(done: int, total: int) -> None:
            nonlocal shown_at
            if stopping.is_set():
                raise CheckpointError(tr_both("the turn was stopped"))
            if total > SHOWN_BYTES and time.monotonic() > shown_at + 2:
                shown_at = time.monotonic()
                text = tr(
                    "Saving files for undo, only this once: {done:,} of {total:,} MB.",
                    done=done // 10**6,
                    total=total // 10**6,
                )
                loop.call_soon_threadsafe(turn.emit, Notice(text))

        try:
            if self._lock:
                self._recording = await asyncio.to_thread(
                    Recording, self._store, self._new_record(turn), progress
                )
                self._gate.losses.guarded = tuple(self._recording.guarded)
                self._beat()
        except FAILURES as error:
            self._failure = str(error)
        if self._failure and not stopping.is_set():
            turn.emit(Notice(tr(NO_CHECKPOINT, failure=self._failure), "warning"))

    def _start(self, is_command: bool) -> None:
        self._has_written = True
        self._depth += 1
        if self._recording and self._depth == 1:
            self._job_count, self._since = len(self._jobs.all()), self._recording.log.now()
            self._recording.start(is_command, self._has_jobs)

    async def _stop(self, is_command: bool) -> None:
        self._depth -= 1
        if not self._recording or self._depth:
            return
        try:
            if len(self._jobs.all()) > self._job_count:
                with contextlib.suppress(*FAILURES):
                    await uninterrupted(asyncio.to_thread(self._recording.claim_for_new_job, self._since))
        finally:
            self._recording.stop(is_command, self._has_jobs)

    async def _finish(self, turn: Turn, result: TurnResult, recording: "Recording") -> TurnResult:
        try:
            await uninterrupted(asyncio.to_thread(recording.finish, self._has_jobs))
        except FAILURES as error:
            text = tr(
                "The turn's changes could not be listed ({error}). Its first checkpoint is kept for undo.",
                error=error,
            )
            turn.emit(Notice(text, "warning"))
            return result
        record = recording.record
        self._last_with_jobs = record.id if record.jobs_until else ""
        changes = tuple(record.file_changes())
        paths = tuple(change.path for change in changes)
        return replace(result, changes=changes, changed_files=paths, remainders=tuple(record.remainders))

    def _beat(self) -> None:
        if self._recording:
            self._recording.log.beat()
            self._heartbeat = asyncio.get_running_loop().call_later(1, self._beat)

    def _new_record(self, turn: Turn) -> "Record":
        from handrail.workspace.checkpoints.records import Record

        return Record(" ".join(turn.text[:200].split()), conversation=self._conversation(), turn=turn.id)

    def _files_of(self, invocation: Invocation) -> list[Path]:
        """The files that a file tool is to change."""
        paths = (access.path for access in invocation.access if isinstance(access, Write))
        return [path for path in paths if not self._is_scratch(path)] if _is_file_tool(invocation) else []

    def _shown(self, path: Path) -> str:
        return encodable(str(path.relative_to(self._root) if path.is_relative_to(self._root) else path))


def may_write(invocation: Invocation) -> bool:
    return invocation.effect is Effect.WRITE and invocation.call.name != "remember"


def _blob(version: "Version | None") -> str:
    return version.blob if version else ""


def _is_file_tool(invocation: Invocation) -> bool:
    """Whether the call declares every path that it writes."""
    return not is_command(invocation) and any(isinstance(access, Write) for access in invocation.access)
