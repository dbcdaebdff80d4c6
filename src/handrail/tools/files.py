"""`read`, `write`, `edit` and `apply_patch`."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.access import Access, Read
from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.workspace import textfile
from handrail.workspace.pages import Page, read_page
from handrail.workspace.paths import Paths
from handrail.workspace.pictures import is_picture, load_picture
from handrail.workspace.seen import Seen

if TYPE_CHECKING:
    from handrail.tools.changes import Changes

PAGE_BYTES = 40_000
PAGE_LINES = 2000


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class FileTools:
    """The tools' signatures, and reading. `Changes` does the writing."""

    def __init__(
        self, paths: Paths, encodings: Sequence[str], window: Callable[[], int], guided: bool = False
    ) -> None:
        """`guided` is for small models, which copy line numbers into edits, guess, and leave code broken."""
        self._paths = paths
        self._encodings = encodings
        self._window = window
        self._guided = guided
        self.seen = Seen()

    @cached_property
    def _changes(self) -> "Changes":
        from handrail.tools.changes import Changes

        return Changes(self._paths, self._encodings, self.seen, self._show if self._guided else None)

    def tools(self) -> list[Tool]:
        read = tool_from(self.read, Effect.READ, self._read_access)
        write = tool_from(self.write, Effect.WRITE, lambda **given: self._changes.for_write(**given))
        edit = tool_from(self.edit, Effect.WRITE, lambda **given: self._changes.for_edit(**given))
        patch = tool_from(self.apply_patch, Effect.WRITE, lambda **given: self._changes.for_patch(**given))
        return [
            read.hiding("encoding"),
            write.hiding("encoding"),
            replace(edit.hiding("encoding", "insert_line"), refuses_masks=True),
            replace(patch.hiding("workdir", "encoding"), is_advertised=False, stands_for=("edit", "write")),
        ]

    async def read(
        self, invocation: Invocation, path: str, offset: int = 1, limit: int = PAGE_LINES, encoding: str = ""
    ) -> Output:
        """Show a text file, document or picture. offset is the first line; negative counts from the end."""
        file = invocation.path
        if not os.path.exists(file):
            raise await asyncio.to_thread(self._paths.missing, file)
        with naming(self._paths.shown(file)):
            if file.is_dir():
                raise ToolError(tr_both("It is a folder; list it instead."))
            if not file.is_file():
                raise ToolError(tr_both("It is a pipe, socket or device."))
            if is_picture(file):
                return Output(f"The picture {self._paths.shown(file)}.", images=(load_picture(file),))
            page = await asyncio.to_thread(
                self._page, file, offset, limit if limit > 0 else PAGE_LINES, encoding
            )
        text = self._paths.remark(path, file) + self._format(page)
        self.seen.add_page(file, page, invocation.call.id, text)
        return Output(text)

    async def write(self, invocation: Invocation, path: str, content: str, encoding: str = "") -> Output:
        """Create a file, or replace one that you have read whole."""
        return await self._changes.apply(invocation)

    async def edit(
        self,
        invocation: Invocation,
        path: str,
        old_string: str | None = None,
        new_string: str | None = None,
        replace_all: bool = False,
        edits: tuple[Edit, ...] = (),
        insert_line: int | None = None,
        encoding: str = "",
    ) -> Output:
        """Replace old_string, which must match one place unless replace_all. Quote it exactly, without line numbers.
        Or give several edits."""
        return await self._changes.apply(invocation)

    async def apply_patch(
        self, invocation: Invocation, input: str, workdir: str = "", encoding: str = ""
    ) -> Output:
        """Change files, all or none. input is *** Begin Patch, sections, *** End Patch. A section is *** Add File:
        PATH and +lines, *** Delete File: PATH, or *** Update File: PATH and @@ hunks with 3 lines of context."""
        return await self._changes.apply(invocation)

    def _read_access(self, path: str, **_: object) -> list[Access]:
        return [Read(self._paths.resolve(path, must_exist=True))]

    def _show(self, file: Path, encoding: str) -> str:
        """The file's first page, which then counts as seen."""
        self.seen.add_page(file, page := self._page(file, 1, PAGE_LINES, encoding))
        return self._format(page)

    def _page(self, file: Path, offset: int, limit: int, encoding: str) -> Page:
        if encoding:
            encoding = textfile.known_encoding(encoding)
        elif file in self.seen and file.stat().st_size <= textfile.MAX_BYTES:
            encoding = self.seen.encoding(file, file.read_bytes())
        return read_page(file, offset, limit, min(PAGE_BYTES, self._window() // 2), self._encodings, encoding)

    def _format(self, page: Page) -> str:
        numbered = [f"{number}\t{line}" for number, line in enumerate(page.lines, page.first)]
        lines = list(page.lines if self._guided else numbered) or ["(The file is empty.)"]
        if page.remark:
            lines.append(page.remark)
        if page.has_more:
            following = page.first + len(page.lines)
            of = f" of {page.total}" if page.total else ""
            lines.append(f"[Lines {page.first} to {following - 1}{of}. For more, use offset={following}.]")
        return "\n".join(lines)


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn a failure into a `ToolError` that starts with the file's name."""
    try:
        yield
    except (ToolError, OSError) as error:
        reason = str(getattr(error, "strerror", None) or error)
        if not reason.startswith(f"{name} "):
            reason = tr_both("{name}: {reason}", name=name, reason=reason)
        raise ToolError(reason) from None
