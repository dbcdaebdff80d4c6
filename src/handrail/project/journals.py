"""Finding, listing and forking a project's journals."""

import functools
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from handrail.core.errors import SettingsError
from handrail.core.events import OwnCommand, Queued, Started
from handrail.core.language import tr
from handrail.core.messages import UserMessage
from handrail.project.journal import encode, read_entries

ITSELF = "~"


class Listing(NamedTuple):
    id: str
    title: str
    time: float
    """When it was last written to."""


class Journals:
    """One project's conversations."""

    def __init__(self, project_dir: Path) -> None:
        self._folder = project_dir / "conversations"

    def new(self) -> Path:
        return self.path(f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")

    def path(self, id: str) -> Path:
        return self._folder / f"{id}.jsonl"

    def latest(self, root: str) -> Path:
        """Return the last conversation of the workspace `root`, passing over those of other worktrees."""
        for path in self._paths():
            started = _last_start(path)
            if started is None or started.root in ("", root):
                return path
        raise SettingsError(tr("There is no earlier conversation in this folder."))

    def find(self, id: str) -> Path:
        """Return the conversation whose id starts or ends with `id`."""
        found = _matching(self._paths(), id) or self._adopt(id)
        if not found:
            raise SettingsError(
                tr("No conversation in this folder matches {id}. `handrail log` lists them.", id=id)
            )
        if len(found) > 1:
            raise SettingsError(tr("Several conversations match {id}. `handrail log` lists them.", id=id))
        return found[0]

    def fork(self, origin: Path) -> Path:
        """Copy a conversation, but not its queue, to a new id. The origin may be open elsewhere."""
        entries = (entry for entry in read_entries(origin) if not isinstance(entry.event, Queued))
        data = b"".join(encode(entry.event, entry.time, entry.changed) for entry in entries)
        path = self.new()
        path.touch(0o600)
        path.write_bytes(data)
        return path

    def set_alias(self, alias: str, id: str) -> None:
        """Have `resolve` give `id` for `alias`, as when an editor's thread goes on in another conversation."""
        self._alias_path(alias).write_text(id, "utf-8")

    def resolve(self, alias: str) -> str:
        """Return the id that `alias` stands for, which is itself unless another was set."""
        try:
            return self._alias_path(alias).read_text("utf-8") or alias
        except OSError:
            return alias.removesuffix(ITSELF)

    def unaliased(self, id: str) -> str:
        """A name that resolves to this very conversation, even if its id now stands for another."""
        return id if self.resolve(id) == id else id + ITSELF

    def last_start(self, id: str) -> Started | None:
        """How the conversation last ran, if that is known."""
        try:
            return _last_start(self.path(id))
        except SettingsError:
            return None

    def _alias_path(self, alias: str) -> Path:
        return self._folder / f"{quote(alias, safe='')}.alias"

    def _adopt(self, id: str) -> list[Path]:
        """Copy in a conversation whose folder is gone, as after a move to another disk.

        The original stays, since its folder may only have been renamed.
        """
        elsewhere = _matching(self._folder.parent.parent.glob("*/conversations/*.jsonl"), id)
        if len({path.name for path in elsewhere}) != 1:
            return []
        latest = max(elsewhere, key=os.path.getmtime)
        started = _last_start(latest)
        if started is None or os.path.exists(started.workspace):
            return []
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(0o700, exist_ok=True)
        return [Path(shutil.copy2(latest, self._folder))]

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob("*.jsonl"), key=lambda path: -path.stat().st_mtime_ns)

    def list(self) -> list[Listing]:
        """List the conversations, the latest first."""
        times = {path: path.stat().st_mtime for path in self._paths()}
        return [Listing(path.stem, _title(path, when), when) for path, when in times.items()]


def _matching(paths: Iterable[Path], id: str) -> list[Path]:
    return [path for path in paths if path.stem.startswith(id) or path.stem.endswith(id)]


def _last_start(path: Path) -> Started | None:
    starts = [entry.event for entry in read_entries(path, "start") if isinstance(entry.event, Started)]
    return starts[-1] if starts else None


@functools.lru_cache(4096)
def _title(path: Path, _modified: float) -> str:
    """Remembered until the file changes, since the web page lists conversations every second."""
    words = ""
    try:
        for entry in read_entries(path):
            if isinstance(entry.event, UserMessage):
                words = entry.event.text
                break
            if isinstance(entry.event, OwnCommand) and not words:
                words = f"!{entry.event.command}"
    except SettingsError:
        return tr("(from a newer handrail)")
    return " ".join(words[:400].split())[:100]
