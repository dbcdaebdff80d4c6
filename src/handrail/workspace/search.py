"""Searching names and contents with ripgrep."""

import asyncio
import contextlib
import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.safety.environment import own_program
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.workspace.extraction import is_document
from handrail.workspace.transcripts import NEEDS_TRANSCRIPT, transcribe

MAX_OUTPUT = 2_000_000
SECONDS = 60
ALWAYS = ("--no-config", "--hidden", "--no-require-git", "--no-messages", "--null")
IGNORED_TOO = ("--no-ignore", "--glob=!node_modules/", "--glob=!.venv/")
LINES = ("-nH", "--max-columns=500", "--max-columns-preview", "--search-zip", "--crlf")
CLIPPED = b"[... omitted end of long line]"
NEARBY = ".{0,60}"
WORD_END = r"""[^\s"'`]{0,200}"""
"""A URL is shown whole, since a password is known by what is around it."""
ELLIPSIS = "…".encode()
EXCERPT_BYTES = 2000
MAX_EXCERPTED_FILES = 100
LOOKALIKES = (" \u00a0\u202f\u3000", "'‘’", '"“”')
_LINE = re.compile(rb"^([^\0\n]+)\0(\d+)([:-]?)(.*)", re.MULTILINE)


class Query(NamedTuple):
    pattern: str
    glob: str = ""
    ignored_too: bool = False
    context: int = 0
    from_end: bool = False
    counts: bool = False
    """Give one `Line` a file, whose number is that of its matches."""
    ignore_case: bool = False
    multiline: bool = False
    literal: bool = False


class Line(NamedTuple):
    path: Path
    number: int
    is_match: bool
    data: bytes


class Found(NamedTuple):
    lines: list[Line]
    is_cut: bool
    unread: tuple[Path, ...] = ()
    """Files that had to be decoded to be searched, and could not be."""


class Ripgrep:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def files(self, folder: Path, pattern: str, ignored_too: bool) -> tuple[list[str], bool]:
        """Return the names, from `folder`, and whether there were more."""
        output, _, is_cut = await self._run(folder, ["--files", *_filters(pattern, ignored_too)])
        return sorted(os.fsdecode(output).split("\0")[:-1]), is_cut

    async def search(self, place: Path, query: Query, conceals: Callable[[Path], bool]) -> Found:
        """Search the files as they are, and then decoded copies of those that ripgrep would misread."""
        filters = _filters(query.glob, query.ignored_too)
        lines, is_cut = await self._lines(place, query, filters)
        # Words, boundaries and escaped signs match in any encoding.
        is_plain = query.pattern.isascii() and re.fullmatch(r"(?:[\w |=:,-]|\\[b\W])*", query.pattern)
        if lines and is_plain and not any(b"\r" in line.data[:-1] for line in lines):
            return Found(lines, is_cut)
        folder, name = _folder_and_name(place)
        options = ["-l", "--search-zip", f"--regexp={NEEDS_TRANSCRIPT}", *filters, "--", name]
        listed, _, _ = await self._run(folder, options)
        files = [folder / each for each in os.fsdecode(listed).split("\0")[:-1]]
        if place.is_file() and is_document(place):
            files = [place]
        if not (files := [file for file in files if not conceals(file)]):
            return Found(lines, is_cut)
        with TemporaryFolder() as scratch:
            sources, unread = await asyncio.to_thread(
                transcribe, files, scratch, self._settings.encodings, query.pattern
            )
            more, is_more_cut = await self._lines(scratch, query, ["--no-ignore"])
        decoded = set(sources.values())
        lines = [line for line in lines if line.path not in decoded]
        lines += [line._replace(path=sources[line.path]) for line in more if line.path in sources]
        return Found(lines, is_cut or is_more_cut, tuple(unread))

    async def left_out(self, folder: Path, glob: str, ignored_too: bool, contents: bool) -> dict[Path, str]:
        """Return what a search of the folder passes over, each with the kind of thing that it is."""
        what = ["--search-zip", "-l", r"--regexp=\x01\x02\x03\x04"] if contents else ["--files"]
        _, log, _ = await self._run(
            folder, ["--debug", "--messages", *what, *_filters(glob, ignored_too), "."]
        )
        text = os.fsdecode(log)
        kinds: dict[Path, str] = {}
        reasons = {
            "binary files and documents": r"ignoring \./(.+?): found binary data",
            "links": r"ignoring \./(.+?): failed to pass haystack filter: file type: [^}]*is_symlink: true",
            "ignored": r"ignoring \./(.+?): Ignore\(IgnoreMatch\(Gitignore",
            "dependencies": r"ignoring \./((?:.+/)?(?:node_modules|\.venv)): Ignore\(IgnoreMatch\(Override",
            "unreadable": r"rg: \./(.+?): .*\(os error \d+\)",
        }
        for kind, pattern in reasons.items():
            kinds |= {folder / name: kind for name in re.findall(pattern, text)}
        links = await asyncio.to_thread(lambda: list(_linked_folders(folder, set(kinds))))
        return kinds | dict.fromkeys(links, "links")

    async def ignored_in(self, folder: Path) -> set[str]:
        _, log, _ = await self._run(folder, ["--files", "--max-depth=1", "--debug"])
        return set(re.findall(r"ignoring (?:\./)?(.+?): Ignore", os.fsdecode(log)))

    async def _lines(self, place: Path, query: Query, filters: list[str]) -> tuple[list[Line], bool]:
        folder, name = _folder_and_name(place)
        options = [*LINES, *_options(query), *filters]
        if name != ".":
            options.append("--text")
        output, _, is_cut = await self._run(folder, [*options, "--", name], query.from_end)
        lines = _parsed(folder, output)
        if clipped := [line for line in lines if line.is_match and line.data.rstrip().endswith(CLIPPED)]:
            excerpts = await self._excerpts(folder, query, clipped)
            lines = [excerpts.get(line, line) for line in lines]
        return lines, is_cut

    async def _excerpts(self, folder: Path, query: Query, clipped: list[Line]) -> dict[Line, Line]:
        """For each long line, as of a minified file, what is around its first match in place of its start."""
        files = list(dict.fromkeys(str(line.path) for line in clipped))[:MAX_EXCERPTED_FILES]
        pattern = (
            re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", query.pattern) if query.literal else query.pattern
        )
        around = query._replace(
            pattern=f"{WORD_END}{NEARBY}(?:{pattern}){NEARBY}{WORD_END}", literal=False, context=0
        )
        try:
            options = [
                *LINES,
                f"--max-columns={EXCERPT_BYTES}",
                "--text",
                "--only-matching",
                *_options(around),
                "--",
                *files,
            ]
            output, _, _ = await self._run(folder, options)
        except ToolError:
            return {}
        whole = [line for line in _parsed(folder, output) if len(line.data) < EXCERPT_BYTES]
        first = {(line.path, line.number): line.data for line in reversed(whole)}
        return {
            line: line._replace(data=b"%s%s%s" % (ELLIPSIS, data.rstrip(), ELLIPSIS))
            for line in clipped
            if (data := first.get((line.path, line.number)))
        }

    @cached_property
    def _program(self) -> Path:
        if (program := own_program("rg", self._settings)) is None:
            raise ToolError(tr_both("ripgrep (rg) is not installed. Use grep or find through bash."))
        return program

    async def _run(
        self, folder: Path, options: list[str], keep_end: bool = False
    ) -> tuple[bytes, bytes, bool]:
        pipe = asyncio.subprocess.PIPE
        variables = {"HOME": str(self._settings.user_home), "PATH": os.defpath}  # PATH leads to gzip
        process = await asyncio.create_subprocess_exec(
            self._program,
            *ALWAYS,
            *options,
            cwd=folder,
            env=variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            limit=MAX_OUTPUT,
        )
        assert process.stdout and process.stderr
        complaints = asyncio.ensure_future(process.stderr.read())
        chunks: deque[bytes] = deque()
        size, is_cut = 0, False
        try:
            async with asyncio.timeout(SECONDS):
                while (keep_end or not is_cut) and (chunk := await process.stdout.read(1 << 18)):
                    chunks.append(chunk)
                    size += len(chunk)
                    is_cut |= size > MAX_OUTPUT
                    while keep_end and size > MAX_OUTPUT:
                        size -= len(chunks.popleft())
        except TimeoutError:
            raise ToolError(
                tr_both("The search took over {seconds} s. Name a smaller path.", seconds=SECONDS)
            ) from None
        finally:
            if not process.stdout.at_eof():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, 9)
                await process.stdout.read()
            await process.wait()
        errors, output = await complaints, b"".join(chunks)
        if process.returncode == 2 and errors and not output and "--debug" not in options:
            raise ToolError(errors.decode(errors="replace")[:1000])
        return (output.partition(b"\n")[2] if is_cut and keep_end else output), errors, is_cut


def loosely(glob: str) -> str:
    """Return the glob with brackets as themselves, and any spelling of spaces, quotes and accents."""
    parts = []
    for character in unicodedata.normalize("NFC", glob):
        forms = next((group for group in LOOKALIKES if character in group), None)
        spellings = dict.fromkeys(forms or (character, unicodedata.normalize("NFD", character)))
        if len(spellings) > 1:
            parts.append(f"{{{','.join(spellings)}}}")
        else:
            parts.append(f"\\{character}" if character in "[]" else character)
    return "".join(parts)


def _linked_folders(top: Path, skipped: set[Path]) -> Iterator[Path]:
    """The links to folders, which ripgrep passes over without a word."""
    for folder, names, _ in os.walk(top):
        names[:] = [name for name in names if name != ".git" and Path(folder, name) not in skipped]
        yield from (path for name in names if (path := Path(folder, name)).is_symlink())


def _parsed(folder: Path, output: bytes) -> list[Line]:
    matches = _LINE.findall(output)
    paths = {path: folder / os.fsdecode(path) for path in {match[0] for match in matches}}
    return [Line(paths[path], int(number), mark != b"-", data) for path, number, mark, data in matches]


def _folder_and_name(place: Path) -> tuple[Path, str]:
    return (place, ".") if place.is_dir() else (place.parent, f"./{place.name}")


def _options(query: Query) -> Iterator[str]:
    pattern = query.pattern
    spans_lines = "\n" in pattern or (not query.literal and re.search(r"(?<![\\^])\\n", pattern))
    if not query.literal and "[" not in pattern:
        pattern = re.sub(r"(?<!\\)\\n|\n", r"(?:\\r?\\n)", pattern)
    yield f"--regexp={pattern}"
    if "[" not in pattern and (decomposed := unicodedata.normalize("NFD", pattern)) != pattern:
        yield f"--regexp={decomposed}"
    yield "--count" if query.counts else f"--context={query.context}"
    flags = {
        "--sort=path": query.from_end,
        "--ignore-case": query.ignore_case,
        "--fixed-strings": query.literal,
        "--multiline": query.multiline or spans_lines,
        "--multiline-dotall": query.multiline,
    }
    yield from (flag for flag, is_set in flags.items() if is_set)


def _filters(glob: str, ignored_too: bool) -> list[str]:
    filters = [f"--glob={glob.removeprefix('./')}"] if glob else []
    filters.append("--glob=!.git")
    if ignored_too:
        filters += IGNORED_TOO
    return filters
