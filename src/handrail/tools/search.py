"""`list_dir`, `glob` and `grep`."""

import asyncio
import contextlib
import functools
import itertools
import os
import re
from pathlib import Path

from handrail.core.access import Access, Read
from handrail.core.decoding import decode
from handrail.core.errors import ToolError
from handrail.core.tools import Effect, Invocation, Tool, tool_from
from handrail.safety.gate import Gate
from handrail.settings.table import Settings
from handrail.workspace.paths import Paths
from handrail.workspace.search import Line, Ripgrep

MAX_NAMES = 300
MAX_MATCHES = 100
MAX_LAST = 500
SKIPPED = " Ignored files, such as logs, are searched only when path or glob names them."
ONLY_IGNORED = "[Found only in ignored files.]\n"


class SearchTools:
    def __init__(self, settings: Settings, paths: Paths, gate: Gate) -> None:
        self._encodings = settings.encodings
        self._ripgrep = Ripgrep(settings)
        self._paths = paths
        self._gate = gate

    def tools(self) -> list[Tool]:
        return [
            tool_from(self.list_dir, Effect.READ, lambda path: self._access(path, "")),
            tool_from(self.glob, Effect.READ, lambda path, pattern: self._access(path, pattern)),
            tool_from(self.grep, Effect.READ, lambda path, glob, **_: self._access(path, glob)),
        ]

    async def list_dir(self, invocation: Invocation, path: str = ".") -> str:
        """List a folder."""
        if not (folder := await self._place(invocation)).is_dir():
            raise ToolError(f"{path} is a file; read it instead.")
        ignored = await self._ripgrep.ignored_in(folder)
        entries = sorted(os.scandir(folder), key=lambda entry: (not entry.is_dir(), entry.name.lower()))
        lines = [
            f"{_described(entry)} (ignored)" if entry.name in ignored else _described(entry)
            for entry in entries[:MAX_NAMES]
        ]
        return (
            "\n".join(lines) + _cut(len(lines), len(entries), False, "entries")
            if lines
            else "The folder is empty."
        )

    async def glob(self, invocation: Invocation, pattern: str, path: str = ".") -> str:
        """Find files by name, such as src/**/*.py."""
        path, pattern = _split(path, pattern)
        if not (folder := await self._place(invocation)).is_dir():
            raise ToolError(f"{path} is a file, not a folder.")
        for ignored_too in (False, True):
            names, is_cut = await self._ripgrep.files(folder, pattern, ignored_too)
            files = (file for name in names if not self._gate.hides_name(file := folder / name))
            if shown := [self._paths.shown(file) for file in itertools.islice(files, MAX_NAMES)]:
                text = "\n".join(shown) + _cut(len(shown), len(names), is_cut, "files")
                return ONLY_IGNORED + text if ignored_too else text
        return "No files match."

    async def grep(
        self,
        invocation: Invocation,
        pattern: str,
        path: str = ".",
        glob: str = "",
        context: int = 0,
        last: int = 0,
    ) -> str:
        """Search file contents by regular expression; (?i) ignores case. glob filters file names, context adds
        lines around, last keeps only the last N matches."""
        path, glob = _split(path, glob)
        place = await self._place(invocation)
        if not (place.is_dir() or place.is_file()):
            raise ToolError(f"{path} is a pipe, socket or device.")
        context, last = min(max(context, 0), 20), min(max(last, 0), MAX_LAST)
        conceals = functools.cache(lambda file: file != place and self._gate.hides_content(file))
        is_named = bool(glob) or place != self._paths.root
        for ignored_too in (False, True) if is_named and place.is_dir() else (False,):
            lines, is_cut = await self._ripgrep.lines(place, pattern, glob, context, bool(last), ignored_too)
            if lines:
                lines.sort(key=lambda line: str(line.path))
                matches = [index for index, line in enumerate(lines) if line.is_match]
                allowed = (
                    index for index in (matches[::-1] if last else matches) if not conceals(lines[index].path)
                )
                if kept := sorted(itertools.islice(allowed, last or MAX_MATCHES)):
                    near = lines[max(kept[0] - context, 0) : kept[-1] + context + 1]
                    text = self._format([line for line in near if not conceals(line.path)])
                    text += _cut(len(kept), len(matches), is_cut, "matches")
                    return ONLY_IGNORED + text if ignored_too else text
                return "The only matches are in files of secrets or files that a rule protects."
        return "No matches." if is_named else "No matches." + SKIPPED

    def _access(self, path: str, pattern: str) -> list[Access]:
        return [Read(self._paths.resolve(_split(path, pattern)[0]))]

    async def _place(self, invocation: Invocation) -> Path:
        place = invocation.path
        if not os.path.exists(place):
            raise await asyncio.to_thread(self._paths.missing, place)
        return place

    def _format(self, lines: list[Line]) -> str:
        formatted = []
        for path, same in itertools.groupby(lines, lambda line: line.path):
            group, name = list(same), self._paths.shown(path)
            texts = decode(b"\n".join(line.data for line in group) + b"\n", self._encodings).text.split("\n")
            for line, text in zip(group, texts, strict=False):
                mark = ":" if line.is_match else "-"
                formatted.append(f"{name}{mark}{line.number}{mark}{text.rstrip()}")
        return "\n".join(formatted)


def _split(path: str, pattern: str) -> tuple[str, str]:
    """The plain folders at the start of a pattern belong to the path, which makes them count as named."""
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
