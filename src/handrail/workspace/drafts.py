"""Working out what a write, an edit or a patch would make of a file, before anything is saved."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from handrail.core.decoding import declared_encoding
from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.workspace import textfile
from handrail.workspace.diffing import unified_diff
from handrail.workspace.extraction import is_document
from handrail.workspace.matching import Plan, plan_edit, plan_hunks, plan_insertion
from handrail.workspace.notebook import open_text
from handrail.workspace.patch import Hunk
from handrail.workspace.paths import Paths
from handrail.workspace.seen import Seen
from handrail.workspace.slips import escaped_line_ends, new_syntax_error, refuse_slips
from handrail.workspace.textfile import TextFile, is_binary, known_encoding


class Replacement(Struct, frozen=True, forbid_unknown_fields=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class Draft(NamedTuple):
    """A change that is worked out but not yet saved. With no `old` it creates the file; with no `new` it deletes it."""

    path: Path
    old: bytes | None
    new: TextFile | None
    diff: str
    remarks: str = ""
    syntax_error: str = ""
    is_rewrite: bool = False
    """The model gave the whole text."""
    mode: int | None = None

    def require_savable(self, approved_diff: str | None) -> None:
        now = textfile.load(self.path) if os.path.exists(self.path) else None
        is_as_approved = approved_diff in (None, self.diff)
        if now != self.old or os.path.realpath(self.path) != str(self.path) or not is_as_approved:
            raise ToolError(tr_both("It changed in the meantime. Read it again."))
        if self.old is not None and not os.access(self.path, os.W_OK):
            raise ToolError(tr_both("It is marked read-only."))

    def save(self) -> None:
        if self.new is None:
            self.path.unlink()
        else:
            textfile.write_atomically(self.path, self.new.data, self.mode)

    def take_back(self) -> None:
        if self.old is None:
            self.path.unlink()
        else:
            textfile.write_atomically(self.path, self.old, self.mode)


class _Step(NamedTuple):
    """One change to a text, with what the model quoted for it and what it wrote."""

    plan: Callable[[str], Plan]
    quoted: str
    written: str


class Drafts:
    def __init__(self, paths: Paths, encodings: Sequence[str], seen: Seen) -> None:
        self._paths = paths
        self._encodings = encodings
        self._seen = seen

    def write(self, path: Path, content: str, encoding: str = "", *, even_unseen: bool = False) -> Draft:
        data = textfile.load(path) if os.path.exists(path) else None
        old = self._open(path, data or b"")
        if data and not even_unseen:
            self._require_seen(path, data)
        if not encoding:
            self._require_known_encoding(old, "", content)
        new = old.replaced(content, encoding and known_encoding(encoding))
        remarks = ""
        if escaped_line_ends(path, new.text):
            remarks = r" Warning: it is one line with a literal \n in it. If those were to end lines, write it again."
        if data and not data.isascii() and new.encoding != old.encoding and not new.data.isascii():
            remarks += f" It was in {old.encoding}, and is now in {new.encoding}."
        return self._draft(path, data, old, new, content, remarks)._replace(is_rewrite=True)

    def edit(self, path: Path, replacements: Sequence[Replacement], encoding: str = "") -> Draft:
        """Make the replacements in turn. With nothing quoted, one of them fills a new or empty file."""
        first = replacements[0]
        if len(replacements) == 1 and not first.old_string and not (path.exists() and path.stat().st_size):
            return self.write(path, first.new_string, encoding)

        def step(each: Replacement) -> _Step:
            old, new = each.old_string, each.new_string
            return _Step(lambda text: plan_edit(text, old, new, each.replace_all), old, new)

        return self._change(path, [step(each) for each in replacements], encoding)

    def insert(self, path: Path, after_line: int, new: str, encoding: str = "") -> Draft:
        return self._change(
            path, [_Step(lambda text: plan_insertion(text, after_line, new), "", new)], encoding
        )

    def patch(self, path: Path, sections: Sequence[Sequence[Hunk]], encoding: str = "") -> Draft:
        def step(hunks: Sequence[Hunk]) -> _Step:
            old, new = "".join(hunk.old for hunk in hunks), "".join(hunk.new for hunk in hunks)
            return _Step(lambda text: plan_hunks(text, hunks), old, new)

        return self._change(path, [step(hunks) for hunks in sections], encoding)

    def delete(self, path: Path) -> Draft:
        data, name = self._load(path), self._paths.shown(path)
        text = "(binary content)" if is_binary(data) else TextFile(data, self._encodings).text
        return Draft(path, data, None, unified_diff(name, text, ""), mode=_mode(path))

    def move(self, path: Path, source: Path, hunks: Sequence[Hunk], encoding: str = "") -> Draft:
        """The file that `source` becomes."""
        if os.path.lexists(path):
            raise ToolError(tr_both("It exists, so nothing can be moved there."))
        changed = self.patch(source, [hunks], encoding)
        return changed._replace(path=path, old=None, mode=_mode(source))

    def _change(self, path: Path, steps: Sequence[_Step], encoding: str) -> Draft:
        data = self._load(path)
        old = new = self._open(path, data, encoding)
        remarks: dict[str, None] = {}
        for number, step in enumerate(steps, 1):
            try:
                splices, remark = step.plan(new.text)
                new, remarks[remark] = new.spliced(splices), None
            except ToolError as error:
                if len(steps) == 1:
                    raise ToolError(str(error) + _doubt(old)) from None
                raise ToolError(
                    tr_both(
                        "No change was made, since number {number} of them failed: {error}",
                        number=number,
                        error=error,
                    )
                ) from None
        if new.is_misdeclared() and declared_encoding(new.text) != declared_encoding(old.text):
            raise ToolError(
                tr_both(
                    "Not changed, since it is in {encoding} and would declare another encoding. Use write, "
                    "which converts it, or convert it with iconv first.",
                    encoding=new.encoding,
                )
            )
        written = "\n".join(step.written for step in steps)
        self._require_known_encoding(old, "".join(step.quoted for step in steps), written)
        return self._draft(path, data, old, new, written, "".join(remarks))

    def _draft(
        self, path: Path, data: bytes | None, old: TextFile, new: TextFile, written: str, remarks: str
    ) -> Draft:
        refuse_slips(path, old.text, new.text, written)
        if new.encoding != "utf-8":
            remarks += f" Its encoding is {'taken to be ' if old.is_guess else ''}{new.encoding}."
        error = new_syntax_error(path, None if data is None else old.text, new.text)
        return Draft(
            path, data, new, unified_diff(self._paths.shown(path), old.text, new.text), remarks, error
        )

    def _load(self, path: Path) -> bytes:
        if not os.path.exists(path):
            raise self._paths.missing(path)
        return textfile.load(path)

    def _open(self, path: Path, data: bytes, encoding: str = "") -> TextFile:
        if is_document(path):
            raise ToolError(
                tr_both("A document of this kind can only be read. Make or change it with a script.")
            )
        encoding = known_encoding(encoding) if encoding else self._seen.encoding(path, data)
        return open_text(path, data, self._encodings, encoding)

    def _require_seen(self, path: Path, data: bytes) -> None:
        if path not in self._seen:
            raise ToolError(
                tr_both("It exists, and you have not read it, or can no longer see it. Read it first.")
            )
        if not self._seen.is_current(path, data):
            raise ToolError(tr_both("It has changed since you read it. Read it first."))
        if not self._seen.is_whole(path, data):
            raise ToolError(
                tr_both(
                    "You have seen only part of it, and the rest would be lost. Use edit, or read the rest "
                    "first; limit=1 shows more of a clipped line."
                )
            )

    def _require_known_encoding(self, file: TextFile, quoted: str, written: str) -> None:
        """Refuse text other than ASCII in a guessed encoding, unless what the model quoted confirms the guess."""
        if file.is_guess and quoted.isascii() and not written.isascii():
            raise ToolError(
                tr_both("Not changed, since the new text is not ASCII.{doubt}", doubt=_doubt(file))
            )


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def _doubt(file: TextFile) -> str:
    if not file.is_guess or not (found := re.search(r"[^\0-\x7f].{0,80}", file.text)):
        return ""
    return tr_both(
        "\nThe file's encoding seems to be {encoding}, in which it holds: {text}\nIf that reads "
        'right, call again with encoding="{encoding}". If not, name the right encoding.',
        encoding=file.encoding,
        text=found[0].strip(),
    )
