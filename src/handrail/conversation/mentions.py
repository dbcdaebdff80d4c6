"""The files, folders and lines that a message mentions as @path."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.events import Emit, Notice
from handrail.core.language import tr
from handrail.core.messages import Image, UserMessage
from handrail.core.text import encodable
from handrail.workspace.pages import read_page
from handrail.workspace.pictures import is_picture, load_picture
from handrail.workspace.workspace import Workspace

LINES = re.compile(r"(?::|：|#L)(\d{1,9})(?:[-~～–]L?(\d{1,9}))?")
MENTION = re.compile(r'(?<![A-Za-z0-9_])[@＠](?:["“]([^"”\n]{1,500})["”]|((?:\\ |[^\s"]){1,500}))')
NAME_GOES_ON = re.compile(r"[A-Za-z0-9_/]|[.\-+~]+[A-Za-z0-9_]")
CHINESE_FILE_NAME = re.compile(r"[^\x00-\x7f\W]+\d*(\.[A-Za-z]|/)")
CODE = re.compile(r"```.*?```", re.DOTALL)
MAX_MENTIONS = 100
LISTED_UNMATCHED = 5
MAX_BYTES = 40_000
MAX_LINES = 2000
MAX_ENTRIES = 200


class Mention(NamedTuple):
    name: str
    first: int | None = None
    last: int | None = None


def attach_mentions(
    message: UserMessage, workspace: Workspace, encodings: Sequence[str], emit: Emit
) -> UserMessage:
    """Attach what the message mentions, and say what was not attached.

    The text may have been pasted from anywhere, so a mention gets only what the model could read unasked.
    """
    notes, images = [], list(message.images)
    mentions, unmatched = _find(message.text, workspace)
    if len(mentions) > MAX_MENTIONS:
        emit(Notice(tr("Only the first {most} mentions were attached.", most=MAX_MENTIONS), "warning"))
    for mention in mentions[:MAX_MENTIONS]:
        try:
            attached = _load(mention, workspace, encodings)
        except (HandrailError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            text = tr("@{name} was not attached. {reason}", name=mention.name, reason=reason)
            emit(Notice(encodable(text), "warning"))
            continue
        if not isinstance(attached, Image):
            notes.append(encodable(attached))
        elif attached not in images:  # a message that came back to the box has it already
            images.append(attached)
    if unmatched:
        listed = ", ".join(f"@{name[:80]}" for name in unmatched[:LISTED_UNMATCHED])
        text = tr("No file matches {listed}, so nothing was attached for that.", listed=listed)
        emit(Notice(encodable(text), "warning"))
    return replace(message, images=tuple(images), notes=(*notes, *message.notes))


def _find(text: str, workspace: Workspace) -> tuple[list[Mention], list[str]]:
    """Return the mentions that name something, and the words that look like one and do not."""
    mentions: dict[Mention, Mention] = {}
    unmatched: dict[str, None] = {}
    code = [block.span() for block in CODE.finditer(text)]
    position = 0
    for _ in range(10 * MAX_MENTIONS):
        if not (found := MENTION.search(text, position)):
            break
        if named := _name_in(found, workspace):
            name, position = named
            mention = Mention(name)
            if lines := LINES.match(text, position):
                mention = Mention(name, int(lines[1]), int(lines[2] or lines[1]))
            mentions.setdefault(mention._replace(name=os.path.normpath(name)), mention)
            continue
        position = found.start() + 1
        word = found[1] or re.split("[，。；：！？、@]", found[2])[0].rstrip(".,;:!?)")
        if re.search(r"\w", word) and not any(start < position < end for start, end in code):
            unmatched[word] = None
    return list(mentions.values()), list(unmatched)


def _name_in(found: re.Match[str], workspace: Workspace) -> tuple[str, int] | None:
    """Return the longest existing name that a mention starts with, and where in the text it ends.

    Chinese puts no space after a name, so any character but those of `NAME_GOES_ON` may end it.
    """
    quoted, word = found.groups()
    if quoted:
        return (quoted, found.end()) if os.path.lexists(_path(quoted, workspace)) else None
    for end in range(len(word), 0, -1):
        name = word[:end].replace("\\ ", " ")
        if NAME_GOES_ON.match(word, end) or not (name.strip("./~") or name == "./" or word == "."):
            continue
        if os.path.lexists(path := _path(name, workspace)):
            is_missing_file = os.path.isdir(path) and CHINESE_FILE_NAME.match(word, end)
            return None if is_missing_file else (name, found.start(2) + end)
    return None


def _path(name: str, workspace: Workspace) -> Path:
    return workspace.paths.root / os.path.expanduser(name.replace("\0", ""))


def _load(mention: Mention, workspace: Workspace, encodings: Sequence[str]) -> str | Image:
    path, gate = Path(os.path.realpath(_path(mention.name, workspace))), workspace.gate
    if gate.hides_name(path):
        raise HandrailError(tr("A rule forbids reading it."))
    if not workspace.boundary.can_read(path):
        raise HandrailError(tr("It is outside the workspace."))
    if gate.hides_content(path):
        raise HandrailError(tr("It may hold secrets, so the model has to ask to read it."))
    if path.is_dir():
        entries = sorted(entry for entry in path.iterdir() if not gate.hides_name(entry))
        names = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries[:MAX_ENTRIES]]
        if len(entries) > MAX_ENTRIES:
            names.append(f"and {len(entries) - MAX_ENTRIES} more")
        return "\n".join([f"The folder {mention.name} holds:", *(names or ["nothing"])])
    if not path.is_file():
        raise HandrailError(tr("It is not a file."))
    if is_picture(path):
        return load_picture(path)
    if mention.first is None or mention.last is None:
        page = read_page(path, 1, MAX_LINES, MAX_BYTES, encodings)
        heading = f"The file {mention.name}{' starts' if page.has_more else ''}:"
    elif 0 < mention.first <= mention.last:
        page = read_page(path, mention.first, mention.last - mention.first + 1, MAX_BYTES, encodings)
        heading = f"Lines {page.first} to {page.first + len(page.lines) - 1} of the file {mention.name}:"
    else:
        raise HandrailError(
            tr("{first}-{last} is not a range of lines.", first=mention.first, last=mention.last)
        )
    return "\n".join([heading, *page.lines, page.remark]).rstrip("\n")
