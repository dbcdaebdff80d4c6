"""Comparing and merging stored versions of files."""

import re
from collections.abc import Sequence

from handrail.core.decoding import decode
from handrail.core.text import encodable
from handrail.workspace.checkpoints.git import CheckpointError, split
from handrail.workspace.checkpoints.objects import Objects, is_linked
from handrail.workspace.checkpoints.records import shown_path
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version
from handrail.workspace.review import unified_diff
from handrail.workspace.textfile import MAX_BYTES, WIDE_MARKS


def count_lines(objects: Objects, changes: Sequence[Change]) -> None:
    """Fill in the lines that each change added and removed."""
    for line in split(_diff_tree(objects, changes, "-z", "--numstat")):
        added, removed, index = line.split(b"\t")
        change = changes[int(index)]
        if added == b"-":
            marks = [line[:1] for line in _wide_diff(objects, change).split("\n")[2:]]
            change.added, change.removed = marks.count("+"), marks.count("-")
        else:
            change.added, change.removed = int(added), int(removed)


def patches(objects: Objects, changes: Sequence[Change], encodings: Sequence[str]) -> dict[str, str]:
    """Each change as a unified diff, or as a line that says what changed."""
    pieces = re.split(rb"(?m)^diff --git a/(\d+) .*$", _diff_tree(objects, changes, "-p"))
    found = dict(zip(map(int, pieces[1::2]), pieces[2::2], strict=True))
    shown = {}
    for index, change in enumerate(changes):
        path = shown_path(change)
        header, mark, hunks = found.get(index, b"").partition(b"\n@@")
        if mark:
            old = f"a/{path}" if _content(change.before) else "/dev/null"
            new = f"b/{path}" if _content(change.after) else "/dev/null"
            shown[path] = f"--- {old}\n+++ {new}" + decode(mark + hunks, encodings).text
        elif b"Binary" in header or not _is_comparable(change):
            shown[path] = encodable(_wide_diff(objects, change)) or f"{path}: binary content changed\n"
        else:
            shown[path] = f"{path}: its mode or existence changed\n"
    return shown


def merge(
    objects: Objects, base: Version | None, ours: Version | None, theirs: Version | None
) -> Version | None:
    """`ours` with the lines that `theirs` changed in `base`. None if they conflict, or are not all text."""
    if not (base and ours and theirs) or any(
        not _content(version) or version.mode == LINK for version in (base, ours, theirs)
    ):
        return None
    drafts = [objects.git.folder / "drafts" / name for name in ("ours", "base", "theirs")]
    try:
        for draft, version in zip(drafts, (ours, base, theirs), strict=True):
            with draft.open("wb") as file:
                file.writelines(objects.chunks(version.blob))
        merged = objects.git("merge-file", "-p", *map(str, drafts))
    except CheckpointError:
        return None
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
    return Version(objects.add(merged), ours.mode if theirs.mode == base.mode else theirs.mode)


def _diff_tree(objects: Objects, changes: Sequence[Change], *options: str) -> bytes:
    """Have git compare two flat trees, in which each file is named by its index in `changes`."""
    sides: tuple[list[str], list[str]] = ([], [])
    for index, change in enumerate(changes):
        for side, version in zip(sides, (change.before, change.after), strict=True):
            if _is_comparable(change) and (blob := _content(version)):
                side.append(f"100644 blob {blob}\t{index}\n")
    if not any(sides):
        return b""
    listings = "".join([*sides[0], "\n", *sides[1], "\n"])
    trees = objects.git("mktree", "--batch", "--missing", stdin=listings.encode()).decode().split()
    return objects.git("diff-tree", "--no-renames", *options, *trees)


def _wide_diff(objects: Objects, change: Change) -> str:
    """The diff of an edited UTF-16 file, which git takes for binary. Empty for any other."""
    texts = []
    for version in (change.before, change.after):
        if not (blob := _content(version)):
            return ""
        data = b""
        for chunk in objects.chunks(blob):
            data += chunk
            if not data.startswith(WIDE_MARKS) or len(data) > MAX_BYTES:
                break
        if not data.startswith(WIDE_MARKS) or len(data) > MAX_BYTES:
            return ""
        texts.append(decode(data).text)
    return unified_diff(change.path, *texts)


def _is_comparable(change: Change) -> bool:
    return all(each.is_folder or _content(each) for each in (change.before, change.after) if each)


def _content(version: Version | None) -> str:
    return version.blob if version and version.is_kept and not is_linked(version.blob) else ""
