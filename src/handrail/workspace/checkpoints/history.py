"""Undo, redo, and looking at past turns."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from handrail.core.errors import HandrailError
from handrail.core.events import Direction, Undone
from handrail.core.language import tr, tr_later
from handrail.core.reports import CheckpointInfo, FileChange, Remainder, Restored
from handrail.core.text import encodable
from handrail.settings.table import Settings
from handrail.text.lines import listed
from handrail.text.undo import in_worktree
from handrail.workspace.checkpoints import diffs
from handrail.workspace.checkpoints.records import Record, Timeline
from handrail.workspace.checkpoints.replacement import Replacement
from handrail.workspace.checkpoints.snapshot import Trees, Version, enclosing
from handrail.workspace.checkpoints.store import Store

NOTHING = {
    ("undo", "folder"): tr_later("There is nothing to undo in this folder."),
    ("redo", "folder"): tr_later("There is nothing to redo in this folder."),
    ("undo", "conversation"): tr_later("There is nothing to undo in this conversation."),
    ("redo", "conversation"): tr_later("There is nothing to redo in this conversation."),
}
CUT_SHORT = {
    "undo": tr_later("The undo was cut short"),
    "redo": tr_later("The redo was cut short"),
    "restore": tr_later("The restore was cut short"),
}


class PastTurn(NamedTuple):
    """A turn that changed something. `id` names its checkpoint, and `turn` is its `Turn.id`."""

    id: str
    conversation: str
    turn: str
    title: str
    undone: bool
    changes: list[FileChange]
    time: float
    is_partial: bool = False
    """Its last undo or redo left files alone, and can still be completed by force."""


class Checkpoints:
    """The workspace's past turns, of every conversation."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)
        self._encodings = settings.encodings
        self._worktree = settings.worktree

    def turns(self, most: int | None = None) -> list[PastTurn]:
        """List the turns that can be undone or redone, the latest first."""
        timeline = self._timeline()
        return [
            PastTurn(
                record.id,
                record.conversation,
                record.turn,
                encodable(record.title),
                record.id in timeline.undone,
                record.file_changes(),
                record.time,
                record.id in timeline.partial,
            )
            for record in map(self._store.record, [*timeline.undone, *reversed(timeline.done)][:most])
        ]

    def all(self) -> list[CheckpointInfo]:
        """List every checkpoint, the latest first."""
        timeline = self._timeline()
        return [_info(self._store.record(id), timeline) for id in reversed(timeline.kept)]

    def show(self, id: str) -> CheckpointInfo:
        timeline = self._timeline()
        return _info(self._named(timeline, id), timeline)

    def diff(self, id: str | None = None) -> dict[str, str]:
        """Each file's unified diff, for the checkpoint `id` or for the turn that undo would take back."""
        with _explained(tr("The checkpoints cannot be read")), self._store.objects:
            timeline = self._store.read()
            if (id := id or next(reversed(timeline.done), "")) not in timeline.kept:
                return {}
            record = self._store.record(id)
            patches = diffs.patches(self._store.objects, record.own_changes, self._encodings)
        paths = (change.path for change in record.file_changes())
        return {path: patches.get(path, tr("{path}: the repository changed\n", path=path)) for path in paths}

    def undo(self, turns: Collection[str] | None = None, force: bool = False) -> Undone:
        """Take back the latest of `turns`, or the folder's last turn."""
        return self._move("undo", turns, force)

    def redo(self, turns: Collection[str] | None = None, force: bool = False) -> Undone:
        """Make again the last undone of `turns`, or of all turns."""
        return self._move("redo", turns, force)

    def restore(self, id: str, paths: Sequence[str] = ()) -> Restored:
        """Put back the given paths as a checkpoint has them, or all that was changed after it. It removes nothing."""
        if not self._store.folder.exists():
            self._named(Timeline(), id)  # raises, before taking the lock would make a store
        with _explained(tr(CUT_SHORT["restore"])), self._store.locked() as timeline, self._store.objects:
            record = self._named(timeline, id)
            replacement = Replacement(self._store, Record(record.title, kind="restore"))
            for path, version in self._held(record, paths).items():
                replacement.want(path, version)
            replacement.apply(timeline)
            self._store.save_timeline(timeline)
        _raise_failure(replacement, "restore", self._worktree)
        return Restored(
            record.id,
            _shown(replacement.paths(restored=True)),
            _shown(replacement.left),
            replacement.kept.id if replacement.has_replaced else "",
            self._worktree,
        )

    def _move(self, direction: Direction, turns: Collection[str] | None, force: bool) -> Undone:
        def latest(ids: list[str]) -> Record | None:
            records = map(self._store.record, reversed(ids))
            return next((record for record in records if turns is None or record.turn in turns), None)

        nothing = HandrailError(tr(NOTHING[direction, "folder" if turns is None else "conversation"]))
        if not self._store.folder.exists():
            raise nothing
        with _explained(tr(CUT_SHORT[direction])), self._store.locked() as timeline, self._store.objects:
            source, target = timeline.done, timeline.undone
            if direction == "redo":
                source, target = target, source
            unfinished = latest([id for id in target if force and id in timeline.partial])
            if not (record := unfinished or latest(source)):
                raise nothing
            replacement = Replacement(self._store, Record(record.title, kind=direction))
            moved_since = map(self._store.record, target[target.index(record.id) + 1 :] if unfinished else ())
            settled = {change.path for each in moved_since for change in each.own_changes}
            replacement.move(record, direction, force, settled)
            self._store.save(record)
            replacement.apply(timeline)
            if not force:
                _raise_failure(replacement, direction, self._worktree)
            if not unfinished:
                source.remove(record.id)
                target.append(record.id)
            timeline.partial = [id for id in timeline.partial if id != record.id]
            if replacement.left and not force:
                timeline.partial.append(record.id)
            self._store.save_timeline(timeline)
        head = self._store.head()
        has_moved = (
            direction == "undo" and head != record.head and Remainder("unrecorded") not in record.remainders
        )
        return Undone(
            direction,
            record.turn,
            encodable(record.title),
            restored=_shown(replacement.paths(restored=True)),
            removed=_shown(replacement.paths(restored=False)),
            left=_shown([*replacement.left, *replacement.failed]),
            remainders=tuple(record.remainders) if direction == "undo" else (),
            lost=_shown(record.lost) if direction == "undo" else (),
            git_moved=(record.head, head) if has_moved else None,
            replaced=replacement.kept.id if replacement.has_replaced else "",
            worktree=self._worktree,
        )

    def _timeline(self) -> Timeline:
        with _explained(tr("The checkpoints cannot be read")):
            return self._store.read()

    def _named(self, timeline: Timeline, id: str) -> Record:
        """The checkpoint whose id starts with `id`."""
        found = [each for each in timeline.kept if id and each.startswith(id.lower())]
        command = in_worktree("handrail checkpoints list", self._worktree)  # untranslated: a command
        if not found:
            raise HandrailError(
                tr("There is no checkpoint {id}. `{command}` shows them.", id=id, command=command)
            )
        if len(found) > 1:
            raise HandrailError(
                tr(
                    "More than one checkpoint starts with {id}. `{command}` shows them.",
                    id=id,
                    command=command,
                )
            )
        return self._store.record(found[0])

    def _held(self, record: Record, given: Sequence[str]) -> dict[str, Version]:
        """The checkpoint's versions of the given paths, or else of all that was changed after it."""
        whole = (change for each in record.repositories if each.whole for change in each.changes)
        changed = {each.path: each.before for each in (*record.own_changes, *whole) if each.before}
        root = self._store.root
        held = {} if given else changed
        for name in given:
            file = os.path.normpath(root / os.path.expanduser(name))
            path = file.removeprefix(f"{root}/") if file != str(root) else ""
            found = {each: changed[each] for each in changed if not path or enclosing(each, [path])}
            versions = Trees(self._store.objects).versions(record.before, path)
            found |= {each: version for each, version in versions.items() if version.is_kept}
            if not any(version.is_kept for version in found.values()):
                raise HandrailError(
                    tr("Checkpoint {id} does not hold {name}.", id=record.id, name=encodable(name))
                )
            held |= found
        return {path: version for path, version in held.items() if version.is_kept}


def _info(record: Record, timeline: Timeline) -> CheckpointInfo:
    changes, remainders = tuple(record.file_changes()), tuple(record.remainders)
    is_undone = record.kind == "turn" and record.is_lasting and record.id not in timeline.done
    return CheckpointInfo(
        record.id, record.kind, encodable(record.title), record.time, is_undone, changes, remainders
    )


def _raise_failure(replacement: Replacement, what: str, worktree: str) -> None:
    if not replacement.failed:
        return
    text = tr(
        "{problem} at {paths}: {reason}. Run it again once that is mended.",
        problem=tr(CUT_SHORT[what]),
        paths=listed(_shown(replacement.failed), 1),
        reason=next(iter(replacement.failed.values())).strerror,
    )
    if replacement.has_replaced:
        text += tr(
            " `handrail checkpoints restore {id}` brings back what it has replaced.",
            id=in_worktree(replacement.kept.id, worktree),
        )
    raise HandrailError(text)


@contextlib.contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HandrailError(
            tr(
                "{problem}: {error}. Run it again once that is mended.",
                problem=problem,
                error=encodable(str(error)),
            )
        ) from None


def _shown(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(encodable, paths))
