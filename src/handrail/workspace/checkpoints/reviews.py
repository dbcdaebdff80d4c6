"""A set of changes to read file by file, and taking one file or hunk of it back."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.events import TakenBack
from handrail.core.language import tr
from handrail.core.text import encodable
from handrail.core.turn import new_id
from handrail.settings.table import Settings
from handrail.text.diffs import Hunk, parse_diff
from handrail.workspace.checkpoints import diffs
from handrail.workspace.checkpoints.records import Record, shown_path
from handrail.workspace.checkpoints.replacement import Replacement
from handrail.workspace.checkpoints.sides import Sides, blob_of
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version
from handrail.workspace.checkpoints.spans import Spans
from handrail.workspace.checkpoints.store import Store


class ChangedFile(Struct, frozen=True):
    """A file in a review. `version` names both sides, so that an action reaches only the change that was read."""

    path: str
    kind: str
    added: int
    removed: int
    is_test: bool
    version: str
    renamed_from: str = ""


class FileReview(NamedTuple):
    """One file's diff. `taken_back` has the numbers of the hunks that the file no longer holds."""

    notes: list[str]
    hunks: list[Hunk]
    can_take_back: bool = False
    can_take_hunks: bool = False
    is_taken_back: bool = False
    has_changed_since: bool = False
    taken_back: frozenset[int] = frozenset()


class Review:
    """The changes as they were when it was made. A file's content is read only when it is asked for."""

    def __init__(self, settings: Settings, record: Record, is_from_git: bool = False) -> None:
        self._settings = settings
        renames = _renames(Store(settings), record.own_changes)
        self._old_paths = {change.path: old for old, change in renames.items()}
        self._changes = {
            shown_path(change): _with_local_mode(change) if is_from_git else change
            for change in (*record.own_changes, *renames.values())
        }
        listed = {each.path: each for each in record.file_changes()}
        self.files: list[ChangedFile] = []
        gone = {path: listed.pop(encodable(old)) for path, old in self._old_paths.items()}
        for path, each in listed.items():
            file = ChangedFile(path, each.kind, each.added, each.removed, each.is_test, self._version(path))
            if (change := self._changes.get(path)) and (old := gone.get(change.path)):
                file = replace(file, kind="renamed", renamed_from=old.path, is_test=old.is_test)
                file = replace(file, added=change.added, removed=change.removed)
            self.files.append(file)

    @classmethod
    def of_turns(cls, settings: Settings, checkpoints: Sequence[str]) -> "Review":
        """What the turns of these checkpoints, the oldest first, changed between them."""
        store = Store(settings)
        if len(checkpoints) == 1:
            return cls(settings, store.record(checkpoints[0]))
        changes = Spans(settings).of_turns(checkpoints)
        with store.objects:
            diffs.count_lines(store.objects, changes)
        return cls(settings, Record("", changes=changes))

    @classmethod
    def since_ref(cls, settings: Settings, ref: str) -> "Review":
        return cls(settings, Record("", changes=Spans(settings).since_ref(ref).changes), is_from_git=True)

    def read(self, path: str, version: str) -> FileReview:
        if (change := self._find(path, version)) is None:
            return FileReview([tr("The git repository in this folder changed.")], [])
        store = Store(self._settings)
        with store.objects:
            (compared,) = diffs.compare(store.objects, [change], self._settings.encodings)
        hunks, sides = parse_diff(compared.hunks).hunks, compared.sides
        now = store.disk().version(change.path, change.after, change.before)
        old_path = self._old_paths.get(change.path)
        is_back = now == change.before
        if old_path:
            is_back = now is None and store.disk().version(old_path, change.before) is not None
        has_changed, can_split = not is_back and now != change.after, _can_split(change, sides)
        taken_back: frozenset[int] = frozenset()
        if sides and can_split and has_changed and now and blob_of(now) and now.mode != LINK:
            content = (self._settings.workdir / change.path).read_bytes()
            taken_back = _hunks_gone(sides, hunks, content)
        can_take_back = _can_take_back(change) and not is_back
        notes = list(compared.notes)
        if change.shared:
            notes.append(tr("Other edits are mixed in with these, so they cannot be taken back here."))
        return FileReview(
            notes,
            hunks,
            can_take_back,
            can_take_back and can_split and (len(hunks) > 1 or bool(old_path)),
            is_back,
            has_changed,
            taken_back,
        )

    def take_back(self, path: str, version: str, hunk: int | None, conversation: str) -> TakenBack:
        """Take back a file's change, or one hunk, and keep what was edited since. Undo takes that for a turn."""
        change, store = self._find(path, version), Store(self._settings)
        if change is None or not _can_take_back(change):
            raise HandrailError(tr("{path} cannot be taken back by itself.", path=path))
        title = tr("Take back {path}", path=path)
        if hunk is not None:
            title = tr("Take back a hunk of {path}", path=path)
        with store.locked() as timeline, store.objects:
            record = Record(title, conversation=conversation, turn=new_id(), head=store.head())
            goal = change.before if hunk is None else self._without_hunk(store, change, hunk)
            now = store.disk().save(change.path)
            old_path = self._old_paths.get(change.path) if hunk is None else None
            if old_path and store.disk().version(old_path, change.before):
                raise HandrailError(
                    tr("{path} exists, so the file cannot get that name back.", path=encodable(old_path))
                )
            if now not in (change.after, goal):
                goal = diffs.merge(store.objects, change.after, now, goal)
                if goal is None:
                    raise HandrailError(
                        tr("{path} has changed there since, so it was left alone.", path=path)
                    )
            if now == goal and not old_path:
                raise HandrailError(tr("That has been taken back already."))
            replacement = Replacement(store, record)
            replacement.want(old_path or change.path, goal, now)
            replacement.apply(timeline)
            if old_path and record.changes:  # the new name goes only once the old one is back
                replacement.want(change.path, None, now)
                replacement.apply(timeline)
            timeline.kept = [id for id in timeline.kept if id != record.id]  # sealing lists it again
            diffs.count_lines(store.objects, record.changes)
            store.seal(timeline, record)
        if not record.changes:
            raise HandrailError(tr("{path} could not be replaced.", path=path))
        return TakenBack(record.turn, title, tuple(record.file_changes()))

    def _without_hunk(self, store: Store, change: Change, number: int) -> Version:
        (compared,) = diffs.compare(store.objects, [change], self._settings.encodings)
        hunks, sides = parse_diff(compared.hunks).hunks, compared.sides
        if not (sides and change.after and _can_split(change, sides) and 0 <= number < len(hunks)):
            raise HandrailError(tr("That hunk cannot be taken back by itself."))
        old, new = _lines(sides.old.data), _lines(sides.new.data)
        was, is_now = _ranges(hunks[number])
        new[is_now] = old[was]
        return Version(store.objects.add(b"".join(new)), change.after.mode)

    def _version(self, path: str) -> str:
        if (change := self._changes.get(path)) is None:
            return ""
        return "-".join(f"{each.blob}.{each.mode}" if each else "" for each in (change.before, change.after))

    def _find(self, path: str, version: str) -> Change | None:
        """The change that was listed so. None for a git folder, which stands for many."""
        if not any((each.path, each.version) == (path, version) for each in self.files):
            raise HandrailError(tr("The changes of {path} are no longer the ones shown.", path=path))
        return self._changes.get(path)


def _renames(store: Store, changes: Sequence[Change]) -> dict[str, Change]:
    """Each deletion and new file that git takes for a rename, as one change of the new path, by the old path."""
    halves = {
        each.path: each for each in changes if _can_take_back(each) and not (each.before and each.after)
    }
    if len({each.before is None for each in halves.values()}) < 2:
        return {}
    with store.objects:
        moved = diffs.renames(store.objects, list(halves.values()))
        renames = {old: Change(new, halves[old].before, halves[new].after) for old, new in moved.items()}
        diffs.count_lines(store.objects, list(renames.values()))
    return renames


def _with_local_mode(change: Change) -> Change:
    """Give the earlier side the file's own mode, of which git knows only whether it can be run."""
    before, after = change.before, change.after
    if before and after and LINK not in (before.mode, after.mode) and not (before.mode ^ after.mode) & 0o100:
        return replace(change, before=Version(before.blob, after.mode))
    return change


def _can_take_back(change: Change) -> bool:
    return change.is_covered and not (change.is_folder or change.shared)


def _can_split(change: Change, sides: Sides | None) -> bool:
    is_file = all(blob_of(each) and each and each.mode != LINK for each in (change.before, change.after))
    return bool(is_file and sides and sides.is_bytewise)


def _lines(data: bytes) -> list[bytes]:
    """The lines as git counts them, each with its end."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _ranges(hunk: Hunk) -> tuple[slice, slice]:
    """The hunk's lines in the old file and in the new."""
    old = [line.old for line in hunk.lines if line.old]
    new = [line.new for line in hunk.lines if line.new]
    return slice(old[0] - 1, old[-1]) if old else slice(0), slice(new[0] - 1, new[-1]) if new else slice(0)


def _hunks_gone(sides: Sides, hunks: Sequence[Hunk], content: bytes) -> frozenset[int]:
    old, new, gone = _lines(sides.old.data), _lines(sides.new.data), set()
    for number, (was, is_now) in enumerate(map(_ranges, hunks)):
        before, after = b"".join(old[was]), b"".join(new[is_now])
        if (after not in content or after in before) and before in content:
            gone.add(number)
    return frozenset(gone)
