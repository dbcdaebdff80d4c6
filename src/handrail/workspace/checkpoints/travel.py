"""Undo, redo, and each turn's diff."""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from handrail.core.decoding import decode
from handrail.core.errors import HandrailError
from handrail.core.events import FileChange
from handrail.core.text import encodable
from handrail.safety.places import is_rebuildable
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.recorder import file_change
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version, versions, wide_diff
from handrail.workspace.checkpoints.store import Record, Store
from handrail.workspace.textfile import write_atomically

Direction = Literal["undo", "redo"]


class PastTurn(NamedTuple):
    id: str
    title: str
    undone: bool
    changes: list[FileChange]


@dataclass
class Outcome:
    direction: Direction
    title: str
    warning: str = ""
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)
    why_left: str = "has changed since"

    def __str__(self) -> str:
        lines = [self.warning, f"{'Undid' if self.direction == 'undo' else 'Redid'}: {self.title}"]
        groups = {
            "restored": self.restored,
            "removed": self.removed,
            "left alone": self.left,
            "not covered": self.uncovered,
        }
        for label, paths in groups.items():
            lines += [f"  {label} {path}" for path in paths[:50]]
            lines += [f"  {label} {len(paths) - 50} more"] * (len(paths) > 50)
        if self.left:
            lines.append(f"What was left alone {self.why_left}. `{self.direction} --force` overrides that.")
        return encodable("\n".join(filter(None, lines)))


class Travel:
    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)
        self._git = self._store.git
        self._encodings = settings.encodings

    def turns(self, most: int = 20) -> list[PastTurn]:
        """The latest first."""
        with self._store.locked() as timeline:
            records = map(self._store.record, [*timeline.undone, *reversed(timeline.done)][:most])
            return [
                PastTurn(
                    record.id,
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

    def go(self, direction: Direction, force: bool = False) -> Outcome:
        with self._store.locked() as timeline:
            if timeline.open:
                raise HandrailError("A turn is still changing this folder. Let it end, or stop it, first.")
            source, target = (timeline.done, timeline.undone)[:: 1 if direction == "undo" else -1]
            if not (force and timeline.unfinished == direction):
                if not source:
                    raise HandrailError(f"There is nothing to {direction} in this folder.")
                outcome = self._apply(self._store.record(source[-1]), direction, force)
                target.append(source.pop())
            else:
                outcome = self._apply(self._store.record(target[-1]), direction, force)
            timeline.unfinished = direction if outcome.left else ""
            self._store.tell_model(
                f"The user ran {direction}, so read these files again before using them.\n{outcome}"
            )
        return outcome

    def _apply(self, record: Record, direction: Direction, force: bool) -> Outcome:
        outcome = Outcome(direction, record.title, uncovered=record.uncovered)
        if (head := self._git.head()) != record.head:
            outcome.warning = f"Git has moved since that turn began, from {record.head or 'no commit'} to {head}. Only files are put back, not commits."
        paths = [change.path for change in record.changes]
        now = self._store.take(*paths)
        present = versions(self._git, now, paths)
        wanted: dict[str, Version | None] = {}
        origin, goal = ("after", "before") if direction == "undo" else ("before", "after")
        if lost := _lost(record) if direction == "undo" else []:
            outcome.why_left = f"has changed since, or may be the only copy of {', '.join(lost[:5])}"
        for change in record.changes:
            there = present[change.path]
            if there == getattr(change, goal):
                continue
            is_users = there != getattr(change, origin) or (change.by_user and direction == "undo")
            if change.path in now.uncovered or ((is_users or (lost and not change.before)) and not force):
                outcome.left.append(change.path)
                continue
            setattr(change, origin, there)  # so that going the other way brings back what was forced out
            wanted[change.path] = getattr(change, goal)
        self._store.keep(record.id, now.tree)
        self._store.save(record)
        self._put(wanted, outcome)
        return outcome

    def _put(self, wanted: dict[str, Version | None], outcome: Outcome) -> None:
        """Removals come first: a file may be in the way of a folder."""
        kept = {path: version for path, version in wanted.items() if version}
        removals = ((path, None, b"") for path in wanted if path not in kept)
        contents = self._git.blobs(version.blob for version in kept.values())
        for path, version, data in itertools.chain(removals, zip(kept, kept.values(), contents, strict=True)):
            try:
                self._put_one(self._git.root / path, version, data)
                (outcome.restored if version else outcome.removed).append(path)
            except OSError:
                outcome.left.append(path)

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
