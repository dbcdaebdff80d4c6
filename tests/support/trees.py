"""A folder's whole state, to compare before and after."""

import os
import stat
import time


def tree(folder):
    """Every link's target, and every file's and folder's mode and content, outside `.git`."""
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if ".git" in name.split("/"):
            continue
        if path.is_symlink():
            found[name] = os.readlink(path)
        else:
            found[name] = (stat.S_IMODE(path.stat().st_mode), path.read_bytes() if path.is_file() else None)
    return found


def meanwhile(action, reply):
    """A step in which the user does something, a tick of the clock away from the calls around it."""

    def step(_):
        time.sleep(0.02)
        action()
        time.sleep(0.02)
        return reply

    return step
