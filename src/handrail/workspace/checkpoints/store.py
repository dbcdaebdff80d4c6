"""The folder's history of turns, shared by every handrail that works in it."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from handrail.settings.storage import private_dir, write_private
from handrail.settings.table import Settings
from handrail.workspace.checkpoints import snapshot
from handrail.workspace.checkpoints.git import CheckpointError, Git
from handrail.workspace.checkpoints.snapshot import Change, Snapshot

FORMAT = 1
MAX_TURNS = 100
MAX_STORE_BYTES = 2_000_000_000
T = TypeVar("T")


class Record(msgspec.Struct):
    """One turn. Until it is sealed it has no `after`."""

    id: str
    title: str
    time: float
    head: str
    before: Snapshot
    after: Snapshot | None = None
    changes: list[Change] = []
    uncovered: list[str] = []
    conversation: str = ""
    turn: str = ""


class Timeline(msgspec.Struct):
    format: int = FORMAT
    done: list[str] = []
    undone: list[str] = []
    """The next to redo is last."""
    open: list[str] = []
    sizes: dict[str, int] = {}
    unfinished: str = ""
    """"undo" or "redo", if the last one left files alone: --force then completes it."""


class Store:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.workspace_dir / "checkpoints"
        self.git = Git(settings, self.folder / "git")
        self._outside = [
            folder for folder in settings.add_dirs if not folder.is_relative_to(settings.workdir)
        ]

    @contextlib.contextmanager
    def locked(self) -> Iterator[Timeline]:
        """The timeline, saved on the way out. Turns that a crash left open are sealed first."""
        with (private_dir(self.folder) / "lock").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            path = self.folder / "timeline.json"
            timeline = _load(path, Timeline) if path.exists() else Timeline()
            for id in [id for id in timeline.open if self._is_abandoned(id)]:
                self.seal(timeline, self.measure(self.record(id)))
            try:
                yield timeline
            finally:
                _save(path, timeline)

    def take(self, *also: str) -> Snapshot:
        return snapshot.take(self.git, also, self._outside)

    def record(self, id: str) -> Record:
        return _load(self.folder / f"{id}.json", Record)

    def save(self, record: Record) -> None:
        _save(self.folder / f"{record.id}.json", record)

    def open(self, title: str, conversation: str = "", turn: str = "") -> tuple[Record, BinaryIO]:
        """Start a turn. The file, locked while the turn lives, takes the times at which its tools write."""
        with self.locked() as timeline:
            record = Record(os.urandom(6).hex(), title, time.time(), self.git.head(), self.take())
            record.conversation, record.turn = conversation, turn
            self.keep(record.id, record.before.tree)
            self.save(record)
            times = (self.folder / f"{record.id}.times").open("ab", buffering=0)
            fcntl.flock(times, fcntl.LOCK_EX)
            timeline.open.append(record.id)
        return record, times

    def measure(self, record: Record) -> Record:
        """Fill in what the turn has changed so far."""
        record.after = self.take()
        record.changes = snapshot.compare(self.git, record.before, record.after)
        record.uncovered = snapshot.touched_uncovered(record.before, record.after)
        spans = self._writing_spans(record.id)
        for change in record.changes:
            with contextlib.suppress(OSError):
                saved = self._arrival(change.path, min(spans, default=(0, 0))[0])
                slack = 0 if saved % 10**9 else 2 * 10**9  # some file systems count whole seconds
                change.by_user = bool(change.after) and not any(
                    start - slack <= saved <= end for start, end in spans
                )
        return record

    def seal(self, timeline: Timeline, record: Record) -> None:
        timeline.open.remove(record.id)
        (self.folder / f"{record.id}.times").unlink(missing_ok=True)
        if not (record.after and record.changes):
            return self._drop(timeline, record.id)
        self.keep(record.id, record.after.tree)
        self.save(record)
        timeline.done.append(record.id)
        timeline.sizes[record.id] = record.before.new_bytes + record.after.new_bytes
        stale = [id for id in timeline.undone if self.record(id).conversation == record.conversation]
        timeline.undone = [id for id in timeline.undone if id not in stale]
        timeline.unfinished = ""
        if len(timeline.done) > MAX_TURNS or sum(timeline.sizes.values()) > MAX_STORE_BYTES:
            while len(timeline.done) > 1 and not self._is_roomy(timeline):
                stale.append(timeline.done.pop(0))
        for id in stale:
            self._drop(timeline, id)
        if stale:
            self.git("prune", "--expire=now")
        return None

    def keep(self, id: str, tree: str) -> None:
        (self.git.folder / "refs" / f"{id}-{tree}").write_text(tree + "\n")

    @staticmethod
    def _is_roomy(timeline: Timeline) -> bool:
        """Pruning goes well below the caps, so that it is seldom needed."""
        size = sum(timeline.sizes[id] for id in timeline.done)
        return len(timeline.done) <= MAX_TURNS * 0.8 and size <= MAX_STORE_BYTES * 0.8

    def _drop(self, timeline: Timeline, id: str) -> None:
        timeline.sizes.pop(id, None)
        for path in (self.folder / f"{id}.json", *(self.git.folder / "refs").glob(f"{id}-*")):
            path.unlink(missing_ok=True)

    def _is_abandoned(self, id: str) -> bool:
        with contextlib.suppress(BlockingIOError), (self.folder / f"{id}.times").open("ab") as times:
            fcntl.flock(times, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def _arrival(self, path: str, turn_start: int) -> int:
        """When the file took its place. One that is older than the turn came with a renamed folder."""
        times = (
            os.lstat(self.git.root / each).st_ctime_ns for each in (Path(path), *Path(path).parents[:-1])
        )
        return next((stamp for stamp in times if stamp >= turn_start), 0)

    def _writing_spans(self, id: str) -> list[tuple[int, int]]:
        """A span that was never closed ends soon after the turn's last sign of life."""
        path = self.folder / f"{id}.times"
        last = path.stat().st_mtime_ns + 3 * 10**9
        rows = [[int(word) for word in line.split()] for line in path.read_text().splitlines() if line]
        return list({row[0]: row[1] if len(row) > 1 else last for row in rows}.items())


def _save(path: Path, value: object) -> None:
    """Through the standard library's JSON, which can hold a file name that is not UTF-8."""
    write_private(path, json.dumps(value, default=_fields).encode())


def _fields(value: Any) -> object:
    return (
        msgspec.structs.astuple(value)
        if value.__struct_config__.array_like
        else msgspec.structs.asdict(value)
    )


def _load(path: Path, kind: type[T]) -> T:
    try:
        stored = json.loads(path.read_bytes())
        if stored.get("format", FORMAT) > FORMAT:
            raise CheckpointError("These checkpoints were made by a newer handrail. Upgrade to use them.")
        return msgspec.convert(stored, kind)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise CheckpointError(f"{path} is damaged ({error}). Delete its folder to start afresh.") from None
