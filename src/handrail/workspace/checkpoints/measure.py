"""Working out what a turn changed, from its two snapshots and from who wrote when."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator

from handrail.core.reports import Remainder
from handrail.core.text import encodable
from handrail.workspace.checkpoints import diffs
from handrail.workspace.checkpoints.authorship import Authorship, Sighting, stamp_at
from handrail.workspace.checkpoints.capture import Capture, Scope
from handrail.workspace.checkpoints.disk import Disk
from handrail.workspace.checkpoints.disposable import CACHES, change_times, is_cache
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.records import Record
from handrail.workspace.checkpoints.repositories import Examiner
from handrail.workspace.checkpoints.snapshot import Change, Trees, Version, enclosing, lineage


class Measure:
    """The changes up to now. `fill` adds what is needed only once the turn is over."""

    def __init__(self, objects: Objects, scope: Scope, record: Record, authorship: Authorship) -> None:
        self._objects = objects
        self._root = scope.workspace
        self._record = record
        self._authorship = authorship
        self._trees = Trees(objects)
        self._disk = Disk(scope.workspace, objects, scope.limit)
        self._before = record.before
        self.after = Capture(objects, scope, record.before, lambda done, total: None).take()
        self._mixed: list[str] = []
        self._in_repositories: dict[str, list[Change]] = defaultdict(list)
        self.changes: list[Change] = []
        repositories = {*self._before.repositories, *self.after.repositories}
        with objects:
            for change in self._differences():
                if repository := enclosing(change.path, repositories):
                    change.by_user = authorship.is_users(change.path)
                    self._in_repositories[repository].append(change)
                elif (attributed := self._attributed(change)).before != attributed.after:
                    self.changes.append(attributed)
        parents = {each for change in self.changes if not change.by_user for each in lineage(change.path)}
        for change in self.changes:
            if change.is_folder and change.after and change.path in parents:
                change.by_user = False

    def fill(self) -> None:
        record, examiner = self._record, Examiner(self._root, self._objects, self._before, self.after)
        with self._objects:
            for path, changes in self._in_repositories.items():
                if not self._is_users_repository(path, changes):
                    examiner.examine(path, changes)
            record.after, record.repositories = self.after, examiner.repositories
            record.changes = sorted(self.changes + examiner.ordinary, key=lambda change: change.path)
            try:
                diffs.count_lines(self._objects, record.own_changes)
            except CheckpointError:  # linked objects were written in place
                record.remainders += [
                    Remainder("uncovered", self._shown(path)) for path in self._in_repositories
                ]
        in_git = (change for each in record.repositories for change in each.changes)
        uncovered = [change for change in (*record.own_changes, *in_git) if not change.is_covered]
        guarded = {*self._before.guarded, *self.after.guarded}
        record.lost = [change.path for change in uncovered if change.after is None]
        record.lost += [path for path in self._before.unread if not stamp_at(self._root, path)]
        unread = self._changed_folders(self._before.unread, self.after.unread)
        others = [change.path for change in self.changes if change.by_user and not change.is_folder]
        made_before, made_after = (
            [path for path in each.disposable if not is_cache(path)] for each in (self._before, self.after)
        )
        names = {
            "uncovered": [*(enclosing(each.path, guarded) or each.path for each in uncovered), *unread],
            "disposable": self._changed_folders(made_before, made_after, leaving_out=CACHES),
            "shared": [*self._mixed, *(change.path for change in self.changes if change.shared)],
            "job": others if self._authorship.ran_job else [],
        }
        found = [Remainder(kind, self._shown(path)) for kind in names for path in names[kind]]  # type: ignore[arg-type]
        found += [Remainder(each.kind, encodable(each.name)) for each in examiner.remainders]
        record.remainders = list(dict.fromkeys([*record.remainders, *found]))

    def _is_users_repository(self, path: str, changes: list[Change]) -> bool:
        """Whether it was the user who worked in the git folder, or who made it."""
        by_user = {
            change.path.removeprefix(f"{path}/"): change.by_user
            for change in changes
            if change.after is None or not (change.is_folder or change.path.startswith(f"{path}/objects/"))
        }
        if path not in self._before.repositories:
            return any(by_user[name] for name in by_user if name.startswith(("HEAD", "refs/heads/")))
        if len(by_user) > 1:
            by_user.pop("index", None)  # even `git status` writes it
        return bool(by_user) and all(by_user.values())

    def _differences(self) -> Iterator[Change]:
        """What differs between the snapshots, and the paths that were saved in between."""
        trees, before, after = self._trees, self._before, self.after
        saved = {
            path: next(each.version for each in sightings if each.is_saved)
            for path, sightings in self._authorship.sightings.items()
            if any(
                (each.version and not each.version.is_folder) or each.author == "earlier"
                for each in sightings
            )
        }
        unseen = {*before.disposable, *before.unread}
        for change in trees.compare(before, after):
            if change.path in saved or (change.before is None and enclosing(change.path, unseen)):
                continue
            with contextlib.suppress(OSError):
                if change.after is None and enclosing(change.path, after.unread):
                    change.after = self._disk.save(change.path)
                yield change
        for path, first in saved.items():
            if trees.covers(before, path) and not enclosing(path, after.disposable):
                first = trees.version(before, path)
            with contextlib.suppress(OSError):
                is_seen = trees.covers(before, path) and trees.covers(after, path)
                yield Change(path, first, trees.version(after, path) if is_seen else self._disk.save(path))

    def _attributed(self, change: Change) -> Change:
        """Narrow a change to the turn's part: `before` becomes the file with only the user's edits in it."""
        path, authorship = change.path, self._authorship
        sightings = [each for each in authorship.sightings.get(path, ()) if each.author != "earlier"]
        stamp = stamp_at(self._root, path)
        if sightings and sightings[-1].stamp == stamp:
            author = sightings.pop().author
        elif change.before == change.after and not sightings:
            return change
        else:
            author = "user" if authorship.is_users(path) else "turn"
        sightings.append(Sighting(path, stamp if change.after else 0, author, change.after))
        base: Version | None = change.before
        turns: Sighting | None = None
        users: Sighting | None = None
        for sighting in sightings:
            if sighting.author == "user":
                users = sighting
                continue
            if users:
                base = self._with_users_edit(base, turns, users)
            turns, users = sighting, None
        if turns is None:
            return Change(path, change.before, change.after, by_user=True)
        after = turns.version if turns.is_saved else change.after
        is_shared = users is not None and not (turns.is_saved and turns.version == users.version)
        return Change(path, base, after, shared=is_shared, by_job=path in authorship.claimed)

    def _with_users_edit(
        self, base: Version | None, turns: Sighting | None, users: Sighting
    ) -> Version | None:
        if turns is None or (turns.is_saved and turns.version == base):
            return users.version
        if turns.is_saved and turns.version == users.version:
            return base
        if merged := diffs.merge(self._objects, turns.version, users.version, base):
            return merged
        self._mixed.append(users.path)
        return users.version

    def _changed_folders(
        self, before: list[str], after: list[str], leaving_out: Collection[str] = ()
    ) -> list[str]:
        """Those folders, of which no snapshot lists the content, that the turn changed."""
        authorship = self._authorship
        if not authorship.ran_command:
            return []
        changed = [path for path in sorted({*before} ^ {*after}) if not authorship.is_users(path)]
        for path in sorted({*before} & {*after}):
            stamps = change_times(self._root / path, leaving_out)
            if any(stamp >= authorship.began and authorship.is_turns_time(stamp) for stamp in stamps):
                changed.append(path)
        return changed

    def _shown(self, path: str) -> str:
        is_folder = (self._root / path).is_dir() or path in (*self._before.disposable, *self._before.unread)
        return encodable(f"{path}/" if is_folder else path)
