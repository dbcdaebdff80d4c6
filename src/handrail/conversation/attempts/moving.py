"""Pointing an attempt's files at the workspace, where they name its copy, which is about to go."""

import os

from handrail.workspace.checkpoints.sides import blob_of
from handrail.workspace.checkpoints.snapshot import Version
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.worktrees.work import Work
from handrail.workspace.worktrees.worktree import Worktree

MOST_BYTES = 2_000_000


def point_at_source(work: Work, copy: Worktree) -> dict[str, Version]:
    """Replace the copy's path in the work's text files and links, and return the versions that this makes."""
    assert copy.settings.copy
    old, new = os.fsencode(copy.path), os.fsencode(copy.settings.copy.source.workdir)
    objects, moved = Store(copy.settings).objects, {}
    with objects:
        for change in work.changes:
            if not (change.after and blob_of(change.after)):
                continue
            text = objects.read_small(change.after.blob, MOST_BYTES)
            if text and old in text and b"\0" not in text:
                blob = objects.add(text.replace(old, new))
                change.after = moved[change.path] = Version(blob, change.after.mode)
    return moved
