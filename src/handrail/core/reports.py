"""What events and commands report of tests, files, jobs and checkpoints."""

from typing import Literal

from msgspec import Struct


class Failure(Struct, frozen=True):
    """A test that failed, and where, as far as its runner tells."""

    name: str
    file: str = ""
    line: int = 0

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Outcomes(Struct, frozen=True):
    """A check's tests. The lists of names hold only what a comparison has shown."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    fixed: tuple[str, ...] = ()
    """They fail without the change, and pass with it."""
    broken: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    silenced: tuple[str, ...] = ()
    """Earlier tests that fail on the new code, and no longer run."""
    rewritten: tuple[str, ...] = ()
    """Earlier tests that fail on the new code, and pass as the change has rewritten them."""
    pass_either_way: tuple[str, ...] = ()
    """New tests that pass without the change too."""
    failures: tuple[Failure, ...] = ()
    new_skipped: tuple[str, ...] = ()
    """New tests that do not run."""


Doubt = Literal["silenced", "rewritten", "no_tests"]
"""Why a check proves nothing: tests were silenced, it passes only as rewritten, or no test ran."""
Gap = Literal[
    "off",
    "interrupted",
    "no_checkpoint",
    "no_copy",
    "uncovered",
    "dependencies",
    "unfaithful",
    "timed_out",
    "no_report",
]
"""Why a comparison with the earlier state could not be made."""


class FileChange(Struct, frozen=True):
    path: str
    kind: Literal["added", "changed", "deleted"]
    added: int = 0
    removed: int = 0
    is_test: bool = False


class JobInfo(Struct, frozen=True):
    """`exit_code` is None while the job runs."""

    id: int
    command: str
    urls: tuple[str, ...] = ()
    exit_code: int | None = None


class Remainder(Struct, frozen=True):
    """Something that a turn changed and undo does not take back.

    - `uncovered`: no checkpoint holds the path `name`. `disposable`: none does, but a tool can make it again.
    - `shared`: the user changed the file too. `unrecorded`: the turn had no checkpoint at all.
    - `job`: the path changed between calls while a job ran, so either the job or the user changed it.
    - `ref`: a branch, tag or stash was made or moved. `staged`: the index of the git folder `name` changed.
    """

    kind: Literal["uncovered", "disposable", "shared", "job", "unrecorded", "ref", "staged"]
    name: str = ""


class Restored(Struct, frozen=True):
    """Files were put back from a checkpoint. The fields are those of `Undone`."""

    checkpoint: str
    restored: tuple[str, ...]
    left: tuple[str, ...]
    replaced: str
    worktree: str = ""


class CheckpointInfo(Struct, frozen=True):
    """The files from before a turn, or before an undo, redo, restore or attempts, with what then changed."""

    id: str
    kind: Literal["turn", "undo", "redo", "restore", "attempts"]
    title: str
    time: float
    undone: bool
    changes: tuple[FileChange, ...]
    remainders: tuple[Remainder, ...]
