"""What the model has seen of each file, for as long as it can still see it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from handrail.core.events import Compacted, Event
from handrail.core.hooks import Hook
from handrail.core.messages import ToolResult
from handrail.core.shrink import CLEARED
from handrail.core.text import CLIP_MARK
from handrail.workspace.pages import Page
from handrail.workspace.textfile import TextFile


class Sight(NamedTuple):
    """Some of the `total` lines of one version of a file, and the result that shows them."""

    digest: bytes
    lines: frozenset[int]
    total: int
    encoding: str
    """Set when the lines show whether it is the right one."""
    call_id: str = ""
    output_length: int = 0

    def is_shown_by(self, result: ToolResult) -> bool:
        is_clipped = len(result.output) < self.output_length and CLIP_MARK.search(result.output)
        return result.id == self.call_id and result.output != CLEARED and not is_clipped


class Seen(Hook):
    def __init__(self) -> None:
        self._sights: dict[Path, list[Sight]] = {}

    def __contains__(self, path: Path) -> bool:
        return bool(self._sights.get(path))

    def add_page(self, path: Path, page: Page, call_id: str = "", output: str = "") -> None:
        if page.source is None:
            return
        lines = frozenset(range(page.first, page.first + len(page.lines))) - page.clipped
        encoding = "" if all(map(str.isascii, page.lines)) else page.source.encoding
        sight = Sight(_digest(page.source.data), lines, page.total or 0, encoding, call_id, len(output))
        self._sights[path] = [
            *(old for old in self._sights.get(path, ()) if old.digest == sight.digest),
            sight,
        ]

    def add_written(self, path: Path, file: TextFile) -> None:
        """The model gave all of the file's text itself."""
        self._sights[path] = [Sight(_digest(file.data), frozenset(), 0, _telling_encoding(file))]

    def add_edited(self, path: Path, old: bytes, new: TextFile) -> None:
        """The model changed a part. Lines may have moved, so only a file that was known whole stays known."""
        is_whole, digest = self.is_whole(path, old), _digest(new.data)
        if sights := self._of(path, old):
            self._sights[path] = [
                sight._replace(
                    digest=digest,
                    lines=sight.lines if is_whole else frozenset(),
                    encoding=_telling_encoding(new) if sight.encoding or old.isascii() else "",
                )
                for sight in sights
            ]

    def is_current(self, path: Path, data: bytes) -> bool:
        return bool(self._of(path, data))

    def is_whole(self, path: Path, data: bytes) -> bool:
        sights = self._of(path, data)
        lines = {line for sight in sights for line in sight.lines}
        return any(lines.issuperset(range(1, sight.total + 1)) for sight in sights)

    def encoding(self, path: Path, data: bytes) -> str:
        """The encoding in which the model last saw text other than ASCII in this version of the file."""
        return next((sight.encoding for sight in reversed(self._of(path, data)) if sight.encoding), "")

    def observe(self, event: Event) -> None:
        if isinstance(event, ToolResult) and CLIP_MARK.search(event.output):
            for sights in self._sights.values():
                sights[:] = [each for each in sights if each.call_id != event.id or each.is_shown_by(event)]
        elif isinstance(event, Compacted):
            results = [message for message in event.messages if isinstance(message, ToolResult)]
            for sights in self._sights.values():
                sights[:] = [each for each in sights if any(map(each.is_shown_by, results))]

    def restore(self, events: Sequence[Event]) -> None:
        self._sights = {}

    def _of(self, path: Path, data: bytes) -> list[Sight]:
        if path not in self:
            return []
        digest = _digest(data)
        return [sight for sight in self._sights[path] if sight.digest == digest]


def _telling_encoding(file: TextFile) -> str:
    return "" if file.data.isascii() else file.encoding


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
