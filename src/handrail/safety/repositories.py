"""Finding git folders, and telling their hooks and config by name."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from handrail.safety.finder import Finder
from handrail.safety.places import real

MAX_FOLDERS = 20_000
WATCHED_FOLDERS = 300
CONFIGS = ("config", "config.worktree")
DISABLED = ".disabled"
INERT = (".sample", DISABLED)
CONTROL_PATH = re.compile(
    r"/\.git(/((modules|worktrees)/.+/)?(hooks(/.*)?|config|config\.worktree|commondir|gitdir))?$",
    re.IGNORECASE,
)


def enclosing_repository(folder: Path) -> Path | None:
    """The `.git` folder or file that git would use in `folder`."""
    entries = (parent / ".git" for parent in (folder, *folder.parents))
    return next((entry for entry in entries if os.path.isfile(entry) or _has_head(entry)), None)


def git_folders(entry: Path) -> tuple[Path, ...]:
    """Where the `.git` at `entry` keeps its data: one folder, or a worktree's own and the shared one."""
    if os.path.isdir(entry):
        return (real(entry),) if _has_head(entry) else ()
    # A `.git` file can name any folder, so the folder must name this work tree in return.
    own = named_folder(entry)
    if back := _text(own / "gitdir"):
        is_ours = real(own / back) == real(entry) and own.parent.name == "worktrees"
        return (own, own.parent.parent) if is_ours and _has_head(own.parent.parent) else ()
    named = re.search(r"^\s*worktree\s*=\s*(.+)", _text(own / "config"), re.MULTILINE)
    return (own,) if named and real(own / named[1]) == entry.parent else ()


def named_folder(entry: Path) -> Path:
    """The folder that a `.git` file names."""
    return real(entry.parent / _text(entry).removeprefix("gitdir:").strip())


def config_entries(fields: Iterable[bytes]) -> list[tuple[str, str]]:
    """The keys and values that `git config --list -z` printed, split at its NULs."""
    split = (os.fsdecode(field).partition("\n") for field in fields if field)
    return [(key, value if has_value else "true") for key, has_value, value in split]


class NestedRepositories:
    """Finds the repositories under some folders. It searches once; after that only the shallowest folders are watched for change."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._finder = Finder(lambda entry: entry.name == ".git", MAX_FOLDERS)

    def entries(self) -> list[Path]:
        """Every `.git` folder or file under the roots."""
        return sorted(self._finder.find(self._roots, WATCHED_FOLDERS))


def _has_head(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD")


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return os.fsdecode(path.read_bytes()).replace("\0", "").strip()
    return ""
