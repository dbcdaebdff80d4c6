"""Where lasting worktrees are kept. Opening one that exists needs no more than this."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.errors import HandrailError, NoSuchWorktree, SettingsError
from handrail.core.language import tr
from handrail.settings.copied import Copied, outside_copy
from handrail.settings.storage import private_dir, private_opener
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.text import worktrees as says
from handrail.workspace.checkpoints import records

FILE = "worktree.json"
NAME = re.compile(r"(?!.*(\.\.|\.lock(/|$)|\.(/|$)))\w[\w.-]*(/\w[\w.-]*)*")
"""What is also a valid name for a branch."""
MAX_NAME = 60
PROGRESS_SECONDS = 5
VERBS = ("list", "diff", "apply", "remove", "leave")


class Place(Struct):
    """What is stored of a lasting worktree. It is written last, so a folder without it is no worktree."""

    name: str
    path: str
    borrowed: list[str]
    """These paths are relative to its folder, unless they lie elsewhere."""
    branch: str
    created: float
    source: str
    """Where the project was."""

    @staticmethod
    def of(name: str, copy: Copied, branch: str) -> "Place":
        path, *borrowed = (str(each).removeprefix(f"{copy.folder}/") for each in (copy.path, *copy.borrowed))
        return Place(name, path, borrowed, branch, time.time(), str(copy.source.workdir))

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE).exists()

    @staticmethod
    def load(settings: Settings, name: str) -> "Place":
        if not Place.exists(folder := place_of(settings, name)):
            raise NoSuchWorktree(
                tr("There is no worktree named {name}. `handrail worktree list` shows them.", name=name)
            )
        return records.load(folder / FILE, Place)

    @staticmethod
    @contextlib.contextmanager
    def making(folder: Path) -> Iterator[None]:
        """Keep another handrail from making the same worktree at the same time."""
        with open(private_dir(folder.parent) / f".{folder.name}.lock", "ab", opener=private_opener) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @staticmethod
    def remove(settings: Settings, name: str) -> None:
        Place.load(settings, name)
        if (lock := hold(folder := place_of(settings, name), alone=True)) is None:
            raise HandrailError(tr("A conversation is still open in the worktree {name}.", name=name))
        try:
            grave = TemporaryFolder(private_dir(settings.home / "copies"))
            folder.rename(grave.path / "removed")
            grave.discard()
        finally:
            os.close(lock)

    def save(self, folder: Path) -> None:
        records.save(folder / FILE, self)

    def copy(self, settings: Settings) -> Copied:
        source, folder = outside_copy(settings), place_of(settings, self.name)
        borrowed = tuple(folder / path for path in self.borrowed)
        if self.source != str(source.workdir):  # the project was renamed
            for link in filter(Path.is_symlink, borrowed):
                if (goal := Path(os.readlink(link))).is_relative_to(self.source):
                    link.unlink()
                    link.symlink_to(source.workdir / goal.relative_to(self.source))
            self.source = str(source.workdir)
            self.save(folder)
        return Copied(replace(source, worktree=self.name), folder, folder / self.path, (), borrowed)


def place_of(settings: Settings, name: str) -> Path:
    if not NAME.fullmatch(name) or len(name) > MAX_NAME or name in VERBS:
        raise SettingsError(
            tr(
                "{name} cannot name a worktree. Use up to {most} letters, digits, - _ . and /, as for a branch, "
                "and none of these words: {verbs}.",
                name=repr(name),
                most=MAX_NAME,
                verbs=", ".join(VERBS),
            )
        )
    return _home(settings) / name.replace("/", "+")


def names(settings: Settings) -> list[str]:
    return sorted(file.parent.name.replace("+", "/") for file in _home(settings).glob(f"*/{FILE}"))


def hold(folder: Path, *, alone: bool = False) -> int | None:
    """Lock a worktree's folder until the descriptor is closed. Conversations share it. None if it is taken."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX | fcntl.LOCK_NB) if alone else fcntl.LOCK_SH)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_in_use(folder: Path) -> bool:
    if (lock := hold(folder, alone=True)) is None:
        return True
    os.close(lock)
    return False


def in_worktree(
    settings: Settings, name: str, may_make: bool, tell: Callable[[str], object] = lambda line: None
) -> Settings:
    """The same choices in the worktree of this name, which is made at first use. With no name, in the project.

    `tell` gets a line now and then while the making takes long.
    """
    if name == settings.worktree and (settings.copy or not name):
        return settings
    if not name:
        return outside_copy(settings)
    if may_make and not Place.exists(place_of(settings, name)):
        from handrail.workspace.worktrees.source import Source

        heartbeat = _progress(name, tell)
        return Source(outside_copy(settings), heartbeat).lasting(name, heartbeat).settings
    copy = Place.load(settings, name).copy(settings)
    if not copy.path.is_dir():
        raise HandrailError(says.folder_gone(name))
    return copy.settings()


def source_of(project_dir: Path) -> str:
    """Where the project was when a worktree of it was last opened. Empty if it has none."""
    with contextlib.suppress(HandrailError):
        for file in project_dir.glob(f"worktrees/*/{FILE}"):
            return records.load(file, Place).source
    return ""


def _progress(name: str, tell: Callable[[str], object]) -> Callable[[], None]:
    started, due = time.monotonic(), 1

    def heartbeat() -> None:
        nonlocal due
        if (seconds := int(time.monotonic() - started)) >= due:
            due = seconds + PROGRESS_SECONDS
            tell(says.copying(name, seconds))

    return heartbeat


def _home(settings: Settings) -> Path:
    return outside_copy(settings).workspace_dir / "worktrees"
