"""Comparing and merging stored versions of files."""

import codecs
import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from handrail.core.text import encodable
from handrail.workspace.checkpoints.git import CheckpointError, split
from handrail.workspace.checkpoints.objects import Objects, blob_id
from handrail.workspace.checkpoints.records import shown_path
from handrail.workspace.checkpoints.sides import Sides, blob_of, notes_on, read_sides
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version
from handrail.workspace.textfile import WIDE_MARKS

FILES_AT_ONCE = 100
UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
Pair = tuple[str, str]
"""The ids of an old and a new content. One that is absent is empty."""


class Compared(NamedTuple):
    """One change. `hunks` is a unified diff with no header, and `notes` say what its lines cannot show."""

    notes: list[str]
    hunks: str
    sides: Sides | None


def count_lines(objects: Objects, changes: Sequence[Change]) -> None:
    """Fill in the lines that each change added and removed."""
    for line in split(_diff_tree(objects, list(map(_blobs, changes)), "-z", "--numstat")):
        added, removed, index = line.split(b"\t")
        change = changes[int(index)]
        if added != b"-":
            change.added, change.removed = int(added), int(removed)
        elif _is_wide(objects, change):
            marks = [line[:1] for line in compare(objects, [change], ())[0].hunks.split("\n")]
            change.added, change.removed = marks.count("+"), marks.count("-")


def compare(objects: Objects, changes: Sequence[Change], encodings: Sequence[str]) -> list[Compared]:
    """Diff each change: its bytes or, where the encoding or line ends differ, its texts."""
    all_sides = [read_sides(objects, change, encodings) for change in changes]
    pairs = [_pair(objects, change, sides) for change, sides in zip(changes, all_sides, strict=True)]
    pieces = re.split(rb"(?m)^diff --git a/(\d+) .*$", _diff_tree(objects, pairs, "-p", "--text"))
    found = dict(zip(map(int, pieces[1::2]), pieces[2::2], strict=True))
    compared = []
    for index, (change, sides) in enumerate(zip(changes, all_sides, strict=True)):
        _, mark, hunks = found.get(index, b"").partition(b"\n@@")
        encoding = sides.new.encoding if sides and sides.is_bytewise else "utf-8"
        compared.append(Compared(notes_on(change, sides), (mark + hunks).decode(encoding, "replace"), sides))
    return compared


def patches(objects: Objects, changes: Sequence[Change], encodings: Sequence[str]) -> dict[str, str]:
    """Each change as a unified diff, under a line for each thing that a diff cannot show."""
    shown = {}
    for start in range(0, len(changes), FILES_AT_ONCE):
        some = changes[start : start + FILES_AT_ONCE]
        for change, (notes, hunks, _) in zip(some, compare(objects, some, encodings), strict=True):
            path = shown_path(change)
            shown[path] = "".join(f"{path}: {note}\n" for note in notes)
            if hunks:
                old = f"a/{path}" if blob_of(change.before) else "/dev/null"
                new = f"b/{path}" if blob_of(change.after) else "/dev/null"
                shown[path] += f"--- {old}\n+++ {new}{hunks}"
    return shown


def merge(
    objects: Objects, base: Version | None, ours: Version | None, theirs: Version | None
) -> Version | None:
    """`ours` with the lines that `theirs` changed in `base`. None if they conflict, or are not all files."""
    if not (base and ours and theirs) or any(
        not blob_of(version) or version.mode == LINK for version in (base, ours, theirs)
    ):
        return None
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    if len({base.blob, ours.blob, theirs.blob}) < 3:
        return Version(theirs.blob if ours.blob == base.blob else ours.blob, mode)
    blobs = (ours.blob, base.blob, theirs.blob)
    with contextlib.suppress(CheckpointError, UnicodeError), contextlib.ExitStack() as stack:
        drafts = [stack.enter_context(objects.draft()) for _ in blobs]
        # Git takes UTF-16 for binary, so it gets such files as UTF-8.
        marks = {next(objects.chunks(blob), b"")[:2] for blob in blobs}
        wide = UTF_16.get(marks.pop()) if len(marks) == 1 else None
        for draft, blob in zip(drafts, blobs, strict=True):
            with open(draft, "wb") as file:
                file.writelines([objects.read(blob).decode(wide).encode()] if wide else objects.chunks(blob))
        merged = objects.git("merge-file", "-p", *drafts)
        return Version(objects.add(merged.decode().encode(wide) if wide else merged), mode)
    return None


def renames(objects: Objects, changes: Sequence[Change]) -> dict[str, str]:
    """The new path of each deleted file that git recognises in an added one. An empty file is like no other."""
    files = [each for each in changes if blob_of(each.before or each.after) not in ("", blob_id([], 0))]
    fields = split(
        _diff_tree(objects, list(map(_blobs, files)), "-M", "-z", "--name-status", "--diff-filter=R")
    )
    pairs = zip(fields[1::3], fields[2::3], strict=True)
    return {files[int(old)].path: files[int(new)].path for old, new in pairs}


def _diff_tree(objects: Objects, pairs: Sequence[Pair], *options: str) -> bytes:
    """Have git compare two flat trees, in which each file is named by its index in `pairs`."""
    old, new = (
        "".join(f"100644 blob {pair[side]}\t{index}\n" for index, pair in enumerate(pairs) if pair[side])
        for side in (0, 1)
    )
    if not (old or new):
        return b""
    trees = objects.git("mktree", "--batch", "--missing", stdin=f"{old}\n{new}\n".encode()).decode().split()
    return objects.git("diff-tree", "--no-renames", *options, *trees)


def _blobs(change: Change) -> Pair:
    if all(each.is_folder or blob_of(each) for each in (change.before, change.after) if each):
        return blob_of(change.before), blob_of(change.after)
    return "", ""


def _pair(objects: Objects, change: Change, sides: Sides | None) -> Pair:
    """What git is to compare: the stored bytes, or else the texts as UTF-8 with LF."""
    if not (sides and sides.is_text):
        return "", ""
    if sides.is_bytewise:
        return _blobs(change)
    old, new = (objects.add(encodable(side.text).replace("\r\n", "\n").encode()) for side in sides)
    return old, new


def _is_wide(objects: Objects, change: Change) -> bool:
    """Whether it is a UTF-16 or UTF-32 file, which git takes for binary."""
    blob = blob_of(change.after) or blob_of(change.before)
    return next(objects.chunks(blob), b"").startswith(WIDE_MARKS)
