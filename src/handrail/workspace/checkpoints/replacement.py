"""Changing files back or forth, after keeping whatever that replaces."""

import contextlib
import errno
import os
from collections.abc import Set

from handrail.core.events import Direction
from handrail.workspace.checkpoints.authorship import stamp_at
from handrail.workspace.checkpoints.records import Record, Timeline
from handrail.workspace.checkpoints.repositories import Refs, Repository
from handrail.workspace.checkpoints.snapshot import Change, Version, enclosing, lineage
from handrail.workspace.checkpoints.store import Store

IN_THE_WAY = (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)


class Replacement:
    """First plan with `move` or `want`, then `apply`. What it replaces becomes a checkpoint, `kept`."""

    def __init__(self, store: Store, kept: Record) -> None:
        self.kept = kept
        self.left: list[str] = []
        self.failed: dict[str, OSError] = {}
        self._store = store
        self._root = store.root
        self._disk = store.disk()
        self._repositories: set[str] = set()

    def move(self, record: Record, direction: Direction, force: bool, settled: Set[str]) -> None:
        """Plan an undo or a redo of all but the `settled` paths.

        `record` is amended, so that going the other way brings back what was forced out.
        """
        for change in record.own_changes:
            if change.is_covered and change.path not in settled:
                self._move(record, change, direction, force)
        for repository in record.repositories:
            self._repositories.add(repository.path)
            if repository.whole:
                self._move_repository(repository, direction, force)
            elif direction == "undo":
                self._mend_repository(repository)
        if not record.before.roots:
            self._remove_emptied_folders()

    def want(self, path: str, goal: Version | None, *expected: Version | None) -> Version | None:
        """Plan to put `goal` at the path, and return what that replaces."""
        try:
            there = self._disk.version(path, goal, *expected)
            if there == goal:
                return there
            kept = self._disk.keep(path, there)
            if there and not there.is_kept and not (kept := self._disk.set_aside(path, there)):
                self.left.append(path)
                return there
        except (PermissionError, EOFError):
            self.left.append(path)
            return None
        self.kept.changes.append(Change(path, kept, goal))
        return kept

    def apply(self, timeline: Timeline) -> None:
        if not self.kept.changes:
            return
        self._store.save(self.kept)
        timeline.kept.append(self.kept.id)
        timeline.replacing = self.kept.id
        self._store.save_timeline(timeline)
        errors = self._disk.put({change.path: change.after for change in self.kept.changes})
        timeline.replacing = ""
        for change in self.kept.changes:
            if (error := errors.get(change.path)) is None:
                continue
            if error.errno not in IN_THE_WAY:
                self.failed[change.path] = error
            elif change.after or not change.is_folder:  # a new folder with the user's files in it just stays
                self.left.append(change.path)
        self.kept.changes = [change for change in self.kept.changes if change.path not in errors]

    def paths(self, restored: bool) -> list[str]:
        """What was restored or removed. A repository counts as one, and a folder only if nothing in it does."""
        changes = [change for change in self.kept.changes if bool(change.after) == restored]
        parents = {os.path.dirname(change.path) for change in changes}
        goals = {change.path: change.after for change in self.kept.changes}
        names = []
        for change in changes:
            if repository := enclosing(change.path, self._repositories):
                if bool(goals.get(repository, True)) == restored:
                    names.append(f"{repository}/")
            elif not change.is_folder:
                names.append(change.path)
            elif change.path not in parents:
                names.append(f"{change.path}/")
        return list(dict.fromkeys(names))

    @property
    def has_replaced(self) -> bool:
        return any(change.before and not change.before.is_folder for change in self.kept.changes)

    def _move(self, record: Record, change: Change, direction: Direction, force: bool) -> None:
        origin, goal = _ends(change, direction)
        can_be_had = goal is None or goal.is_kept
        if not (can_be_had and (force or self._is_as_left(record, change, direction))):
            self.left.append(change.path)
            return
        there = self.want(change.path, goal, origin)
        is_planned = bool(self.kept.changes) and self.kept.changes[-1].path == change.path
        if is_planned and not _is_half_done(change, there):
            change.shared = False
            if direction == "undo":
                change.after = there
            else:
                change.before = there

    def _is_as_left(self, record: Record, change: Change, direction: Direction) -> bool:
        """Whether replacing the path takes away nothing that is the user's."""
        origin, goal = _ends(change, direction)
        try:
            there = self._disk.version(change.path, origin, goal)
        except PermissionError:
            return False
        if there == goal or _is_half_done(change, there):
            return True
        if there and there.is_folder and change.is_folder:
            return True
        if direction == "redo":
            return there == origin
        if change.shared or (record.lost and goal is None):
            return False
        return there == origin or (
            change.by_job and 0 < stamp_at(self._root, change.path) <= record.jobs_until
        )

    def _move_repository(self, repository: Repository, direction: Direction, force: bool) -> None:
        if not force and repository.has_new_work(Refs.on_disk(self._root / repository.path)):
            self.left.append(f"{repository.path}/")
            return
        for change in repository.changes:
            origin, goal = _ends(change, direction)
            if change.is_covered and (goal is None or goal.is_kept):
                self.want(change.path, goal, origin)

    def _mend_repository(self, repository: Repository) -> None:
        for change in repository.changes:
            if change.is_covered and self._disk.version(change.path, change.after) in (change.after, None):
                self.want(change.path, change.before, change.after)
        now = Refs.on_disk(self._root / repository.path)
        for path, version in repository.missing_refs(now, self._store.objects).items():
            self.want(path, version)

    def _remove_emptied_folders(self) -> None:
        """Plan to remove the folders of removed files, if that empties them. Format 1 recorded no folders."""
        removed = [change.path for change in self.kept.changes if change.after is None]
        needed = {each for change in self.kept.changes if change.after for each in lineage(change.path)}
        for folder in {each for path in removed for each in lineage(os.path.dirname(path))} - needed:
            with contextlib.suppress(OSError):
                if (self._root / folder).is_dir() and not (self._root / folder).is_symlink():
                    self.want(folder, None)


def _ends(change: Change, direction: Direction) -> tuple[Version | None, Version | None]:
    """Where the move starts, and where it is to end."""
    if direction == "undo":
        return change.after, change.before
    return change.before, change.after


def _is_half_done(change: Change, there: Version | None) -> bool:
    """Whether a kill came between the two steps in which a file and a folder swap places."""
    return there is None and bool(
        change.before and change.after and change.before.is_folder != change.after.is_folder
    )
