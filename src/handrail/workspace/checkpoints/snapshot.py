"""The workspace as it is at one moment, and what differs between two such moments."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from handrail.core.decoding import decode
from handrail.safety.places import is_rebuildable
from handrail.workspace.checkpoints.git import CACHES, CheckpointError, Git, joined, split
from handrail.workspace.review import unified_diff
from handrail.workspace.textfile import WIDE_MARKS

MAX_FILES = 300_000
MAX_FILE_BYTES = 20_000_000
MAX_IGNORED_FILE_BYTES = 1_000_000
MAX_NEW_BYTES = 1_000_000_000
LINK = 0o120000
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Snapshot(Struct, frozen=True):
    tree: str
    usual_modes: tuple[int, int]
    """Of a plain and of an executable file. Git records only which of the two a file is."""
    modes: dict[str, int]
    uncovered: dict[str, int]
    """Ignored folders (with a slash) and huge files, each with a stamp that changes when it does."""
    new_bytes: int

    def covers(self, path: str) -> bool:
        return path not in self.uncovered and not any(
            f"{folder}/" in self.uncovered for folder in Path(path).parents
        )

    def version(self, path: str, git_mode: str, blob: str) -> "Version | None":
        if not (kind := int(git_mode, 8)):
            return None
        return Version(
            blob, LINK if kind == LINK else self.modes.get(path, self.usual_modes[bool(kind & 0o100)])
        )


class Version(Struct, frozen=True, array_like=True):
    blob: str
    mode: int


class Change(Struct, omit_defaults=True):
    path: str
    before: Version | None
    after: Version | None
    added: int = 0
    removed: int = 0
    by_user: bool = False
    """It was last saved while no writing tool ran."""


def take(git: Git, also: Iterable[str] = (), outside: Sequence[Path] = ()) -> Snapshot:
    """`also` names files to take even if ignored. `outside` are folders to watch but not keep."""
    states = dict.fromkeys([*git.prepare(), *also], "??") | _states(git)
    if len(states) > MAX_FILES:
        raise CheckpointError(f"the workspace has over {MAX_FILES:,} files")
    root, modes, uncovered = f"{git.root}/", {}, {f"{folder}/": _stamp(folder) for folder in outside}
    fresh, gone, new_bytes = [], [], 0
    for path, state in states.items():
        try:
            status = os.lstat(root + path)
        except OSError:
            status = None
        if path.endswith("/"):
            uncovered[path] = _stamp(git.root / path, deep=not is_rebuildable(Path(path)))
        elif state[1] == " " and status:
            modes[path] = status.st_mode
        elif not (status and _is_keepable(root + path, status)):
            gone.append(path)
        elif status.st_size > (MAX_IGNORED_FILE_BYTES if state == "!!" else MAX_FILE_BYTES):
            uncovered[path] = status.st_ctime_ns
            gone.append(path)
        else:
            modes[path], new_bytes = status.st_mode, new_bytes + status.st_size
            fresh.append(path)
    if new_bytes > MAX_NEW_BYTES:
        raise CheckpointError(f"it would take over {MAX_NEW_BYTES // 10**9} GB")
    git.update_index(gone, "--force-remove")
    git.update_index(fresh, "--add", "--remove", "--replace")
    usual = _usual_modes(list(modes.values()))
    expected = {stat.S_IFREG | mode for mode in usual}
    unusual = {
        path: stat.S_IMODE(mode)
        for path, mode in modes.items()
        if mode not in expected and stat.S_ISREG(mode)
    }
    return Snapshot(git("write-tree").decode().strip(), usual, unusual, uncovered, new_bytes)


def versions(git: Git, snapshot: Snapshot, paths: Iterable[str]) -> dict[str, Version | None]:
    found: dict[str, Version | None] = dict.fromkeys(paths)
    for line in split(git("ls-tree", "-rz", snapshot.tree)) if found else ():
        about, _, path = line.partition("\t")
        if path in found:
            mode, _, blob = about.split()
            found[path] = snapshot.version(path, mode, blob)
    return found


def compare(git: Git, before: Snapshot, after: Snapshot) -> list[Change]:
    """A file that only came into or went out of cover was neither created nor deleted."""
    changes: dict[str, Change] = {}
    arguments = ("diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", before.tree, after.tree)
    fields = iter(split(git(*arguments)) if before.tree != after.tree else ())
    for field in fields:
        if field.startswith(":"):
            path, (old_mode, new_mode, old, new, _) = next(fields), field[1:].split()
            changes[path] = Change(
                path, before.version(path, old_mode, old), after.version(path, new_mode, new)
            )
        else:
            added, removed, path = field.split("\t", 2)
            if added == "-":
                marks = [line[:1] for line in wide_diff(git, changes[path]).split("\n")[2:]]
                changes[path].added, changes[path].removed = marks.count("+"), marks.count("-")
            else:
                changes[path].added, changes[path].removed = int(added), int(removed)
    if (before.modes, before.usual_modes) != (after.modes, after.usual_modes):
        odd = (before.modes.keys() | after.modes.keys()) - changes.keys()
        old_versions, new_versions = versions(git, before, odd), versions(git, after, odd)
        changes |= {path: Change(path, old_versions[path], new_versions[path]) for path in odd}
    return [
        change
        for path, change in sorted(changes.items())
        if change.before != change.after
        and (change.before or before.covers(path))
        and (change.after or after.covers(path))
    ]


def wide_diff(git: Git, change: Change) -> str:
    """The diff of an edited UTF-16 file, which git takes for binary. Empty for any other."""
    if not (change.before and change.after):
        return ""
    old, new = git.blobs([change.before.blob, change.after.blob])
    is_wide = old.startswith(WIDE_MARKS) and new.startswith(WIDE_MARKS)
    return unified_diff(change.path, decode(old).text, decode(new).text) if is_wide else ""


def touched_uncovered(before: Snapshot, after: Snapshot) -> list[str]:
    paths = sorted(before.uncovered.keys() | after.uncovered.keys())
    return [
        path
        for path in paths
        if before.uncovered.get(path) != after.uncovered.get(path) and Path(path).name not in CACHES
    ]


def _states(git: Git) -> dict[str, str]:
    """Every path with its two status letters. The second is a space if the index has it as it is."""
    markers: list[str] = []
    while True:
        listing = split(git("status", "--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames"))
        nested = [line[3:] + ".handrail-marker" for line in listing if line[0] == "?" and line[-1] == "/"]
        if not (nested := [marker for marker in nested if marker not in markers]):
            return {line[3:]: line[:2] for line in listing}
        # Git looks into a nested repository only once the index has a path in it.
        # The marker leaves again as any deleted file does.
        markers += nested
        git(
            "update-index",
            "-z",
            "--replace",
            "--index-info",
            stdin=joined(f"100644 {EMPTY_BLOB}\t{path}" for path in nested),
        )


def _is_keepable(path: str, status: os.stat_result) -> bool:
    is_file = stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK))
    return is_file and os.path.realpath(folder := os.path.dirname(path)) == folder


def _usual_modes(modes: list[int]) -> tuple[int, int]:
    return (0o664, 0o775) if modes.count(stat.S_IFREG | 0o664) > len(modes) / 2 else (0o644, 0o755)


def _stamp(folder: Path, deep: bool = True) -> int:
    """The latest change among a folder's first few thousand entries."""

    def entries() -> Iterator[str]:
        yield str(folder)
        for parent, folders, files in os.walk(folder) if deep else ():
            yield from (os.path.join(parent, name) for name in (*folders, *files))

    latest = 0
    for entry in itertools.islice(entries(), 3000):
        with contextlib.suppress(OSError):
            latest = max(latest, os.lstat(entry).st_ctime_ns)
    return latest
