"""`read`, `write` and `edit`."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from handrail.core.errors import ToolError
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.safety.guard import Guard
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


class FileTools:
    def __init__(
        self,
        paths: Paths,
        guard: Guard,
        encodings: Sequence[str],
        window: Callable[[], int],
        guided: bool = False,
    ) -> None:
        """`guided` is for small models, which copy line numbers into edits, guess, and leave code broken."""
        self._paths = paths
        self._guard = guard
        self._encodings = encodings
        self._window = window
        self._guided = guided
        self._seen: dict[Path, bytes] = {}
        """A digest of each file as the model last knew it."""

    def tools(self) -> list[Tool]:
        effects = ((self.read, Effect.READ), (self.write, Effect.WRITE), (self.edit, Effect.WRITE))
        return [tool_from(function, effect, self_guarded=True) for function, effect in effects]

    async def read(self, invocation: Invocation, path: str, offset: int = 1, limit: int = 2000) -> Output:
        """Show a text file with line numbers, or a picture. offset is the first line; negative counts from the end."""
        file = self._paths.resolve(path)
        await self._guard.read(invocation, file)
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
        return Output(self._paths.remark(path, file) + self._spelled(page))

    async def write(self, invocation: Invocation, path: str, content: str) -> Output:
        """Create a file, or replace the whole of one that you have read."""
        file = self._paths.resolve(path)
        await self._guard.reach(invocation, file)
        with self._naming(file):
            old = TextFile(textfile.load(file), self._encodings) if os.path.exists(file) else None
            if old and old.data and self._seen.get(file) != _digest(old.data):
                since = (
                    "has changed since you read it"
                    if file in self._seen
                    else "exists, and you have not read it"
                )
                raise ToolError(f"It {since}. Read it first.")
            data = old.replaced(content) if old else content.encode()
        _, remarks, diff = await self._save(invocation, file, old, data, content)
        self._seen[file] = _digest(data)
        return Output(f"{'Replaced' if old else 'Created'} {self._paths.shown(file)}.{remarks}", diff=diff)

    async def edit(
        self, invocation: Invocation, path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> Output:
        """Replace old_string, which must match one place unless replace_all. Quote it exactly, without line numbers."""
        file = self._paths.resolve(path)
        await self._guard.reach(invocation, file)
        if not os.path.exists(file):
            raise await asyncio.to_thread(self._paths.missing, file)
        with self._naming(file):
            old = TextFile(textfile.load(file), self._encodings)
            if self._guided and file not in self._seen:
                text = self._spelled(self._page(file, 1, 2000))
                raise ToolError(
                    f"Not changed yet, since you had not read it. It holds:\n{text}\n{EDIT_AGAIN}"
                )
            splices, remark = await asyncio.to_thread(
                plan_edit, old.text, old_string, new_string, replace_all
            )
            data = old.spliced(splices)
        text = data.decode(old.encoding, "replace").removeprefix("\ufeff")
        short, remarks, diff = await self._save(invocation, file, old, data, text)
        if self._seen.get(file) == _digest(old.data):
            self._seen[file] = _digest(data)
        places = f" in {len(splices)} places" if len(splices) > 1 else ""
        return Output(f"Edited {self._paths.shown(file)}{places}.{remark}{remarks}\n{short}", diff=diff)

    async def _save(
        self, invocation: Invocation, file: Path, old: TextFile | None, data: bytes, text: str
    ) -> tuple[str, str, str]:
        """Returns the diff for the model, any warning, and the whole diff."""
        error = new_syntax_error(file, old.text if old else None, text)
        if error and self._guided:
            raise ToolError(f"Not changed, since that would make a syntax error: {error}.\n{EDIT_AGAIN}")
        diff = await asyncio.to_thread(unified_diff, self._paths.shown(file), old.text if old else "", text)
        await self._guard.write(invocation, file, diff)
        with self._naming(file):
            now = textfile.load(file) if os.path.exists(file) else None
            if now != (old and old.data) or os.path.realpath(file) != str(file):
                raise ToolError("It changed in the meantime. Read it again.")
            if old and not os.access(file, os.W_OK):
                raise ToolError("It is marked read-only.")
            textfile.write_atomically(file, data)
        lines = [line[:200] for line in diff.split("\n")[2:]]
        short = "\n".join(lines[:DIFF_LINES] + ["…"] * (len(lines) > DIFF_LINES))
        warnings = [f" Warning: it now has a syntax error: {error}."] * bool(error)
        if old and not old.encoding.startswith("utf") and not diff.isascii():
            warnings.append(
                f" The file was taken to be {old.encoding}; if it looks garbled, the user can set --encoding."
            )
        return short, "".join(warnings), diff

    def _page(self, file: Path, offset: int, limit: int) -> Page:
        if file.stat().st_size <= textfile.MAX_BYTES:
            self._seen[file] = _digest(file.read_bytes())
        return read_page(file, offset, limit, min(PAGE_BYTES, self._window() // 2), self._encodings)

    def _spelled(self, page: Page) -> str:
        numbered = (f"{number}\t{line}" for number, line in enumerate(page.lines, page.first))
        text = "\n".join(page.lines if self._guided else numbered) if page.lines else "(The file is empty.)"
        following = page.first + len(page.lines)
        of = f" of {page.total}" if page.total else ""
        return (
            text
            + f"\n[Lines {page.first} to {following - 1}{of}. For more, use offset={following}.]"
            * page.has_more
        )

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
