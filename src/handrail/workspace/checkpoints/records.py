"""What the store keeps about each checkpoint, and about their order."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from handrail.core.language import tr_both
from handrail.core.reports import FileChange, Remainder
from handrail.core.text import encodable
from handrail.settings.storage import write_private
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.repositories import Repository
from handrail.workspace.checkpoints.snapshot import Change, Snapshot

FORMAT = 2
TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|specs?)/|(^|/)(test_|conftest\.)|[._-](test|spec)\.\w+$|Tests?\.\w+$"
)
T = TypeVar("T")


class Record(Struct):
    """A checkpoint: one turn, or the files that an undo, redo or restore replaced, or that changed during attempts."""

    title: str
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    kind: Literal["turn", "undo", "redo", "restore", "attempts"] = "turn"
    time: float = field(default_factory=time.time)
    conversation: str = ""
    turn: str = ""
    head: str = ""
    """The branch and commit at the start."""
    began: int = 0
    jobs_until: int = 0
    """With `began`, by the clock that stamps files."""
    before: Snapshot = Snapshot()
    after: Snapshot | None = None
    changes: list[Change] = []
    repositories: list[Repository] = []
    remainders: list[Remainder] = []
    lost: list[str] = []
    """The paths that the turn removed and no checkpoint holds. They may only have been renamed."""

    @property
    def own_changes(self) -> list[Change]:
        return [change for change in self.changes if not change.by_user]

    @property
    def is_lasting(self) -> bool:
        """Whether the turn changed more than caches."""
        return bool(self.own_changes or self.repositories or self.remainders)

    def file_changes(self) -> list[FileChange]:
        """The turn's changes as users see them. A folder is listed only when nothing in it is."""
        own = self.own_changes
        parents = {os.path.dirname(each.path) for each in own}
        parents.update(os.path.dirname(each.path) for each in self.repositories)
        shown = [_file_change(change) for change in own if not (change.is_folder and change.path in parents)]
        for each in self.repositories:
            shown.append(FileChange(encodable(f"{each.path}/"), _kind(each.before.names, each.after.names)))
        return shown


class Timeline(Struct):
    format: int = FORMAT
    kept: list[str] = []
    """Every checkpoint, the oldest first."""
    done: list[str] = []
    undone: list[str] = []
    """The next to redo is last."""
    open: list[str] = []
    partial: list[str] = []
    """The turns whose last undo or redo left files alone: --force completes it."""
    replacing: str = ""
    """The checkpoint of an undo that is under way, or was killed."""
    size: int = 0
    """What the store took on disk when last measured, and what was written since."""
    unmeasured: int = 0
    """The turns since then."""


def save(path: Path, value: object) -> None:
    """Write through the standard library's JSON, which can hold a file name that is not UTF-8."""
    write_private(path, json.dumps(msgspec.to_builtins(value)).encode())


def load(path: Path, kind: type[T]) -> T:
    try:
        stored: Any = json.loads(path.read_bytes())
        if stored.get("format", FORMAT) > FORMAT:
            raise CheckpointError(
                tr_both("These checkpoints were made by a newer handrail. Upgrade to use them.")
            )
        return msgspec.convert(stored, kind)
    except (OSError, ValueError, AttributeError, msgspec.ValidationError) as error:
        raise CheckpointError(
            tr_both("{path} is damaged ({error}). Delete its folder to start afresh.", path=path, error=error)
        ) from None


def shown_path(change: Change) -> str:
    return encodable(f"{change.path}/" if change.is_folder else change.path)


def _file_change(change: Change) -> FileChange:
    path = shown_path(change)
    is_test = bool(change.before and not change.is_folder and TEST_PATH.search(path))
    return FileChange(path, _kind(change.before, change.after), change.added, change.removed, is_test)


def _kind(before: object, after: object) -> Literal["added", "changed", "deleted"]:
    if before and after:
        return "changed"
    return "added" if after else "deleted"
