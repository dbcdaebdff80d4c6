"""The patch format that OpenAI's models are trained to write."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from handrail.core.errors import ToolError
from handrail.core.language import join_both, tr_both, tr_later

FORMAT = tr_later(
    "A patch is *** Begin Patch, then sections that start with *** Add File: PATH, *** Delete File: PATH or "
    "*** Update File: PATH, then *** End Patch."
)
_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:(.*)")
_LINE_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)?( @@.*)?")


class Hunk(NamedTuple):
    """Whole lines, before and after. `anchors` are lines above them, such as that of a class."""

    old: str
    new: str
    anchors: tuple[str, ...] = ()
    at_end: bool = False


class AddFile(NamedTuple):
    path: str
    content: str


class DeleteFile(NamedTuple):
    path: str


class UpdateFile(NamedTuple):
    path: str
    hunks: tuple[Hunk, ...]
    move_to: str = ""


Section = AddFile | DeleteFile | UpdateFile


def parse_patch(text: str) -> list[Section]:
    lines = re.split(r"\r?\n", text)
    bare = [line.rstrip() for line in lines]
    start = next((at for at, line in enumerate(bare) if line.lstrip() == "*** Begin Patch"), None)
    ends = [at for at, line in enumerate(bare) if line.lstrip() == "*** End Patch"]
    if start is None or not ends:
        raise _malformed(tr_both("The patch lacks its first or last line, so nothing was changed."))
    sections: list[tuple[str, str, list[str]]] = []
    for line in lines[start + 1 : ends[-1]]:
        if header := _HEADER.fullmatch(line):
            sections.append((header[1], header[2].strip(), []))
        elif line.rstrip() in ("*** Begin Patch", "*** End Patch"):
            continue
        elif sections:
            sections[-1][2].append(line)
        elif line.strip():
            raise _malformed(tr_both("{line!r} is in no file's section.", line=line[:100]))
    if not sections:
        raise _malformed(tr_both("The patch is empty."))
    return [_section(*section) for section in sections]


def _malformed(reason: str) -> ToolError:
    return ToolError(join_both(" ", [reason, tr_both(FORMAT)]))


def _section(kind: str, path: str, lines: list[str]) -> Section:
    if not path:
        raise ToolError(tr_both("*** {kind} File: needs a path.", kind=kind))
    while lines and not lines[-1]:
        lines.pop()
    if kind == "Delete":
        return DeleteFile(path)
    if kind == "Add":
        if wrong := next((line for line in lines if line and line[0] != "+"), None):
            raise ToolError(
                tr_both(
                    "{path}: each line of a new file starts with +, and {line!r} does not.",
                    path=path,
                    line=wrong[:100],
                )
            )
        return AddFile(path, "".join(f"{line[1:]}\n" for line in lines))
    move_to = ""
    if lines and lines[0].startswith("*** Move to:"):
        move_to = lines.pop(0).partition(":")[2].strip()
    hunks = tuple(_hunks(path, lines))
    if not move_to and all(hunk.old == hunk.new for hunk in hunks):
        raise ToolError(
            tr_both(
                "{path}: its section has no line that starts with + or -, so nothing would change.", path=path
            )
        )
    return UpdateFile(path, hunks, move_to)


def _hunks(path: str, lines: list[str]) -> Iterator[Hunk]:
    anchors: list[str] = []
    body: list[str] = []
    for line in [*lines, "@@"]:
        if line.startswith("\\ No newline"):
            continue
        at_end = line.rstrip() == "*** End of File"
        if not (at_end or line.startswith("@@")):
            if line[:1] not in ("", " ", "+", "-"):
                raise ToolError(
                    tr_both(
                        "{path}: a hunk's lines start with a space, + or -, and {line!r} does not.",
                        path=path,
                        line=line[:100],
                    )
                )
            if line or body:
                body.append(line)
            continue
        while body and not body[-1]:  # it only parts two hunks
            body.pop()
        if body:
            old, new = ("".join(f"{each[1:]}\n" for each in body if each[:1] != other) for other in "+-")
            yield Hunk(old, new, tuple(anchors), at_end)
            anchors, body = [], []
        anchor = "" if at_end else line[2:].strip()
        if anchor.strip("@ ") and not _LINE_NUMBERS.fullmatch(anchor):
            anchors.append(anchor.removesuffix(" @@"))
