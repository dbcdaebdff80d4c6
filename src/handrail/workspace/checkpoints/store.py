"""The workspace's checkpoints, shared by every handrail that works in it.

One lock is held by whoever writes to the workspace: a turn from its first change to its end, or an undo. Files are
replaced whole, so reading needs no lock.
"""

import contextlib
import fcntl
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both, tr_later
from handrail.core.reports import Remainder
from handrail.project.holdings import own_size
from handrail.safety.environment import own_program
from handrail.safety.places import KEY_STORES, resolved, within
from handrail.safety.repositories import enclosing_repository, git_folders
from handrail.safety.user_repo import user_repo
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.workspace.checkpoints import records
from handrail.workspace.checkpoints.authorship import Authorship
from handrail.workspace.checkpoints.capture import Cache, Capture, Progress, Scope
from handrail.workspace.checkpoints.disk import Disk
from handrail.workspace.checkpoints.git import SECONDS, Git
from handrail.workspace.checkpoints.measure import Measure
from handrail.workspace.checkpoints.migration import migrate
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.records import FORMAT, Record, Timeline
from handrail.workspace.checkpoints.snapshot import Snapshot, Trees

MAX_TURNS = 100
MIN_STORE_BYTES = 2_000_000_000
MEASURED_EVERY = 20
DRAFT_SECONDS = 3600
BUSY = tr_later("A turn is still changing this folder. Let it end, or stop it, first.")


class Store:
    """The records and objects of one workspace. Nothing is made on the disk before it is needed."""

    def __init__(self, settings: Settings, cap: int | None = None, max_turns: int = MAX_TURNS) -> None:
        self.root = settings.workdir
        self.folder = settings.workspace_dir / "checkpoints"
        original = Store(settings.copy.source).objects if settings.copy else None
        self.objects: Objects = Objects(Git(own_program("git", settings), self.folder / "git"), original)
        self._settings = settings
        self._max_turns = max_turns
        self._cap = cap or max(MIN_STORE_BYTES, 2 * settings.checkpoint_limit)

    @property
    def scope(self) -> Scope:
        settings, root = self._settings, self.root
        repository = enclosing_repository(root)
        others = resolved([*settings.add_dirs, *(git_folders(repository) if repository else ())])
        outside = [each for each in others if not within(each, [root, *set(others) - {each}])]
        originals = settings.copy.originals if settings.copy else ()  # an added folder may hold them
        stores = map(settings.user_home.joinpath, KEY_STORES)
        skipped = resolved([settings.home, settings.config_dir, *stores, *originals])
        layered = settings.copy.layered if settings.copy else ()
        return Scope(root, outside, skipped, settings.checkpoint_limit, layered)

    def snapshot(self, progress: Progress = lambda done, total: None) -> Snapshot:
        """The files as they are now, outside any turn. It need not wait for a turn that has the lock."""
        with self.try_lock() or contextlib.nullcontext():
            return Capture(self.objects, self.scope, None, progress).take()

    def disk(self) -> Disk:
        return Disk(self.root, self.objects, self._settings.checkpoint_limit)

    def head(self) -> str:
        """The user's branch and commit, in words."""
        answer = user_repo(self._settings, "rev-parse", "HEAD", "--abbrev-ref", "HEAD")
        commit, _, branch = answer.decode(errors="replace").partition("\n")
        return tr_both("{branch} at {commit}", branch=branch.strip(), commit=commit[:10]) if commit else ""

    def try_lock(self) -> BinaryIO | None:
        """Take the lock if it is free. Closing the file gives it up."""
        lock = (private_dir(self.folder) / "lock").open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            lock.close()
            if isinstance(error, BlockingIOError):
                return None
            raise
        return lock

    @contextlib.contextmanager
    def locked(self) -> Iterator[Timeline]:
        """Hold the lock, unless a turn has it."""
        started = time.monotonic()
        while not (lock := self.try_lock()):
            if time.monotonic() - started > (2 if self._timeline().open else SECONDS):
                raise HandrailError(tr_both(BUSY))
            time.sleep(0.02)
        with lock:
            yield self.recover()

    def read(self) -> Timeline:
        """The timeline, brought up to date if that is needed and nobody is writing."""
        timeline = self._timeline()
        is_behind = timeline.open or timeline.replacing or timeline.format < FORMAT
        if (is_behind or any(self.folder.glob("*.missed"))) and (lock := self.try_lock()):
            with lock:
                return self.recover()
        return timeline

    def _clear_drafts(self) -> None:
        """Remove what killed writers left. A new draft in the git folder may be a snapshot's, which needs no lock."""
        for draft in self.folder.glob(".*"):
            draft.unlink(missing_ok=True)
        for draft in (*self.folder.glob("git/.cache.*"), *self.folder.glob("git/drafts/*")):
            with contextlib.suppress(FileNotFoundError):
                if draft.lstat().st_mtime < time.time() - DRAFT_SECONDS:
                    draft.unlink()

    def recover(self) -> Timeline:
        """With the lock held, finish whatever a kill or a full disk cut short, and return the timeline."""
        timeline, root = self._timeline(), self.root
        self._clear_drafts()
        if timeline.format < FORMAT:
            migrate(self.folder, timeline, self.objects, self.disk(), root)
            self.save_timeline(timeline)
        if timeline.replacing:
            self._finish_replacing(self.record(timeline.replacing))
            timeline.replacing = ""
            self.save_timeline(timeline)
        for record in map(self.record, list(timeline.open)):
            authorship = Authorship.recovered(root, record.began, self.log_path(record.id))
            for folder in {(root / path).parent for path in authorship.sightings}:
                for draft in folder.glob(".handrail-????????.tmp"):  # of a file tool
                    draft.unlink()
            Measure(self.objects, self.scope, record, authorship).fill()
            record.jobs_until = int(authorship.jobs_until)
            self.seal(timeline, record)
        for marker in sorted(self.folder.glob("*.missed")):
            self.seal(timeline, _missed(marker))
            marker.unlink()
        return timeline

    def record(self, id: str) -> Record:
        return records.load(self.folder / f"{id}.json", Record)

    def save(self, record: Record) -> None:
        records.save(self.folder / f"{record.id}.json", record)

    def save_timeline(self, timeline: Timeline) -> None:
        timeline.size += self.objects.written
        self.objects.written = 0
        records.save(self.folder / "timeline.json", timeline)

    def log_path(self, id: str) -> Path:
        return self.folder / f"{id}.log"

    def note_missed(self, record: Record) -> None:
        """Leave word of a turn that had no checkpoint. An empty file will do, so it works on a full disk."""
        with contextlib.suppress(OSError):
            about = json.dumps([record.title, record.conversation])
            (private_dir(self.folder) / f"{time.time_ns()}-{record.turn}.missed").write_text(about)

    def seal(self, timeline: Timeline, record: Record) -> None:
        """End a turn. Undo skips one that changed nothing, which is kept only for what its jobs may yet do."""
        is_kept = record.is_lasting or record.jobs_until
        if is_kept:
            self.save(record)
            timeline.kept.append(record.id)
        if record.is_lasting:
            undone = map(self.record, timeline.undone)
            timeline.undone = [each.id for each in undone if each.conversation != record.conversation]
            timeline.done.append(record.id)
            timeline.partial = []
        timeline.open = [id for id in timeline.open if id != record.id]
        timeline.unmeasured += 1
        self.save_timeline(timeline)
        self.log_path(record.id).unlink(missing_ok=True)
        if not is_kept:
            (self.folder / f"{record.id}.json").unlink(missing_ok=True)

    def trim(self, timeline: Timeline) -> None:
        """Drop the oldest checkpoints if the store is past a cap: well below it, so that it is seldom needed."""
        packs = own_size(self.objects.linked / "pack")
        is_full = timeline.size + packs > self._cap or len(timeline.done) > self._max_turns
        if not is_full and timeline.unmeasured < MEASURED_EVERY:
            return
        if len(timeline.done) > self._max_turns:
            self._drop_before(timeline, timeline.kept.index(timeline.done[-self._max_turns * 4 // 5]))
        elif (size := own_size(self.folder)) <= self._cap:
            timeline.size, timeline.unmeasured = size - packs, 0
            self.save_timeline(timeline)
            return
        while (size := self._sweep(timeline)) > self._cap * 0.8 and len(timeline.kept) > 1:
            self._drop_before(timeline, max(len(timeline.kept) // 4, 1))
        timeline.size, timeline.unmeasured = size - own_size(self.objects.linked / "pack"), 0
        self.save_timeline(timeline)

    def _finish_replacing(self, record: Record) -> None:
        """Clear up after a killed undo, which can be run again, or complete a killed merge."""
        disk = self.disk()
        disk.remove_drafts(change.path for change in record.changes)
        if record.kind != "turn":
            return
        unwritten = [
            change for change in record.changes if disk.version(change.path) in (change.before, None)
        ]
        with self.objects:
            disk.put({change.path: change.after for change in unwritten})

    def _drop_before(self, timeline: Timeline, index: int) -> None:
        timeline.kept = timeline.kept[index:]
        timeline.done = [id for id in timeline.done if id in timeline.kept]
        timeline.undone = [id for id in timeline.undone if id in timeline.kept]
        self.save_timeline(timeline)

    def _sweep(self, timeline: Timeline) -> int:
        """Delete what no checkpoint needs, and return the size of the rest."""
        trees, listings = Trees(self.objects), set[str]()
        live = Cache.load(self.objects).ids
        for record in map(self.record, timeline.kept):
            for snapshot in filter(None, (record.before, record.after)):
                trees.mark(snapshot, live, listings)
            in_git = (change for each in record.repositories for change in each.changes)
            for change in (*record.changes, *in_git):
                live.update(version.blob for version in (change.before, change.after) if version)
        self.objects.sweep(live)
        for path in self.folder.glob("*.*"):
            if path.stem not in (*timeline.kept, "timeline") and path.suffix != ".missed":
                path.unlink()
        return own_size(self.folder)

    def _timeline(self) -> Timeline:
        path = self.folder / "timeline.json"
        return records.load(path, Timeline) if path.exists() else Timeline()


def _missed(marker: Path) -> Record:
    stamp, _, turn = marker.stem.partition("-")
    record = Record("", time=int(stamp) / 1e9, turn=turn, remainders=[Remainder("unrecorded")])
    with contextlib.suppress(ValueError):
        title, conversation = json.loads(marker.read_text())
        return replace(record, title=title, conversation=conversation)
    return record
