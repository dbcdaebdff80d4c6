"""The two sides of a changed file as text, and what differs between them that no line shows."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

from handrail.core.decoding import PREFERRED, encoding_of
from handrail.core.language import tr
from handrail.workspace.checkpoints.objects import Objects, is_linked
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version
from handrail.workspace.textfile import MAX_BYTES, WIDE_ENCODINGS, is_binary


class Side(NamedTuple):
    """A version's content. One that is binary has no `encoding`."""

    data: bytes
    encoding: str

    @property
    def text(self) -> str:
        return self.data.decode(self.encoding, "replace").removeprefix("\ufeff")

    @property
    def encoding_name(self) -> str:
        return self.encoding.upper() + (" (BOM)" if self.data.startswith(codecs.BOM_UTF8) else "")

    @property
    def line_ends(self) -> str:
        text = self.text
        crlf = text.count("\r\n")
        return "+".join(name for name, count in (("LF", text.count("\n") - crlf), ("CRLF", crlf)) if count)


class Sides(NamedTuple):
    """A file's content before and after a change. A side on which it does not exist is empty."""

    old: Side
    new: Side

    @property
    def is_text(self) -> bool:
        return bool(self.old.encoding and self.new.encoding)

    @property
    def is_recoded(self) -> bool:
        return bool(self.old.data and self.new.data) and self.old.encoding_name != self.new.encoding_name

    @property
    def has_other_line_ends(self) -> bool:
        return len({self.old.line_ends, self.new.line_ends} - {""}) > 1

    @property
    def is_bytewise(self) -> bool:
        """Whether comparing the bytes shows just the lines whose text has changed."""
        is_wide = any(side.encoding.startswith(WIDE_ENCODINGS) for side in self)
        return self.is_text and not (is_wide or self.is_recoded or self.has_other_line_ends)


def blob_of(version: Version | None) -> str:
    """The id of the version's content, if git can read it."""
    return version.blob if version and version.is_kept and not is_linked(version.blob) else ""


def read_sides(objects: Objects, change: Change, encodings: Sequence[str]) -> Sides | None:
    """Read both sides, unless one is too large. The encoding is told from all of it: a hunk is too little."""
    old, new = (_read(objects, version) for version in (change.before, change.after))
    if old is None or new is None:
        return None
    if is_binary(old) or is_binary(new):
        return Sides(Side(old, ""), Side(new, ""))
    first, second = (Side(data, encoding_of(data, encodings)[0]) for data in (old, new))
    first = _read_like(first, second, encodings)
    return Sides(first, _read_like(second, first, encodings))


def _read_like(side: Side, other: Side, encodings: Sequence[str]) -> Side:
    """Choose the encoding in which `side` shares most characters with `other`, since a few fit several."""
    if side.data.isascii():
        return side if b"\0" in other.data else Side(side.data, other.encoding)
    known = {character for character in set(other.text) if not character.isascii()} - {"\ufffd"}
    names = dict.fromkeys((side.encoding, other.encoding, *(encodings or PREFERRED)))
    readings = [Side(side.data, name) for name in names]
    best = max(readings, key=lambda reading: len(known.intersection(reading.text)))
    return side if "\ufffd" in best.text else best


def notes_on(change: Change, sides: Sides | None) -> list[str]:
    """What has changed, other than lines of text."""
    before, after = change.before, change.after
    if change.is_folder and not (before and after):
        return [tr("New folder.") if after else tr("The folder was deleted.")]
    notes = _kind_notes(before, after)
    if before and after and before.blob == after.blob:
        return notes
    if sides is None:
        return [*notes, tr("The file is too large to compare.")]
    if not sides.is_text:
        return [*notes, _binary_note(change, sides)]
    if not (sides.old.data or sides.new.data):
        return notes or [tr("New empty file.") if after else tr("The empty file was deleted.")]
    return notes + _text_notes(sides)


def _kind_notes(before: Version | None, after: Version | None) -> list[str]:
    if not (before and after):
        is_link = any(version.mode == LINK for version in (before, after) if version)
        return [tr("This is a symbolic link.")] if is_link else []
    if _kind(before) != _kind(after):
        return [tr("It was a {old}, and is now a {new}.", old=_kind(before), new=_kind(after))]
    if before.mode == after.mode:
        return []
    old, new = (f"{version.mode & 0o7777:o}" for version in (before, after))
    return [tr("The mode changed from {old} to {new}.", old=old, new=new)]


def _kind(version: Version) -> str:
    if version.is_folder:
        return tr("folder")
    return tr("symbolic link") if version.mode == LINK else tr("file")


def _binary_note(change: Change, sides: Sides) -> str:
    old, new = (f"{len(side.data):,}" for side in sides)
    if not change.before:
        return tr("New binary file of {size} bytes.", size=new)
    if not change.after:
        return tr("The binary file of {size} bytes was deleted.", size=old)
    return tr("The binary file changed, from {old} to {new} bytes.", old=old, new=new)


def _text_notes(sides: Sides) -> list[str]:
    (old, new), notes = sides, []
    if sides.is_recoded:
        notes.append(
            tr("The encoding changed from {old} to {new}.", old=old.encoding_name, new=new.encoding_name)
        )
    if sides.has_other_line_ends:
        notes.append(tr("The line ends changed from {old} to {new}.", old=old.line_ends, new=new.line_ends))
    had_last, has_last = (side.text.endswith("\n") for side in sides)
    if old.data and new.data and had_last != has_last:
        notes.append(
            tr("The file now ends with a line end.") if has_last else tr("The last line end was removed.")
        )
    return notes


def _read(objects: Objects, version: Version | None) -> bytes | None:
    if version is None or version.is_folder:
        return b""
    return objects.read_small(version.blob, MAX_BYTES) if blob_of(version) else None
