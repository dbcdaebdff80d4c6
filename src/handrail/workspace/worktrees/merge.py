"""Merging a copy's work into the workspace, three ways: the whole of it, or nothing."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.core.reports import FileChange
from handrail.core.text import encodable
from handrail.settings.table import Settings
from handrail.workspace.checkpoints import diffs
from handrail.workspace.checkpoints.records import Record
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version, lineage
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.copy import State
from handrail.workspace.worktrees.work import Work

NEW_FOLDER = Version("", 0o40755)


class Conflict(HandrailError):
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = tuple(map(encodable, paths))
        text = tr("Nothing was applied. Both sides changed these files, in ways that cannot be merged:")
        super().__init__("\n  ".join([text, *self.paths]))


def apply_work(
    settings: Settings, work: Work, title: str, conversation: str = "", turn: str = ""
) -> tuple[FileChange, ...]:
    """Merge `work` as one turn that can be undone."""
    with merging(settings, work, title, conversation, turn) as record:
        return tuple(record.file_changes())


@contextlib.contextmanager
def merging(settings: Settings, work: Work, title: str, conversation: str, turn: str) -> Iterator[Record]:
    """Give the turn that would merge `work`, and make it at the block's end. Raises `Conflict`.

    The turn is on record before its first write, so the next use of the store completes it after a kill.
    """
    store = Store(settings)
    with store.locked() as timeline, store.objects:
        work.copy_into(store.objects)
        record = Record(title, conversation=conversation, head=store.head())
        record.changes, record.turn = _Merge(store, work).plan(), turn or record.id
        diffs.count_lines(store.objects, record.changes)
        yield record
        if not record.changes:
            return
        record.before, timeline.replacing = store.snapshot(), record.id
        store.seal(timeline, record)
        if failure := _write(store, record.changes):
            timeline.done.remove(record.id)
        timeline.replacing = ""
        store.save_timeline(timeline)
        if failure:
            raise HandrailError(failure)


def _write(store: Store, plan: Sequence[Change]) -> str:
    """If a write fails, take the others back and say why."""
    failed = store.disk().put({change.path: change.after for change in plan})
    for change in plan:
        if (error := failed.get(change.path)) and not (change.is_folder and change.after is None):
            store.disk().put({each.path: each.before for each in plan if each.path not in failed})
            return tr(
                "Nothing was applied, since {path} could not be written: {error}.",
                path=encodable(change.path),
                error=error.strerror,
            )
    return ""


def is_same(one: Version | None, other: Version | None) -> bool:
    """A folder's mode does not count."""
    return one == other or bool(one and other and one.is_folder and other.is_folder)


class _Merge:
    """`ours` is the workspace, and `theirs` is the copy."""

    def __init__(self, store: Store, work: Work) -> None:
        self._store = store
        self._root = store.scope.workspace
        self._disk = store.disk()
        self._work = work
        self._theirs = {change.path: change for change in work.changes}
        self._ours = {change.path: self._disk.save(change.path) for change in work.changes}
        self._goals: dict[str, Version | None] = {}
        self._conflicts: set[str] = set()

    def plan(self) -> list[Change]:
        settled = self._follow_renames()
        for path in self._theirs.keys() - settled:
            self._merge(path, self._theirs[path].before, self._ours[path], self._theirs[path].after)
        for path in sorted(self._goals, reverse=True):
            self._check_content(path)
        for path in [path for path, goal in self._goals.items() if goal]:
            self._check_parents(path)
        if self._conflicts:
            raise Conflict(sorted(self._conflicts))
        changes = (Change(path, self._now(path), goal) for path, goal in sorted(self._goals.items()))
        return [change for change in changes if not is_same(change.before, change.after)]

    def _now(self, path: str) -> Version | None:
        if path not in self._ours:
            self._ours[path] = self._disk.save(path)
        return self._ours[path]

    def _merge(self, path: str, base: Version | None, ours: Version | None, theirs: Version | None) -> None:
        if is_same(ours, base):
            self._goals[path] = theirs
        elif is_same(ours, theirs) or is_same(base, theirs):
            self._goals[path] = ours
        elif merged := diffs.merge(self._store.objects, base, ours, theirs):
            self._goals[path] = merged
        else:
            self._conflicts.add(path)

    def _follow_renames(self) -> set[str]:
        """Merge each file that one side renamed and the other changed. Returns the paths that this settles."""
        changes, settled = self._work.changes, set[str]()
        both = [each for each in changes if _is_file(each.before) and self._ours[each.path] != each.before]
        if not any(each.after is None or self._ours[each.path] is None for each in both):
            return settled
        moved_there = diffs.renames(self._store.objects, changes)
        moved_here = self._our_renames([each for each in both if self._ours[each.path] is None])
        for change in both:
            old, there, here = change.path, moved_there.get(change.path), moved_here.get(change.path)
            new, ours = there or here, self._now(here or old)
            theirs = self._theirs[there].after if there else change.after
            if new is None:
                continue
            is_taken = self._now(new) if not here else (not there and new in self._theirs)
            if is_taken or ours is None or theirs is None or (there and here and there != here):
                self._conflicts.add(old)
            else:
                self._goals[old] = None
                self._merge(new, change.before, ours, theirs)
            settled |= {old, new}
        return settled

    def _our_renames(self, missing: list[Change]) -> dict[str, str]:
        if not missing:
            return {}
        files, known = State.of(self._store.objects, self._store.snapshot()).files, set(self._work.known)
        gone = [Change(each.path, each.before, None) for each in missing]
        new = [Change(path, None, version) for path, version in files.items() if path not in known]
        return diffs.renames(self._store.objects, gone + new)

    def _check_content(self, path: str) -> None:
        """A folder that is to go stays if the user has put something in it. No file can then take its place."""
        ours, goal = self._now(path), self._goals[path]
        if not (ours and ours.is_folder) or (goal and goal.is_folder):
            return
        inside = (f"{path}/{name}" for name in os.listdir(self._root / path) if name != "__pycache__")
        arriving = (each for each, version in self._goals.items() if version and each.startswith(f"{path}/"))
        if any(self._goals.get(each, True) for each in inside) or any(arriving):
            self._goals[path] = ours
            if goal:
                self._conflicts.add(path)

    def _check_parents(self, path: str) -> None:
        for parent in lineage(os.path.dirname(path)):
            version = self._goals[parent] if parent in self._goals else self._now(parent)
            if version is None:
                self._goals[parent] = NEW_FOLDER
            elif not version.is_folder:
                self._conflicts.add(parent)


def _is_file(version: Version | None) -> bool:
    return bool(version and version.is_kept and not version.is_folder and version.mode != LINK)
