"""`read`, `write` and `edit`."""

import asyncio
import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from handrail.core.access import Access, Read, Write
from handrail.core.errors import ToolError
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.workspace import textfile
from handrail.workspace.matching import plan_edit
from handrail.workspace.pages import Page, read_page
from handrail.workspace.paths import Paths
from handrail.workspace.pictures import is_picture, load_picture
from handrail.workspace.review import new_syntax_error, unified_diff
from handrail.workspace.textfile import TextFile

PAGE_BYTES = 40_000
DIFF_LINES = 40
EDIT_AGAIN = "Call the tool again now, with whole lines of the file in old_string and new_string."


class _Draft(NamedTuple):
    """A change that is worked out but not yet saved."""

    old: TextFile | None
    data: bytes
    diff: str
    remarks: str


class FileTools:
    def __init__(
        self, paths: Paths, encodings: Sequence[str], window: Callable[[], int], guided: bool = False
    ) -> None:
        """`guided` is for small models, which copy line numbers into edits, guess, and leave code broken."""
        self._paths = paths
        self._encodings = encodings
        self._window = window
        self._guided = guided
        self._seen: dict[Path, bytes] = {}
        """A digest of each file as the model last knew it."""

    def tools(self) -> list[Tool]:
        return [
            tool_from(self.read, Effect.READ, lambda path, **_: [Read(self._paths.resolve(path))]),
            tool_from(self.write, Effect.WRITE, functools.partial(self._access, self._draft_write)),
            tool_from(self.edit, Effect.WRITE, functools.partial(self._access, self._draft_edit)),
        ]

    async def read(self, invocation: Invocation, path: str, offset: int = 1, limit: int = 2000) -> Output:
        """Show a text file with line numbers, or a picture. offset is the first line; negative counts from the end."""
        file = invocation.path
        if not os.path.exists(file):
            raise await asyncio.to_thread(self._paths.missing, file)
        with self._naming(file):
            if not file.is_file():
                raise ToolError(
                    "It is a folder; list it instead." if file.is_dir() else "It is a pipe, socket or device."
                )
            if is_picture(file):
                return Output(f"The picture {self._paths.shown(file)}.", images=(load_picture(file),))
            page = await asyncio.to_thread(self._page, file, offset, max(limit, 1))
        return Output(self._paths.remark(path, file) + self._format(page))

    async def write(self, invocation: Invocation, path: str, content: str) -> Output:
        """Create a file, or replace the whole of one that you have read."""
        file = invocation.path
        draft = await asyncio.to_thread(self._draft_write, file, content)
        self._save(invocation, draft)
        self._seen[file] = _digest(draft.data)
        verb = "Replaced" if draft.old else "Created"
        return Output(f"{verb} {self._paths.shown(file)}{draft.remarks}", diff=draft.diff)

    async def edit(
        self, invocation: Invocation, path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> Output:
        """Replace old_string, which must match one place unless replace_all. Quote it exactly, without line numbers."""
        file = invocation.path
        draft = await asyncio.to_thread(self._draft_edit, file, old_string, new_string, replace_all)
        self._save(invocation, draft)
        if draft.old and self._seen.get(file) == _digest(draft.old.data):
            self._seen[file] = _digest(draft.data)
        lines = [line[:200] for line in draft.diff.split("\n")[2:]]
        if len(lines) > DIFF_LINES:
            lines[DIFF_LINES:] = ["…"]
        return Output(
            "\n".join([f"Edited {self._paths.shown(file)}{draft.remarks}", *lines]), diff=draft.diff
        )

    def _access(self, draft: Callable[..., _Draft], path: str, **arguments: object) -> list[Access]:
        file = self._paths.resolve(path)

        async def preview() -> str:
            return (await asyncio.to_thread(draft, file, **arguments)).diff

        return [Write(file, preview)]

    def _draft_write(self, file: Path, content: str) -> _Draft:
        with self._naming(file):
            old = TextFile(textfile.load(file), self._encodings) if os.path.exists(file) else None
            if old and old.data and file not in self._seen:
                raise ToolError("It exists, and you have not read it. Read it first.")
            if old and old.data and self._seen[file] != _digest(old.data):
                raise ToolError("It has changed since you read it. Read it first.")
            data = old.replaced(content) if old else content.encode()
        return self._draft(file, old, data, content, ".")

    def _draft_edit(self, file: Path, old_string: str, new_string: str, replace_all: bool) -> _Draft:
        if not os.path.exists(file):
            raise self._paths.missing(file)
        with self._naming(file):
            old = TextFile(textfile.load(file), self._encodings)
            if self._guided and file not in self._seen:
                text = self._format(self._page(file, 1, 2000))
                raise ToolError(
                    f"Not changed yet, since you had not read it. It holds:\n{text}\n{EDIT_AGAIN}"
                )
            splices, remark = plan_edit(old.text, old_string, new_string, replace_all)
            data = old.spliced(splices)
        text = data.decode(old.encoding, "replace").removeprefix("\ufeff")
        places = f" in {len(splices)} places" if len(splices) > 1 else ""
        return self._draft(file, old, data, text, f"{places}.{remark}")

    def _draft(self, file: Path, old: TextFile | None, data: bytes, text: str, remarks: str) -> _Draft:
        error = new_syntax_error(file, old.text if old else None, text)
        if error and self._guided:
            raise ToolError(f"Not changed, since that would make a syntax error: {error}.\n{EDIT_AGAIN}")
        if error:
            remarks += f" Warning: it now has a syntax error: {error}."
        diff = unified_diff(self._paths.shown(file), old.text if old else "", text)
        if old and not old.encoding.startswith("utf") and not diff.isascii():
            remarks += (
                f" The file was taken to be {old.encoding}; if it looks garbled, the user can set --encoding."
            )
        return _Draft(old, data, diff, remarks)

    def _save(self, invocation: Invocation, draft: _Draft) -> None:
        file, old = invocation.path, draft.old
        with self._naming(file):
            now = textfile.load(file) if os.path.exists(file) else None
            is_as_approved = invocation.grant.approved_diff in ("", draft.diff)
            if now != (old and old.data) or os.path.realpath(file) != str(file) or not is_as_approved:
                raise ToolError("It changed in the meantime. Read it again.")
            if old and not os.access(file, os.W_OK):
                raise ToolError("It is marked read-only.")
            textfile.write_atomically(file, draft.data)

    def _page(self, file: Path, offset: int, limit: int) -> Page:
        if file.stat().st_size <= textfile.MAX_BYTES:
            self._seen[file] = _digest(file.read_bytes())
        return read_page(file, offset, limit, min(PAGE_BYTES, self._window() // 2), self._encodings)

    def _format(self, page: Page) -> str:
        numbered = (f"{number}\t{line}" for number, line in enumerate(page.lines, page.first))
        text = "\n".join(page.lines if self._guided else numbered) if page.lines else "(The file is empty.)"
        if not page.has_more:
            return text
        following = page.first + len(page.lines)
        of = f" of {page.total}" if page.total else ""
        return f"{text}\n[Lines {page.first} to {following - 1}{of}. For more, use offset={following}.]"

    @contextlib.contextmanager
    def _naming(self, file: Path) -> Iterator[None]:
        try:
            yield
        except (ToolError, OSError) as error:
            raise ToolError(
                f"{self._paths.shown(file)}: {getattr(error, 'strerror', None) or error}"
            ) from None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
