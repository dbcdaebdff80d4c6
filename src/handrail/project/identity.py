"""Which folder of stored state belongs to a folder on disk.

State follows the folder itself, not its path: it survives a rename, and a new folder at an old path gets none.
"""

import contextlib
import fcntl
import hashlib
import os
import sys
from pathlib import Path

FS_IOC_GETVERSION = 0x80087601
OWNER = "owner"
"""The file by which a folder claims state that is named after its path, as version 0.1 named it."""


def state_folder(home: Path, folder: Path) -> Path:
    """Return where the folder's state is stored under `home`. It may not exist yet."""
    projects, name = home / "projects", folder.name[:40]
    by_path = projects / f"{name}-{_digest(bytes(folder))}"
    if (identity := _identity(folder)) is None:
        return by_path
    own = projects / f"{name}-{identity}"
    if os.path.isdir(own):
        return own
    if _claim(by_path, identity):
        return by_path
    with contextlib.suppress(OSError):
        for state in projects.iterdir():
            if state.name.endswith(identity) or _owner(state) == identity:
                return state
    return own


def project_root(workspace: Path) -> Path:
    """Return the workspace itself or, inside a linked git worktree, the same place in the main one."""
    for top in (workspace, *workspace.parents):
        if os.path.isdir(top / ".git"):
            break
        if main := _main_worktree(top / ".git"):
            return main / workspace.relative_to(top)
    return workspace


def project_folder(home: Path, workspace: Path) -> Path:
    """Return where the trust, rules, memory and journals of the workspace's project are stored."""
    own, root = state_folder(home, workspace), project_root(workspace)
    if root == workspace or os.path.isdir(own / "conversations"):  # version 0.1 kept each worktree apart
        return own
    return state_folder(home, root)


def _main_worktree(entry: Path) -> Path | None:
    """A `.git` file can name any repository, so the repository must name it in return."""
    with contextlib.suppress(OSError, ValueError):
        if not entry.is_file():
            return None
        private = (entry.parent / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip()).resolve()
        named = (private / os.fsdecode((private / "gitdir").read_bytes()).strip()).resolve()
        if named == entry and private.parent.name == "worktrees":
            shared = private.parent.parent
            return shared.parent if shared.name == ".git" else shared
    return None


def _identity(folder: Path) -> str | None:
    """A mark that no later folder gets, or None on a file system that has none.

    Inode numbers are reused at once, so the inode's generation, or on macOS its birth, goes with it.
    """
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
        if sys.platform == "darwin":
            generation = status.st_birthtime
        else:
            generation = fcntl.ioctl(descriptor, FS_IOC_GETVERSION, bytes(8))
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return _digest(repr((status.st_ino, generation)).encode())


def _claim(state: Path, identity: str) -> bool:
    """Whether `state` exists and is this folder's. The first to ask gets it."""
    if not os.path.isdir(state):
        return False
    with contextlib.suppress(OSError):
        descriptor = os.open(state / OWNER, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "w") as file:
            file.write(identity)
    return _owner(state) in (identity, None)


def _owner(state: Path) -> str | None:
    try:
        return (state / OWNER).read_text() or None
    except OSError:
        return None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
