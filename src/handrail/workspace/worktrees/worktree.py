"""A copy of the workspace to work in, and what has been done in it."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from handrail.core.events import FileChange
from handrail.core.text import encodable
from handrail.settings.copied import Copied
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.workspace.checkpoints import diffs, records
from handrail.workspace.checkpoints.disposable import CACHES
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import Change, Version, enclosing
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.copy import State
from handrail.workspace.worktrees import places
from handrail.workspace.worktrees.merge import is_same, merging
from handrail.workspace.worktrees.repository import Repository
from handrail.workspace.worktrees.work import Done, Work, objects_in

INSTALLS = (".package-lock.json", ".pnpm/lock.yaml", ".yarn-*", "lib/*/site-packages/*.dist-info/RECORD")
"""What a package manager writes only when it changes the packages."""


class Handover(Struct):
    """One `apply`: the copy's `changes`, and the turn of the workspace that they became, with what it `wrote`."""

    changes: list[Change]
    checkpoint: str
    wrote: list[Change]


class Base(Struct):
    """What the copy and the workspace had in common."""

    files: dict[str, Version]
    given: dict[str, Version | None]
    """What the copy got in the place of a path that could not be copied as it was, such as a link."""
    dependencies: list[str]
    head: str
    made: int = field(default_factory=time.time_ns)
    handovers: list[Handover] = field(default_factory=list)

    @staticmethod
    def objects(settings: Settings) -> Objects:
        """Their content, kept apart from the copy's checkpoints, which are trimmed."""
        return objects_in(settings, settings.workspace_dir / "base")

    def save(self, folder: Path) -> None:
        records.save(folder / "base.json", self)


class Applied(NamedTuple):
    changes: tuple[FileChange, ...]
    left: list[str]
    branch: str
    """The project's branch that got the copy's commits, if it made any."""


class Worktree:
    """Its methods block."""

    def __init__(self, copy: Copied, base: Base, temporary: TemporaryFolder | None = None) -> None:
        self.path = copy.path
        self.settings = copy.settings()
        self._copy = copy
        self._base = base
        self._temporary = temporary
        self._store = Store(self.settings)

    @staticmethod
    def named(settings: Settings, name: str) -> "Worktree":
        copy = places.Place.load(settings, name).copy(settings)
        return Worktree(copy, records.load(copy.folder / "base.json", Base))

    @property
    def was_applied(self) -> bool:
        return any(self._handovers())

    def state(self) -> State:
        return State.of(self._store.objects, self._store.snapshot())

    def work(self, state: State | None = None) -> Work:
        """What the copy has that was not applied yet. `state` is its present one, if that is at hand."""
        state, base = state or self.state(), self._base
        before: dict[str, Version | None] = dict(base.files)
        for handover in self._handovers():
            before |= {change.path: change.after for change in handover.changes}
        known = [path for path, version in before.items() if version]
        # If the copy's own folder is gone, nothing in it was meant as a deletion.
        paths = {*before, *state.files} if self.path.is_dir() else set()
        unseen = {*state.dependencies, *state.large, *base.dependencies} - {""}
        changes = [
            Change(path, before.get(path), now)
            for path in sorted(paths)
            if not is_same(before.get(path), now := state.files.get(path))
            and not (
                path in base.given and base.given[path] == now and before.get(path) == base.files.get(path)
            )
            and not (now is None and enclosing(path, unseen))
        ]
        with self._store.objects:
            diffs.count_lines(self._store.objects, changes)
        left = [*state.large, *(path for path in state.dependencies if self._has_changed(path))]
        return Work(self.settings, self._store.objects, Done(changes, list(map(encodable, left)), known))

    def apply(self, title: str, conversation: str = "", turn: str = "") -> Applied:
        """Merge a lasting worktree's work into the workspace, as one turn. Raises `Conflict`, having changed nothing."""
        with self._store.locked():  # no turn is half done in it
            work = self.work()
        with merging(self._copy.source, work, title, conversation, turn) as record:
            branch = self.bring_commits(places.Place.load(self.settings, self.settings.worktree).branch)
            if work.changes:
                work.copy_into(Base.objects(self.settings))
                self._base.handovers.append(Handover(work.changes, record.id, record.changes))
                self._base.save(self._copy.folder)
        return Applied(tuple(record.file_changes()), work.left, branch)

    def bring_commits(self, branch: str) -> str:
        """Give the project the copy's commits as a branch, if there are any, and return its name."""
        own, project = Repository.around(self.settings), Repository.around(self._copy.source)
        if own and project and own.head() not in ("", self._base.head) and project.lacks({own.head()}):
            return project.fetch(own, branch or "worktree")
        return ""

    def has_own_commits(self) -> bool:
        """Whether it has a commit or a stash that the project lacks."""
        own, project = Repository.around(self.settings), Repository.around(self._copy.source)
        tips = own.tips() - {self._base.head} if own else set()
        return project.lacks(tips) if project else bool(tips)

    def remove(self) -> None:
        if self._temporary:
            self._temporary.discard()
        else:
            places.Place.remove(self.settings, self.settings.worktree)

    def _handovers(self) -> Iterator[Handover]:
        """Those that still count: one that was undone, or never got to write, is to be made again."""
        store = Store(self._copy.source)
        for handover in self._base.handovers:
            if handover.checkpoint in (timeline := store.read()).kept:
                counts = handover.checkpoint in timeline.done
            else:
                disk, wrote = store.disk(), handover.wrote
                counts = not wrote or any(disk.version(each.path) != each.before for each in wrote)
            if counts:
                yield handover

    def _has_written(self, layer: Path) -> bool:
        """Whether a command has changed or removed a file there, other than in a cache."""
        for folder, folders, names in os.walk(layer):
            folders[:] = set(folders) - CACHES
            if any(
                os.lstat(f"{folder}/{name}").st_ctime_ns > self._base.made for name in set(names) - CACHES
            ):
                return True
        return False

    def _has_changed(self, path: str) -> bool:
        """Whether the copy has a repository there, or has installed packages, that the workspace lacks."""
        source = self._copy.source.workdir
        if os.path.basename(path) == ".git":
            return path not in self._base.dependencies and not os.path.lexists(source / path)
        if path in self._copy.layered:
            return self._has_written(self._copy.layer(path) / "upper")
        return _last_install(self.path / path) > max(self._base.made, _last_install(source / path))


def _last_install(folder: Path) -> int:
    return max((record.lstat().st_mtime_ns for name in INSTALLS for record in folder.glob(name)), default=0)
