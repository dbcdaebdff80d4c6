"""One turn's checkpoints, from its first change to its end."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from handrail.core.reports import Remainder
from handrail.core.text import encodable
from handrail.workspace.checkpoints.authorship import SECOND, Claims, Command, Log, Sighting, Watch, stamp_at
from handrail.workspace.checkpoints.capture import Capture, Progress
from handrail.workspace.checkpoints.measure import Measure
from handrail.workspace.checkpoints.records import Record
from handrail.workspace.checkpoints.snapshot import Change, Snapshot, Version, enclosing
from handrail.workspace.checkpoints.store import Store

WATCHED = 64
"""So many folders, and as many files."""
WATCHED_NAMES = 1000
WATCHED_BYTES = 2_000_000
JOB_LEASE = 10 * SECOND
"""For so long after the turn, a write to a file that its jobs were writing is still theirs."""


class Sofar(NamedTuple):
    """The files of a turn that is still open. `changes` has the user's too."""

    before: Snapshot
    after: Snapshot
    changes: list[Change]
    began: int


class Recording:
    """An open turn. Making one takes the first snapshot, and needs the store's lock. Its methods block."""

    def __init__(self, store: Store, record: Record, progress: Progress) -> None:
        self.record = record
        self._store = store
        self._scope = store.scope
        self._root = store.root
        self._timeline = store.recover()
        self._measure: Measure | None = None
        self._found: dict[str, Version | None] = {}
        self.log = Log(self._root, store.log_path(record.id))
        try:
            capture = Capture(store.objects, self._scope, None, progress)
            record.began, record.head, record.before = self.log.authorship.began, store.head(), capture.take()
            self.log.beat()
            store.save(record)
            self._timeline.open.append(record.id)
            store.save_timeline(self._timeline)
        except BaseException:
            self.log.close()
            store.log_path(record.id).unlink()
            raise
        self._watch = _watch(self._root, capture)

    @property
    def guarded(self) -> list[Path]:
        return [self._root / path for path in self.record.before.guarded]

    def start(self, is_command: bool, has_jobs: bool) -> None:
        """A call or check is about to run."""
        self._look("user")
        if self.log.authorship.claimed and not has_jobs:
            self.log.add(Claims([]))
        if is_command and not self.log.authorship.ran_command:
            self.log.add(Command())
        self._measure = None
        self.log.start_writing()

    def stop(self, is_command: bool, has_jobs: bool) -> None:
        """The call or check is over. Its jobs claim their files first, or their next write would be the user's."""
        if is_command or has_jobs:
            self._claim(self._look("turn"), has_jobs)
        self.log.stop_writing()
        self._measure = None

    def claim_for_new_job(self, since: int) -> None:
        """Find, in all of the workspace, the files that the call which has just left a job was writing."""
        paths = (change.path for change in self.sofar(is_stale=False).changes if not change.by_user)
        self._claim([path for path in paths if stamp_at(self._root, path) >= since], has_jobs=True)

    def save_original(self, file: Path) -> None:
        """Keep a file that a file tool is about to change, wherever it is."""
        self._look("user")
        path = self._path(file)
        stamp, self._found[path] = stamp_at(self._root, path), self._store.disk().save(path)
        seen = self.log.authorship.sightings.get(path)
        author = self.log.authorship.author_at(path, stamp) if stamp else "earlier"
        if seen and seen[-1].stamp == stamp:
            author = seen[-1].author
        self.log.add(Sighting(path, stamp, author, self._found[path]))

    def save_edited(self, file: Path) -> None:
        path = self._path(file)
        stamp, version = stamp_at(self._root, path), self._store.disk().save(path)
        if version != self._found.pop(path, version):
            self.log.add(Sighting(path, stamp, "turn", version))
        self._watch.add(path)

    def note_exposed(self, writes: Iterable[Path], read_only: Iterable[Path]) -> None:
        """Remember where a command may write without leaving a trace in the snapshots."""
        before = self.record.before
        approved = [self._path(path) for path in writes]
        unread = (self._root / path for path in before.unread)
        paths = [path for path in approved if os.path.isabs(path) and not enclosing(path, before.roots)]
        paths += [
            self._path(path) + "/" for path in unread if path not in read_only and os.access(path, os.W_OK)
        ]
        remainders = [Remainder("uncovered", encodable(path)) for path in paths]
        if new := [each for each in remainders if each not in self.record.remainders]:
            self.record.remainders += new
            with contextlib.suppress(OSError):
                self._store.save(self.record)

    def sofar(self, is_stale: bool) -> Sofar:
        """The files up to now. They are listed again only after a call, or if they may be stale."""
        if self._measure is None or is_stale:
            self._measure = self._measured()
        return Sofar(self.record.before, self._measure.after, self._measure.changes, self.record.began)

    def finish(self, has_jobs: bool) -> None:
        """Take the last snapshot. If that fails, the turn stays open and the next use of the store ends it."""
        try:
            measure = self._measured() if has_jobs or self._measure is None else self._measure
            measure.fill()
            self.record.jobs_until = time.time_ns() + JOB_LEASE if has_jobs else 0
            self._store.seal(self._timeline, self.record)
        finally:
            self.log.close()
        with contextlib.suppress(OSError):  # the turn is safe, and the next one tries again
            self._store.trim(self._timeline)

    def _measured(self) -> Measure:
        self._look("user" if self.log.authorship.until < float("inf") else "turn")
        return Measure(self._store.objects, self._scope, self.record, self.log.authorship)

    def _look(self, deleter: Literal["turn", "user"]) -> list[str]:
        """Log what has happened to the watched paths, keeping what the user saved. Returns the turn's paths."""
        sightings, disk = [], self._store.disk()
        for path, stamp in self._watch.changed().items():
            author = self.log.authorship.author_at(path, stamp) if stamp else deleter
            if os.path.isdir(self._root / path) and (author == "earlier" or deleter == "turn"):
                author = deleter  # its stamp may be that of a later change in it
            if author != "user" or not stamp:
                sightings.append(Sighting(path, stamp, author))
                continue
            with contextlib.suppress(OSError, EOFError):
                if os.lstat(self._root / path).st_size <= WATCHED_BYTES:
                    sightings.append(Sighting(path, stamp, author, disk.save(path)))
        if sightings := [each for each in sightings if each.author != "earlier"]:
            self.log.add(*sightings)
        return [each.path for each in sightings if each.author == "turn" and each.stamp]

    def _claim(self, paths: list[str], has_jobs: bool) -> None:
        claimed = self.log.authorship.claimed
        if has_jobs and not (self.log.authorship.ran_job and claimed.issuperset(paths)):
            self.log.add(Claims([*claimed.union(paths)]))

    def _path(self, file: Path) -> str:
        return str(file.relative_to(self._root) if file.is_relative_to(self._root) else file)


def _watch(root: Path, capture: Capture) -> Watch:
    """Watch the shallowest folders, and the files that the user has been working on or that lie near the top."""
    plain = (each for each in capture.folders if each.repository is None and each.is_read)
    small = (each for each in plain if len(each.files) + len(each.folders) <= WATCHED_NAMES)
    folders = list(itertools.islice(small, WATCHED))
    names = {
        folder.path: {os.fsdecode(file[0]) for file in folder.files}
        | {os.fsdecode(child.name) for child in folder.folders}
        for folder in folders
    }
    near = (folder.path_of(file[0]) for folder in folders for file in folder.files)
    recent = (folder.path_at(index) for folder, index in capture.copied if not folder.repository)
    return Watch(root, names, {*itertools.islice(recent, WATCHED // 2), *itertools.islice(near, WATCHED)})
