"""A copy of the workspace to work in, and what has been done in it."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from handrail.core.reports import FileChange
from handrail.core.text import encodable
from handrail.safety.repositories import NestedRepositories
from handrail.settings.copied import Copied
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.workspace.checkpoints import diffs, records
from handrail.workspace.checkpoints.disk import Disk
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version, enclosing
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.copy import MANY_FILES, State
from handrail.workspace.worktrees import places
from handrail.workspace.worktrees.dependencies import has_other_packages
from handrail.workspace.worktrees.merge import is_same, merging
from handrail.workspace.worktrees.repository import Repository
from handrail.workspace.worktrees.work import Done, Work, copy_versions, objects_in


class Handover(Struct):
    """One `apply`: the copy's `changes`, and the turn of the workspace that they became, with what it `wrote`."""

    changes: list[Change]
    checkpoint: str
    wrote: list[Change]

    def is_taken_back(self, disk: Disk, objects: Objects) -> bool:
        """Whether every file is without what it wrote, whatever else has been done to it since."""

        def lacks(change: Change) -> bool:
            if (now := disk.version(change.path)) in (change.before, change.after):
                return now == change.before
            now = disk.keep(change.path, now)
            return diffs.merge(objects, change.before, now, change.after) not in (None, now)

        files = [change for change in self.wrote if not change.is_folder] or self.wrote
        with objects:
            return bool(files) and all(map(lacks, files))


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


class Commits(NamedTuple):
    branch: str
    """The project's branches that got the copy's commits, if it made any."""
    damage: list[str]
    """Files outside the workspace that commits would destroy. Those commits were not brought over."""


class Applied(NamedTuple):
    changes: tuple[FileChange, ...]
    left: list[str]
    commits: Commits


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
        paths = {*before, *state.files, *base.given} if self.path.is_dir() else set()
        unseen = {*state.dependencies, *state.large, *base.dependencies} - {""}
        changes, left = [], [*state.large, *filter(self._has_changed, state.dependencies)]
        with self._store.objects:
            for path in sorted(paths):
                was, now = before.get(path), state.files.get(path)
                if was == now and path not in base.given:
                    continue
                is_as_given = path in base.given and base.given[path] == now and was == base.files.get(path)
                if is_as_given or (now is None and enclosing(path, unseen)):
                    continue
                if self._is_of_lent_data(path, now):
                    left.append(path)
                elif not is_same(was, now := self._for_workspace(now)):
                    changes.append(Change(path, was, now))
            diffs.count_lines(self._store.objects, changes)
        return Work(self.settings, self._store.objects, Done(changes, list(map(encodable, left)), known))

    def apply(self, title: str, conversation: str = "", turn: str = "") -> Applied:
        """Merge a lasting worktree's work into the workspace, as one turn. Raises `Conflict`, having changed nothing."""
        with self._store.locked():  # no turn is half done in it
            work = self.work()
        with merging(self._copy.source, work, title, conversation, turn) as record:
            place = places.Place.load(self.settings, self.settings.worktree)
            commits = self.bring_commits(place.branch or f"worktree-{place.name}")
            if work.changes:
                work.copy_into(kept := Base.objects(self.settings))
                copy_versions(record.changes, Store(self._copy.source).objects, kept)
                self._base.handovers.append(Handover(work.changes, record.id, record.changes))
                self._base.save(self._copy.folder)
        return Applied(tuple(record.file_changes()), work.left, commits)

    def bring_commits(self, branch: str) -> Commits:
        """Give each of the project's repositories the copy's commits as a branch."""
        made, damage = [], []
        for folder, own, project in self._repositories():
            if project and (head := own.head()) not in ("", self._base.head) and project.lacks({head}):
                if lost := own.damage_outside(self.path, self._base.head):
                    damage += lost
                    continue
                name = project.fetch(own, branch)
                made.append(f"{name} ({encodable(folder)})" if folder else name)
        return Commits(", ".join(made), damage)

    def has_own_commits(self, state: State | None = None) -> bool:
        """Whether it has a commit or a stash that the project lacks. Its present `state` saves a search."""
        for _, own, project in self._repositories(state):
            if (tips := own.tips() - {self._base.head}) and (project is None or project.lacks(tips)):
                return True
        return False

    def remove(self) -> None:
        if self._temporary and len(self._base.files) > MANY_FILES:
            self._temporary.discard(patience=0)  # it would not be gone in a moment anyway
        elif self._temporary:
            self._temporary.discard()
        else:
            places.Place.remove(self.settings, self.settings.worktree)

    def _repositories(
        self, state: State | None = None
    ) -> Iterator[tuple[str, Repository, Repository | None]]:
        """The copy's repository and those nested in it, each with its folder and the project's counterpart."""
        source = self._copy.source
        if own := Repository.around(self.settings):
            yield "", own, Repository.around(source)
        if state:
            held = (*state.files, *state.dependencies, *state.large)
            entries = [self.path / path for path in held if path.endswith("/.git")]
        else:
            entries = NestedRepositories([self.path]).entries()
        for entry in entries:
            path = entry.relative_to(self.path)
            if entry.parent != self.path and (own := Repository.at(self.settings, entry)):
                yield str(path.parent), own, Repository.at(source, source.workdir / path)

    def _handovers(self) -> Iterator[Handover]:
        """Those that still count: one that was undone, by whatever means, is to be made again."""
        source, objects = self._copy.source, Base.objects(self.settings)
        for handover in self._base.handovers:
            timeline, disk = Store(source).read(), Disk(source.workdir, objects, source.checkpoint_limit)
            is_undone = handover.checkpoint in timeline.kept and handover.checkpoint not in timeline.done
            if not (is_undone or handover.is_taken_back(disk, objects)):
                yield handover

    def _goal(self, version: Version | None) -> Path:
        """Where a link leads. For anything else, the empty path."""
        if version and version.mode == LINK:
            return Path(os.fsdecode(self._store.objects.read(version.blob)))
        return Path()

    def _for_workspace(self, version: Version | None) -> Version | None:
        """A link that names the copy must name the workspace once it is there."""
        if not (goal := self._goal(version)).is_relative_to(self.path):
            return version
        return Version(self._store.objects.add(bytes(self._copy.twins(goal)[-2])), LINK)

    def _is_of_lent_data(self, path: str, now: Version | None) -> bool:
        """Whether the change only moved or removed a link to data that was too large to copy."""
        if now is None:
            was_lent = path in self._base.given and path not in self._base.files
            return was_lent and os.path.lexists(self._copy.source.workdir / path)
        return self._goal(now) in self._copy.borrowed

    def _has_changed(self, path: str) -> bool:
        """Whether the copy has a repository there, or packages, that the workspace lacks."""
        if os.path.basename(path) == ".git":
            return path not in self._base.dependencies and not os.path.lexists(
                self._copy.source.workdir / path
            )
        return has_other_packages(self._copy, path, self._base.made)
