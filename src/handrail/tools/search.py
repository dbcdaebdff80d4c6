"""`list_dir`, `glob` and `grep`."""

import asyncio
import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from handrail.core.access import Access, Read
from handrail.core.decoding import decode_lines
from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.core.tools import Effect, Invocation, Tool, tool_from
from handrail.safety.gate import Gate
from handrail.settings.table import Settings
from handrail.workspace.extraction import is_document
from handrail.workspace.paths import Paths, readable

if TYPE_CHECKING:
    from handrail.workspace.search import Found, Line, Query, Ripgrep

MAX_NAMES = 300
MAX_MATCHES = 100
MAX_LAST = 500
LISTED_UNSEARCHED = 5
ARCHIVES = {".zip", ".jar", ".7z", ".rar", ".whl", ".pptx", ".zst", ".lz4", ".br", ".xz", ".bz2"}
SKIPPED = "\nIgnored files, such as logs, are searched only when path or glob names them."
ONLY_IGNORED = "[Found only in ignored files.]\n"


class SearchTools:
    def __init__(self, settings: Settings, paths: Paths, gate: Gate) -> None:
        self._settings = settings
        self._paths = paths
        self._gate = gate

    @functools.cached_property
    def _ripgrep(self) -> "Ripgrep":
        from handrail.workspace.search import Ripgrep

        return Ripgrep(self._settings)

    def tools(self) -> list[Tool]:
        return [
            tool_from(self.list_dir, Effect.READ, lambda path: self._access(path, "")),
            tool_from(self.glob, Effect.READ, self._access),
            tool_from(self.grep, Effect.READ, lambda path, glob, **_: self._access(path, glob)).hiding(
                "ignore_case", "multiline", "literal", "offset", "limit"
            ),
        ]

    async def list_dir(self, invocation: Invocation, path: str = ".") -> str:
        """List a folder."""
        if not (folder := await self._place(invocation)).is_dir():
            raise ToolError(tr_both("{path} is a file; read it instead.", path=path))
        ignored = await self._ripgrep.ignored_in(folder)
        entries = sorted(os.scandir(folder), key=lambda entry: (not os.path.isdir(entry), entry.name.lower()))
        allowed = (entry for entry in entries if not self._gate.hides_name(folder / entry.name))
        lines = [
            f"{_described(entry)} (ignored)" if entry.name in ignored else _described(entry)
            for entry in itertools.islice(allowed, MAX_NAMES)
        ]
        text = "\n".join(map(readable, lines))
        if len(lines) == MAX_NAMES:
            return text + _cut(len(lines), len(entries), False, "entries")
        if len(lines) < len(entries):
            return f"{text}\n[Entries that a rule protects are not listed.]".lstrip()
        return text or "The folder is empty."

    async def glob(self, invocation: Invocation, pattern: str, path: str = ".") -> str:
        """Find files by name, such as src/**/*.py."""
        path, pattern = _split(path, pattern)
        if not (folder := await self._place(invocation)).is_dir():
            raise ToolError(tr_both("{path} is a file, not a folder.", path=path))
        for ignored_too in (False, True):
            glob = await self._working_glob(folder, pattern, ignored_too)
            names, is_cut = await self._ripgrep.files(folder, glob, ignored_too)
            files = (file for name in names if not self._gate.hides_name(file := folder / name))
            if shown := [self._paths.shown(file) for file in itertools.islice(files, MAX_NAMES)]:
                text = "\n".join(shown) + _cut(len(shown), len(names), is_cut, "files")
                return ONLY_IGNORED + text if ignored_too else text
        return "No files match." + self._not_searched(await self._ripgrep.left_out(folder, glob, True, False))

    async def grep(
        self,
        invocation: Invocation,
        pattern: str,
        path: str = ".",
        glob: str = "",
        context: int = 0,
        last: int = 0,
        output: Literal["lines", "files", "count"] = "lines",
        ignore_case: bool = False,
        multiline: bool = False,
        literal: bool = False,
        offset: int = 0,
        limit: int = 0,
    ) -> str:
        """Search file contents by regular expression; (?i) ignores case, \\n spans lines. last keeps the last N matches."""
        from handrail.workspace.search import Query

        path, glob = _split(path, glob)
        place = await self._place(invocation)
        if not (place.is_dir() or place.is_file()):
            raise ToolError(tr_both("{path} is a pipe, socket or device.", path=path))
        context, last = min(max(context, 0), 20), min(max(last, 0), MAX_LAST)
        query = Query(
            pattern, glob, False, context, bool(last), output != "lines", ignore_case, multiline, literal
        )
        conceals = functools.cache(lambda file: file != place and self._gate.hides_content(file))
        offset, limit = max(offset, 0), last or min(max(limit, 0), MAX_LAST) or MAX_MATCHES
        shown = slice(offset, offset + limit)
        is_named = bool(glob) or place != self._paths.root
        for ignored_too in (False, True) if is_named and place.is_dir() else (False,):
            working = await self._working_glob(place, glob, ignored_too)
            found = await self._ripgrep.search(
                place, query._replace(glob=working, ignored_too=ignored_too), conceals
            )
            unread = dict.fromkeys(found.unread, "not decoded")
            if found.lines:
                text = self._report(found, query, output, shown, conceals) + self._not_searched(unread)
                return ONLY_IGNORED + text if ignored_too else text
        if place.is_dir():
            unread |= await self._ripgrep.left_out(place, working, ignored_too, True)
            if glob and not (await self._ripgrep.files(place, working, ignored_too))[0]:
                return f"No file's name matches {glob}, so nothing was searched." + self._not_searched(unread)
        elif place.suffix.lower() in ARCHIVES:
            unread[place] = "compressed, perhaps in a way that only a command can unpack"
        return "No matches." + self._not_searched(unread) + ("" if is_named else SKIPPED)

    def _report(
        self, found: "Found", query: "Query", output: str, shown: slice, conceals: Callable[[Path], bool]
    ) -> str:
        lines = sorted(found.lines, key=lambda line: str(line.path))
        matches = [index for index, line in enumerate(lines) if line.is_match]
        ordered = reversed(matches) if query.from_end else matches
        allowed = (index for index in ordered if not conceals(lines[index].path))
        if not (kept := sorted(itertools.islice(allowed, shown.start, shown.stop))):
            if shown.start:
                return "There are no more matches."
            return "The only matches are in files of secrets or files that a rule protects."
        if output == "lines":
            near = lines[max(kept[0] - query.context, 0) : kept[-1] + query.context + 1]
            text = self._format([line for line in near if not conceals(line.path)])
        elif output == "files":
            text = "\n".join(self._paths.shown(lines[index].path) for index in kept)
        else:
            text = "\n".join(
                f"{self._paths.shown(lines[index].path)}:{lines[index].number}" for index in kept
            )
        return text + _cut(len(kept), len(matches), found.is_cut, "files" if query.counts else "matches")

    def _not_searched(self, left_out: dict[Path, str]) -> str:
        kinds: dict[str, list[str]] = {}
        for path in sorted(left_out, key=lambda path: (not is_document(path), len(path.parts), path)):
            names = kinds.setdefault(left_out[path], [])
            if len(names) == LISTED_UNSEARCHED:
                names.append("and more")
            elif len(names) < LISTED_UNSEARCHED and not self._gate.hides_name(path):
                names.append(self._paths.shown(path))
        parts = [f"{', '.join(names)} ({kind})" for kind, names in kinds.items() if names]
        return f"\n[Not searched: {'; '.join(parts)}. Give one as path to search it.]" if parts else ""

    async def _working_glob(self, place: Path, glob: str, ignored_too: bool) -> str:
        """Return the glob as given or, if that finds no file, with its brackets and spaces read as a name's."""
        from handrail.workspace.search import loosely

        if (loose := loosely(glob)) == glob or not place.is_dir():
            return glob
        with contextlib.suppress(ToolError):
            if (await self._ripgrep.files(place, glob, ignored_too))[0]:
                return glob
        return loose

    def _access(self, path: str, pattern: str) -> list[Access]:
        return [Read(self._paths.resolve(_split(path, pattern)[0], must_exist=True))]

    async def _place(self, invocation: Invocation) -> Path:
        place = invocation.path
        if not os.path.exists(place):
            raise await asyncio.to_thread(self._paths.missing, place)
        return place

    def _format(self, lines: list["Line"]) -> str:
        formatted = []
        for path, same in itertools.groupby(lines, lambda line: line.path):
            group, name = list(same), self._paths.shown(path)
            texts = decode_lines(
                b"\n".join(line.data for line in group), self._settings.encodings
            ).text.split("\n")
            for line, text in zip(group, texts, strict=False):
                mark = ":" if line.is_match else "-"
                formatted.append(f"{name}{mark}{line.number}{mark}{text.rstrip()}")
        return "\n".join(formatted)


def _split(path: str, pattern: str) -> tuple[str, str]:
    """Move the plain folders at the start of a pattern to the path, which makes them count as named."""
    if found := re.fullmatch(r"([^*?[{!]*/)(.+)", pattern):
        return os.path.join(path, found[1]), f"/{found[2]}"
    return path, pattern


def _cut(shown: int, found: int, is_cut: bool, what: str) -> str:
    if shown >= found:
        return ""
    more = "over " if is_cut else ""
    return f"\n[Showing {shown} of {more}{found:,} {what}. Narrow the search for the rest.]"


def _described(entry: os.DirEntry[str]) -> str:
    with contextlib.suppress(OSError):
        if entry.is_symlink():
            return f"{entry.name} -> {os.readlink(entry)}"
        if entry.is_dir():
            return f"{entry.name}/"
        if (size := entry.stat().st_size) > 100_000:
            return f"{entry.name} ({size / 1e6:,.1f} MB)"
    return entry.name
