"""Undo, redo, and each turn's diff."""

import contextlib
import itertools
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from handrail.core.decoding import decode
from handrail.core.errors import HandrailError
from handrail.core.events import Direction, FileChange, Undone
from handrail.core.text import encodable
from handrail.safety.places import is_rebuildable
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.recorder import file_change
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version, versions, wide_diff
from handrail.workspace.checkpoints.store import Record, Store
from handrail.workspace.textfile import write_atomically


class PastTurn(NamedTuple):
    """A turn that changed files. `id` names its checkpoint, and `turn` is its `Turn.id`."""

    id: str
    conversation: str
    turn: str
    title: str
    undone: bool
    changes: list[FileChange]


class Checkpoints:
    """The workspace's past turns, of every conversation."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)
        self._git = self._store.git
        self._encodings = settings.encodings

    def turns(self, most: int | None = None) -> list[PastTurn]:
        """List the turns that can be undone or redone, the latest first."""
        if not self._store.folder.exists():
            return []
        with self._store.locked() as timeline:
            records = map(self._store.record, [*timeline.undone, *reversed(timeline.done)][:most])
            return [
                PastTurn(
                    record.id,
                    record.conversation,
                    record.turn,
                    record.title,
                    record.id in timeline.undone,
                    list(map(file_change, record.changes)),
                )
                for record in records
            ]

    def diff(self, id: str | None = None) -> dict[str, str]:
        """Each file's unified diff, for the turn `id` or for the one that undo would take back."""
        with self._store.locked() as timeline:
            if (id := id or next(reversed(timeline.done), "")) not in (*timeline.done, *timeline.undone):
                return {}
            record = self._store.record(id)
            assert record.after
            trees = ("-r", "--no-renames", record.before.tree, record.after.tree)
            paths = os.fsdecode(self._git("diff-tree", "-z", "--name-only", *trees)).split("\0")
            chunks = re.split(rb"(?m)^(?=diff --git )", self._git("diff-tree", "-p", *trees))[1:]
        files = (
            b"".join(same) for _, same in itertools.groupby(chunks, lambda chunk: chunk.partition(b"\n")[0])
        )
        patches = dict(zip(paths, files, strict=False))
        return {
            encodable(change.path): self._shown(change, patches.get(change.path)) for change in record.changes
        }

    def undo(self, turns: Collection[str] | None = None, force: bool = False) -> Undone:
        """Take back the latest of `turns`, or the folder's last turn."""
        return self._move("undo", turns, force)

    def redo(self, turns: Collection[str] | None = None, force: bool = False) -> Undone:
        """Make again the last undone of `turns`, or of all turns."""
        return self._move("redo", turns, force)

    def _move(self, direction: Direction, turns: Collection[str] | None, force: bool) -> Undone:
        def latest(ids: list[str]) -> Record | None:
            records = map(self._store.record, reversed(ids))
            return next((record for record in records if turns is None or record.turn in turns), None)

        with self._store.locked() as timeline:
            if timeline.open:
                raise HandrailError("A turn is still changing this folder. Let it end, or stop it, first.")
            source, target = timeline.done, timeline.undone
            if direction == "redo":
                source, target = target, source
            if force and timeline.unfinished == direction and (record := latest(target[-1:])):
                event = self._apply(record, direction, force)
            elif record := latest(source):
                event = self._apply(record, direction, force)
                source.remove(record.id)
                target.append(record.id)
            else:
                where = "folder" if turns is None else "conversation"
                raise HandrailError(f"There is nothing to {direction} in this {where}.")
            timeline.unfinished = direction if event.left and not force else ""
        return event

    def _apply(self, record: Record, direction: Direction, force: bool) -> Undone:
        paths = [change.path for change in record.changes]
        now = self._store.take(*paths)
        present = versions(self._git, now, paths)
        wanted: dict[str, Version | None] = {}
        left = []
        origin, goal = ("after", "before") if direction == "undo" else ("before", "after")
        lost = _lost(record) if direction == "undo" else []
        for change in record.changes:
            there = present[change.path]
            if there == getattr(change, goal):
                continue
            is_users = there != getattr(change, origin) or (change.by_user and direction == "undo")
            if change.path in now.uncovered or ((is_users or (lost and not change.before)) and not force):
                left.append(change.path)
                continue
            setattr(change, origin, there)  # so that going the other way brings back what was forced out
            wanted[change.path] = getattr(change, goal)
        self._store.keep(record.id, now.tree)
        self._store.save(record)
        failed = self._put(wanted)
        head = self._git.head()
        return Undone(
            direction,
            record.turn,
            encodable(record.title),
            restored=tuple(encodable(path) for path in wanted if wanted[path] and path not in failed),
            removed=tuple(encodable(path) for path in wanted if not wanted[path] and path not in failed),
            left=tuple(map(encodable, [*left, *failed])),
            uncovered=tuple(map(encodable, record.uncovered)),
            lost=tuple(map(encodable, lost)),
            git_moved=None if head == record.head else (record.head, head),
        )

    def _put(self, wanted: dict[str, Version | None]) -> list[str]:
        """Returns the paths that failed. Removals come first: a file may be in the way of a folder."""
        failed = []
        kept = {path: version for path, version in wanted.items() if version}
        removals = ((path, None, b"") for path in wanted if path not in kept)
        contents = self._git.blobs(version.blob for version in kept.values())
        for path, version, data in itertools.chain(removals, zip(kept, kept.values(), contents, strict=True)):
            try:
                self._put_one(self._git.root / path, version, data)
            except OSError:
                failed.append(path)
        return failed

    def _put_one(self, path: Path, version: Version | None, data: bytes) -> None:
        if os.path.realpath(path.parent) != str(path.parent):
            raise OSError("a link now stands where its folder was")
        if version is None:
            path.unlink()
            with contextlib.suppress(OSError):
                for folder in itertools.takewhile(lambda folder: folder != self._git.root, path.parents):
                    folder.rmdir()
            return
        if path.is_dir() and not path.is_symlink():
            for empty, _, _ in os.walk(path, topdown=False):
                os.rmdir(empty)
        if version.mode == LINK:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(os.fsdecode(data))
        else:
            write_atomically(path, data, version.mode)

    def _shown(self, change: Change, patch: bytes | None) -> str:
        header, mark, hunks = (patch or b"").partition(b"\n@@")
        if not mark:
            return encodable(
                (b"Binary" in header and wide_diff(self._git, change))
                or f"{change.path}: {'binary content' if b'Binary' in header else 'its mode or existence'} changed\n"
            )
        names = [
            line for line in header.decode(errors="replace").split("\n") if line.startswith(("--- ", "+++ "))
        ]
        return "\n".join(names) + decode(mark + hunks, self._encodings).text


def _lost(record: Record) -> list[str]:
    """What the turn removed that no checkpoint holds. It may only have been renamed."""
    assert record.after
    gone = record.before.uncovered.keys() - record.after.uncovered.keys()
    return sorted(path for path in gone if not is_rebuildable(Path(path)))
