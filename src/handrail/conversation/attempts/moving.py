"""Pointing an attempt's files at the workspace, where they name its copy, which is about to go."""

import os

from handrail.workspace.checkpoints.objects import Objects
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
            if change.after and old in (text := _text_of(objects, change.after)):
                blob = objects.add(text.replace(old, new))
                change.after = moved[change.path] = Version(blob, change.after.mode)
    return moved


def _text_of(objects: Objects, version: Version) -> bytes:
    """Empty for a folder, or a large or binary file."""
    if version.is_folder or not version.is_kept:
        return b""
    text = b""
    for chunk in objects.chunks(version.blob):
        if b"\0" in chunk or len(text := text + chunk) > MOST_BYTES:
            return b""
    return text
