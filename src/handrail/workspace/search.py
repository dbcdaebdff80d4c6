"""Searching names and contents with ripgrep."""

import asyncio
import contextlib
import os
import re
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from handrail.core.errors import ToolError
from handrail.safety.environment import own_program
from handrail.settings.table import Settings

MAX_OUTPUT = 2_000_000
SECONDS = 60
ALWAYS = ("--no-config", "--hidden", "--no-require-git", "--no-messages", "--null")
IGNORED_TOO = ("--no-ignore", "--glob=!node_modules/", "--glob=!.venv/")
_LINE = re.compile(rb"^([^\0\n]+)\0(\d+)([:-])(.*)", re.MULTILINE)


class Line(NamedTuple):
    path: Path
    number: int
    is_match: bool
    data: bytes


class Ripgrep:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def files(self, folder: Path, pattern: str, ignored_too: bool) -> tuple[list[str], bool]:
        """The names, from `folder`, and whether there were more."""
        output, _, is_cut = await self._run(folder, ["--files", *_filters(pattern, ignored_too)])
        return sorted(os.fsdecode(output).split("\0")[:-1]), is_cut

    async def lines(
        self, place: Path, pattern: str, glob: str, context: int, from_end: bool, ignored_too: bool
    ) -> tuple[list[Line], bool]:
        folder, name = (place, ".") if place.is_dir() else (place.parent, place.name)
        options = ["-nH", "--max-columns=500", "--max-columns-preview", f"--context={context}"]
        options += [
            f"--regexp={each}" for each in (pattern, *_in_other_encodings(pattern, self._settings.encodings))
        ]
        options += _filters(glob, ignored_too)
        if from_end:
            options.append("--sort=path")
        if name != ".":
            options.append("--text")
        output, _, is_cut = await self._run(folder, [*options, "--", name], from_end)
        paths: dict[bytes, Path] = {}
        found = [
            Line(
                paths.get(path) or paths.setdefault(path, folder / os.fsdecode(path)),
                int(number),
                mark == b":",
                data,
            )
            for path, number, mark, data in _LINE.findall(output)
        ]
        return found, is_cut

    async def ignored_in(self, folder: Path) -> set[str]:
        _, log, _ = await self._run(folder, ["--files", "--max-depth=1", "--debug"])
        return set(re.findall(r"ignoring (?:\./)?(.+?): Ignore", os.fsdecode(log)))

    @cached_property
    def _program(self) -> Path:
        if (program := own_program("rg", self._settings)) is None:
            raise ToolError("ripgrep (rg) is not installed. Use grep or find through bash.")
        return program

    async def _run(
        self, folder: Path, options: list[str], keep_end: bool = False
    ) -> tuple[bytes, bytes, bool]:
        pipe, home = asyncio.subprocess.PIPE, {"HOME": str(self._settings.user_home)}
        process = await asyncio.create_subprocess_exec(
            self._program,
            *ALWAYS,
            *options,
            cwd=folder,
            env=home,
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
            raise ToolError(f"The search took over {SECONDS} s. Name a smaller path.") from None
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


def _filters(glob: str, ignored_too: bool) -> list[str]:
    return [
        *([f"--glob={glob.removeprefix('./')}"] if glob else []),
        "--glob=!.git",
        *(IGNORED_TOO * ignored_too),
    ]


def _in_other_encodings(pattern: str, encodings: Sequence[str]) -> list[str]:
    """The pattern as bytes of each legacy encoding, so that one pass finds all."""
    if pattern.isascii() or re.search(r"\[[^\]]*[^\0-\x7f]|\\[pPu]", pattern):
        return []
    spelled = []
    for encoding in (name for name in encodings if not name.startswith("utf")):
        with contextlib.suppress(UnicodeEncodeError):
            pieces = (
                character
                if character.isascii()
                else "(?:" + "".join(f"\\x{byte:02x}" for byte in character.encode(encoding)) + ")"
                for character in pattern
            )
            spelled.append(f"(?-u:{''.join(pieces)})")
    return spelled
