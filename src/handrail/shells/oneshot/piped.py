"""Reading what was piped into a one-shot task."""

import os
import select
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from handrail.core.decoding import decode
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.text import conversation as says
from handrail.text.printing import say

FIRST_BYTE_SECONDS = 2
NEXT_BYTE_SECONDS = 5
MAX_PIPED_BYTES = 50_000_000


def read_piped(patient: bool, encodings: Sequence[str]) -> str:
    """Read stdin to its end, or until it is silent and no command is left to write to it.

    With `patient`, the first byte is waited for in any case.
    """
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    data, has_said = bytearray(), False
    while True:
        seconds = NEXT_BYTE_SECONDS if data else FIRST_BYTE_SECONDS
        if _is_readable(seconds):
            if not (chunk := os.read(0, 1 << 20)):
                break
            data += chunk
            if len(data) > MAX_PIPED_BYTES:
                raise SettingsError(tr("Over 50 MB was piped in. Name the file in the task instead."))
        elif (patient and not data) or _has_producer():
            if not has_said:
                say(tr("Waiting for the piped input to end. To run without it, add < /dev/null."))
                has_said = True
        elif not _is_readable(0):  # a producer may have written and gone while we looked for it
            say(says.pipe_went_quiet(seconds, bool(data)))
            break
    return decode(bytes(data), encodings).text if data else ""


def _is_readable(seconds: float) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _has_producer() -> bool:
    """Whether a command writes to stdin's pipe, as opposed to the calling program merely holding it open."""
    import psutil

    if not stat.S_ISFIFO(os.fstat(0).st_mode):
        return False
    me = psutil.Process()
    callers = {me.pid, *(parent.pid for parent in me.parents())}
    writers: dict[int, set[int]] = {}
    hidden = []
    for pid in psutil.pids():
        try:
            if descriptors := _write_ends(pid):
                writers[pid] = descriptors
        except OSError:
            hidden.append(pid)
    if writers:
        # While a caller holds the pipe, others may have it by mere inheritance, but not as their output.
        return callers.isdisjoint(writers) or any(ends & {1, 2} for ends in writers.values())
    # Open files cannot be seen under sudo, or on macOS. A pipeline is one process group, started in order.
    for pid in set(hidden) - callers:
        try:
            other = psutil.Process(pid)
            is_earlier = (other.create_time(), pid) < (me.create_time(), me.pid)
            if is_earlier and os.getpgid(pid) == os.getpgrp() and other.status() != psutil.STATUS_ZOMBIE:
                return True
        except (OSError, psutil.Error):
            continue
    return False


def _write_ends(pid: int) -> set[int]:
    """The descriptors by which a process can write to our stdin."""
    pipe, found = os.readlink("/proc/self/fd/0"), set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if os.readlink(link) == pipe and link.lstat().st_mode & stat.S_IWUSR:
                found.add(int(link.name))
        except FileNotFoundError:
            continue
    return found
