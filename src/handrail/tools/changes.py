"""The work of `write`, `edit` and `apply_patch`. It is imported at the first of them."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from handrail.core.access import Access, Write
from handrail.core.errors import ToolError
from handrail.core.language import tr_both, tr_later
from handrail.core.redaction import MASK, refuse_masks
from handrail.core.text import clip_middle, shared_start
from handrail.core.tools import Invocation, Output
from handrail.tools.files import Edit, naming
from handrail.workspace.drafts import Draft, Drafts, Replacement
from handrail.workspace.patch import AddFile, DeleteFile, Section, UpdateFile, parse_patch
from handrail.workspace.paths import Paths
from handrail.workspace.seen import Seen

DIFF_LINES = 40
DIFF_COLUMNS = 200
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


def _without_masked_context(edit: Edit) -> Replacement:
    """Leave out the unchanged lines from a mask outwards, since the file does not hold the mask."""
    whole = Replacement(edit.old_string, edit.new_string, edit.replace_all)
    if edit.replace_all or not MASK.search(edit.old_string):
        return whole
    old, new = edit.old_string.split("\n"), edit.new_string.split("\n")
    for _ in ("start", "end"):
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
        masked = [number for number, (line, _) in enumerate(alike, 1) if MASK.search(line)]
        cut = max(masked, default=0)
        old, new = old[cut:][::-1], new[cut:][::-1]
    if not (any(old) and new):
        return whole
    return Replacement("\n".join(old), "\n".join(new))


class Changes:
    """Turns a call's arguments into `Write`s for the gate, and then saves just those."""

    def __init__(
        self, paths: Paths, encodings: Sequence[str], seen: Seen, show: Callable[[Path, str], str] | None
    ) -> None:
        """With `show`, a small model is guided: it is shown a file before it edits it, and may not break its syntax."""
        self._paths = paths
        self._seen = seen
        self._show = show
        self._drafts = Drafts(paths, encodings, seen)

    def for_write(self, path: str, content: str, encoding: str) -> list[Access]:
        file = self._paths.resolve(path)
        return [self._write(file, partial(self._drafts.write, file, content, encoding))]

    def for_edit(
        self,
        path: str,
        old_string: str | None,
        new_string: str | None,
        replace_all: bool,
        edits: tuple[Edit, ...],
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
            edits = (Edit(old_string, new_string, replace_all), *edits)
        replacements = tuple(map(_without_masked_context, edits))
        refuse_masks((path, replacements))
        return [self._write(file, partial(self._draft_edit, file, replacements, encoding))]

    def for_patch(self, input: str, workdir: str, encoding: str) -> list[Access]:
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
            with naming(self._paths.shown(file)):
                made = make()
                if made.syntax_error and self._show:
                    reason = tr_both(
                        "Not changed, since that would make a syntax error: {syntax_error}.",
                        syntax_error=made.syntax_error,
                    )
                    raise ToolError("\n".join([reason, tr_both(EDIT_AGAIN)]))
            return made

        return Write(file, _Change(draft))

    def _draft_edit(self, file: Path, edits: Sequence[Replacement], encoding: str) -> Draft:
        if self._show and file not in self._seen and file.is_file():
            reason = tr_both("Not changed yet, since you had not read it. It holds:")
            raise ToolError("\n".join([reason, self._show(file, encoding), tr_both(EDIT_AGAIN)]))
        return self._drafts.edit(file, edits, encoding)

    async def apply(self, invocation: Invocation) -> Output:
        previews = (access.preview for access in invocation.access if isinstance(access, Write))
        changes = [preview for preview in previews if isinstance(preview, _Change)]
        drafts = [await asyncio.to_thread(change.draft) for change in changes]
        for change, draft in zip(changes, drafts, strict=True):
            with naming(self._paths.shown(draft.path)):
                draft.require_savable(change.shown)
        self._save(drafts)
        diff = clip_middle("\n".join(draft.diff for draft in drafts), STORED_DIFF_CHARACTERS)
        return Output("\n".join(map(self._report, drafts)), diff=diff)

    def _save(self, drafts: Sequence[Draft]) -> None:
        """Save all or none. Deletions come last, since they are the least likely to fail."""
        with contextlib.ExitStack() as on_failure:
            for draft in sorted(drafts, key=lambda draft: draft.new is None):
                with naming(self._paths.shown(draft.path)):
                    draft.save()
                on_failure.callback(draft.take_back)
            on_failure.pop_all()
        for draft in drafts:
            if draft.new and draft.is_rewrite:
                self._seen.add_written(draft.path, draft.new)
            elif draft.new and draft.old:
                self._seen.add_edited(draft.path, draft.old, draft.new)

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
        lines = draft.diff.split("\n", DIFF_LINES + 2)[2:]
        if len(lines) > DIFF_LINES:
            lines[DIFF_LINES:] = ["…"]
        return "\n".join([f"Edited {name}.{remarks}", *(_excerpt(line, lines) for line in lines)])


def _excerpt(line: str, diff: Sequence[str]) -> str:
    """Cut a long line of the diff down to where it first differs from its other version."""
    if len(line) <= DIFF_COLUMNS:
        return line
    sign, text = line[0], line[1:]
    versions = (other[1:] for other in diff if {sign, other[:1]} == {"-", "+"})
    same = max((shared_start(text, other) for other in versions), default=0)
    if same > DIFF_COLUMNS // 2:
        text = "…" + text[same - DIFF_COLUMNS // 4 :]
    return sign + (text if len(text) <= DIFF_COLUMNS else f"{text[:DIFF_COLUMNS]}…")
