"""Mount namespaces that are built once and then copied for each command, since every mount costs time."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from handrail.core.errors import ToolError
from handrail.core.language import tr_both

KEPT = 6
WAITING = ("/bin/sh", "-c", "echo $$; read -r _")


class View:
    """A process that only holds a namespace, until its input closes."""

    def __init__(self, command: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [*command, "--", *WAITING],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd="/",
            env={},
            start_new_session=True,
        )
        assert self._process.stdout
        if not (pid := self._process.stdout.readline().strip()):
            cause = self._process.communicate()[1].decode(errors="replace").strip()
            raise ToolError(tr_both("The sandbox could not be set up ({cause}).", cause=cause))
        self.pid = int(pid)
        self._mounts = self._mount_table()

    def is_intact(self) -> bool:
        """The kernel drops a mount when its place is removed or replaced from outside."""
        return self._process.poll() is None and self._mount_table() == self._mounts

    def close(self) -> None:
        self._process.communicate()

    def _mount_table(self) -> bytes:
        try:
            return Path(f"/proc/{self.pid}/mountinfo").read_bytes()
        except OSError:
            return b""


class Views:
    def __init__(self) -> None:
        self._views: dict[tuple[object, ...], View] = {}
        """The one that was used longest ago comes first."""

    def get(self, command: Sequence[str]) -> View:
        """The view that this bubblewrap command would build now."""
        key = (*command, *(_inode(word) for word in command if word.startswith("/")))
        view = self._views.pop(key, None)
        if view and not view.is_intact():
            view.close()
            view = None
        view = self._views[key] = view or View(command)
        if len(self._views) > KEPT:
            self._views.pop(next(iter(self._views))).close()
        return view

    def close(self) -> None:
        while self._views:
            self._views.popitem()[1].close()


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
