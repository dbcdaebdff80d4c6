"""`read`, `write`, `edit` and `apply_patch`."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from handrail.core.access import Access, Read, Write
from handrail.core.errors import ToolError
from handrail.core.language import tr_both, tr_later
from handrail.core.redaction import MASK, refuse_masks
from handrail.core.text import clip_middle
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.workspace import textfile
from handrail.workspace.drafts import Draft, Drafts, Replacement
from handrail.workspace.pages import Page, read_page
from handrail.workspace.patch import AddFile, DeleteFile, Section, UpdateFile, parse_patch
from handrail.workspace.paths import Paths
from handrail.workspace.pictures import is_picture, load_picture
from handrail.workspace.seen import Seen

PAGE_BYTES = 40_000
PAGE_LINES = 2000
DIFF_LINES = 40
STORED_DIFF_CHARACTERS = 200_000
EDIT_AGAIN = tr_later("Call the tool again now, with whole lines of the file in old_string and new_string.")


class _Change:
    """The change to one file, as the preview of its `Write`. It remembers the diff that the user was shown."""

    def __init__(self, draft: Callable[[], Draft]) -> None:
        self.draft = draft
        self.shown: str | None = None

    async def __call__(self) -> str:
        self.shown = (await asyncio.to_thread(self.draft)).diff
        return self.shown


def _without_masked_context(edit: Replacement) -> Replacement:
    """Leave out the unchanged lines from a mask outwards, since the file does not hold the mask."""
    if edit.replace_all or not MASK.search(edit.old_string):
        return edit
    old, new = edit.old_string.split("\n"), edit.new_string.split("\n")
    for _ in ("start", "end"):
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
        masked = [number for number, (line, _) in enumerate(alike, 1) if MASK.search(line)]
        cut = max(masked, default=0)
        old, new = old[cut:][::-1], new[cut:][::-1]
    if not (any(old) and new):
        return edit
    return Replacement("\n".join(old), "\n".join(new))


class FileTools:
    """A tool that writes turns its arguments into `_Change`s for the gate, and then saves just those."""

    def __init__(
        self, paths: Paths, encodings: Sequence[str], window: Callable[[], int], guided: bool = False
    ) -> None:
        """`guided` is for small models, which copy line numbers into edits, guess, and leave code broken."""
        self._paths = paths
        self._encodings = encodings
        self._window = window
        self._guided = guided
        self.seen = Seen()
        self._drafts = Drafts(paths, encodings, self.seen)

    def tools(self) -> list[Tool]:
        patch = tool_from(self.apply_patch, Effect.WRITE, self._patch_access).hiding("workdir", "encoding")
        edit = tool_from(self.edit, Effect.WRITE, self._edit_access).hiding("encoding", "insert_line")
        return [
            tool_from(self.read, Effect.READ, self._read_access).hiding("encoding"),
            tool_from(self.write, Effect.WRITE, self._write_access).hiding("encoding"),
            replace(edit, refuses_masks=True),
            replace(patch, is_advertised=False, stands_for=("edit", "write")),
        ]

    async def read(
        self, invocation: Invocation, path: str, offset: int = 1, limit: int = PAGE_LINES, encoding: str = ""
    ) -> Output:
        """Show a text file, document or picture. offset is the first line; negative counts from the end."""
        file = invocation.path
        if not os.path.exists(file):
            raise await asyncio.to_thread(self._paths.missing, file)
        with self._naming(file):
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
        return await self._apply(invocation)

    async def edit(
        self,
        invocation: Invocation,
        path: str,
        old_string: str | None = None,
        new_string: str | None = None,
        replace_all: bool = False,
        edits: tuple[Replacement, ...] = (),
        insert_line: int | None = None,
        encoding: str = "",
    ) -> Output:
        """Replace old_string, which must match one place unless replace_all. Quote it exactly, without line numbers.
        Or give several edits."""
        return await self._apply(invocation)

    async def apply_patch(
        self, invocation: Invocation, input: str, workdir: str = "", encoding: str = ""
    ) -> Output:
        """Change files, all or none. input is *** Begin Patch, sections, *** End Patch. A section is *** Add File:
        PATH and +lines, *** Delete File: PATH, or *** Update File: PATH and @@ hunks with 3 lines of context."""
        return await self._apply(invocation)

    def _read_access(self, path: str, **_: object) -> list[Access]:
        return [Read(self._paths.resolve(path, must_exist=True))]

    def _write_access(self, path: str, content: str, encoding: str) -> list[Access]:
        file = self._paths.resolve(path)
        return [self._write(file, partial(self._drafts.write, file, content, encoding))]

    def _edit_access(
        self,
        path: str,
        old_string: str | None,
        new_string: str | None,
        replace_all: bool,
        edits: tuple[Replacement, ...],
        insert_line: int | None,
        encoding: str,
    ) -> list[Access]:
        file = self._paths.resolve(path, must_exist=bool(old_string or edits))
        if insert_line is not None and new_string is not None:
            refuse_masks(new_string)
            return [self._write(file, partial(self._drafts.insert, file, insert_line, new_string, encoding))]
        if old_string or new_string or not edits:
            if old_string is None or new_string is None:
                raise ToolError(tr_both("Bad arguments: give both old_string and new_string, or edits."))
            edits = (Replacement(old_string, new_string, replace_all), *edits)
        edits = tuple(map(_without_masked_context, edits))
        refuse_masks((path, edits))
        return [self._write(file, partial(self._draft_edit, file, edits, encoding))]

    def _patch_access(self, input: str, workdir: str, encoding: str) -> list[Access]:
        by_file: dict[Path, list[Section]] = {}
        for section in parse_patch(input):
            name = os.path.join(workdir, section.path)
            goes = isinstance(section, DeleteFile) or (isinstance(section, UpdateFile) and section.move_to)
            file = self._paths.resolve(name)
            if goes and os.path.islink(self._paths.resolve(os.path.dirname(name)) / os.path.basename(name)):
                raise ToolError(
                    tr_both("{path} is a link. Move or delete it with a command.", path=section.path)
                )
            by_file.setdefault(file, []).append(section)
        writes = [
            write
            for file, sections in by_file.items()
            for write in self._patch_writes(file, sections, workdir, encoding)
        ]
        if len({write.path for write in writes}) < len(writes):
            raise ToolError(
                tr_both("The patch moves a file to a path that it also changes. Use two patches.")
            )
        return list(writes)

    def _patch_writes(self, file: Path, sections: list[Section], workdir: str, encoding: str) -> list[Write]:
        drafts = self._drafts
        match sections:
            case [AddFile(_, content)]:
                return [self._write(file, partial(drafts.write, file, content, encoding))]
            case [DeleteFile(), AddFile(_, content)]:
                return [self._write(file, partial(drafts.write, file, content, encoding, even_unseen=True))]
            case [DeleteFile()]:
                return [self._write(file, partial(drafts.delete, file))]
            case [UpdateFile(_, hunks, to)] if to:
                target = self._paths.resolve(os.path.join(workdir, to))
                if target == file:
                    return [self._write(file, partial(drafts.patch, file, [hunks], encoding))]
                return [  # the source is first, so that the gate has allowed it before the other preview reads it
                    self._write(file, partial(drafts.delete, file)),
                    self._write(target, partial(drafts.move, target, file, hunks, encoding)),
                ]
        updates = [each.hunks for each in sections if isinstance(each, UpdateFile) and not each.move_to]
        if len(updates) < len(sections):
            raise ToolError(
                tr_both(
                    "{path} has several sections in the patch. Give it one.", path=self._paths.shown(file)
                )
            )
        return [self._write(file, partial(drafts.patch, file, updates, encoding))]

    def _write(self, file: Path, make: Callable[[], Draft]) -> Write:
        def draft() -> Draft:
            with self._naming(file):
                made = make()
                if made.syntax_error and self._guided:
                    reason = tr_both(
                        "Not changed, since that would make a syntax error: {syntax_error}.",
                        syntax_error=made.syntax_error,
                    )
                    raise ToolError("\n".join([reason, tr_both(EDIT_AGAIN)]))
            return made

        return Write(file, _Change(draft))

    def _draft_edit(self, file: Path, edits: Sequence[Replacement], encoding: str) -> Draft:
        if self._guided and file not in self.seen and file.is_file():
            self.seen.add_page(file, page := self._page(file, 1, PAGE_LINES, encoding))
            reason = tr_both("Not changed yet, since you had not read it. It holds:")
            raise ToolError("\n".join([reason, self._format(page), tr_both(EDIT_AGAIN)]))
        return self._drafts.edit(file, edits, encoding)

    async def _apply(self, invocation: Invocation) -> Output:
        previews = (access.preview for access in invocation.access if isinstance(access, Write))
        changes = [preview for preview in previews if isinstance(preview, _Change)]
        drafts = [await asyncio.to_thread(change.draft) for change in changes]
        for change, draft in zip(changes, drafts, strict=True):
            with self._naming(draft.path):
                draft.require_savable(change.shown)
        self._save(drafts)
        diff = clip_middle("\n".join(draft.diff for draft in drafts), STORED_DIFF_CHARACTERS)
        return Output("\n".join(map(self._report, drafts)), diff=diff)

    def _save(self, drafts: Sequence[Draft]) -> None:
        """Save all or none. Deletions come last, since they are the least likely to fail."""
        with contextlib.ExitStack() as on_failure:
            for draft in sorted(drafts, key=lambda draft: draft.new is None):
                with self._naming(draft.path):
                    draft.save()
                on_failure.callback(draft.take_back)
            on_failure.pop_all()
        for draft in drafts:
            if draft.new and draft.is_rewrite:
                self.seen.add_written(draft.path, draft.new)
            elif draft.new and draft.old:
                self.seen.add_edited(draft.path, draft.old, draft.new)

    def _report(self, draft: Draft) -> str:
        name, remarks = self._paths.shown(draft.path), draft.remarks
        if draft.syntax_error:
            remarks += f" Warning: it now has a syntax error: {draft.syntax_error}."
        if draft.new is None:
            return f"Deleted {name}."
        if draft.old is None:
            return f"Created {name}.{remarks}"
        if draft.is_rewrite:
            return f"Replaced {name}.{remarks}"
        lines = [
            line if len(line) <= 200 else f"{line[:200]}…"
            for line in draft.diff.split("\n", DIFF_LINES + 2)[2:]
        ]
        if len(lines) > DIFF_LINES:
            lines[DIFF_LINES:] = ["…"]
        return "\n".join([f"Edited {name}.{remarks}", *lines])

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
    def _naming(self, file: Path) -> Iterator[None]:
        try:
            yield
        except (ToolError, OSError) as error:
            name, reason = self._paths.shown(file), str(getattr(error, "strerror", None) or error)
            raise ToolError(
                reason
                if reason.startswith(f"{name} ")
                else tr_both("{name}: {reason}", name=name, reason=reason)
            ) from None
