"""Temporary folders that the next run clears if this one is killed.

A folder is in use while some process holds a lock on it, and the kernel drops the lock however that process ends.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
import zlib
from pathlib import Path

PREFIX = "handrail-"
PATIENCE_SECONDS = 0.5
LOWEST_PRIORITY = 19


class TemporaryFolder:
    """A private folder in `parent`, or the system's temporary one. `with` gives its resolved path, and removes it."""

    def __init__(self, parent: Path | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).resolve()
        self.lock = os.open(self.path, os.O_RDONLY)
        """A process that inherits this descriptor keeps the folder from being cleared."""
        with contextlib.suppress(OSError):  # where there are no locks, it stays unsigned and is never cleared
            fcntl.flock(self.lock, fcntl.LOCK_EX)
            self.path = self.path.rename(self.path.with_name(_signed(self.path.name)))
        self._removal = weakref.finalize(self, _remove, self.path, self.lock)
        self._clearing = start_clearing(self.path.parent)

    def remove(self) -> None:
        self._removal()
        self._clearing.join()

    def discard(self, patience: float = PATIENCE_SECONDS) -> None:
        """Have a process of its own remove the folder, and wait only a moment: a large tree can take a minute."""
        remover = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, self.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[self.lock],
            process_group=0,  # in a session of its own, Linux would ignore its priority
        )
        self.hand_over()
        (reaping := threading.Thread(target=remover.wait, daemon=True)).start()
        reaping.join(patience)
        if remover.returncode is None:  # the next turn's work comes first
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, remover.pid, LOWEST_PRIORITY)

    def hand_over(self) -> None:
        """Leave the folder to the processes that inherited `lock`. A run after their end clears it."""
        if self._removal.detach():
            os.close(self.lock)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def move_contents(source: Path, target: Path) -> None:
    """Move what can be moved. No link is followed, since a command may have put one in the place of `source`."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
        folder = os.open(source, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        closing.callback(os.close, folder)
        for name in os.listdir(folder):
            with contextlib.suppress(OSError):
                os.rename(name, target / name, src_dir_fd=folder)


def start_clearing(parent: Path) -> threading.Thread:
    """Remove what killed runs left in `parent`. In a thread, since that may be a whole checkout."""
    (thread := threading.Thread(target=_clear_abandoned, args=[parent], daemon=False)).start()
    return thread


def _signed(name: str) -> str:
    """`name` with a checksum that marks a folder as ours. It covers the host, since a lock may not reach others."""
    return f"{name}-{zlib.crc32(os.fsencode(os.uname().nodename + name)):08x}"


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        if folder.name == _signed(folder.name.rpartition("-")[0]):
            with contextlib.suppress(OSError):
                _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: Path) -> None:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(lock).st_uid == os.getuid():
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(folder)
    finally:
        os.close(lock)


def _remove(folder: Path, lock: int) -> None:
    remove_tree(folder)
    os.close(lock)


def remove_tree(folder: Path) -> None:
    for parent, children, _ in os.walk(folder):  # Go and others leave read-only folders behind
        for child in (os.path.join(parent, name) for name in children):
            if not os.path.islink(child) and not os.access(child, os.R_OK | os.W_OK | os.X_OK):
                with contextlib.suppress(OSError):
                    os.chmod(child, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    remove_tree(Path(sys.argv[1]))
