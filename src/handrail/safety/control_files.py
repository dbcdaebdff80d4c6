"""Finding the files that make git run a program: its hooks and config, wherever links and settings put them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handrail.safety.places import real
from handrail.safety.repositories import CONFIGS, INERT, git_folders
from handrail.safety.user_repo import git_output
from handrail.settings.table import Settings

MAX_LINKS = 10


class _Named(NamedTuple):
    """What a repository's config names. It holds while the configs have these `contents`."""

    configs: list[Path]
    hooks: Path | None
    contents: list[bytes]


class ControlFiles:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._named: dict[Path, _Named] = {}

    def of(self, entry: Path) -> Iterator[Path]:
        """Those of the repository at `entry`. A file or link comes before whatever it leads git to."""
        if os.path.isfile(entry):
            yield entry
        if not (folders := git_folders(entry)):
            return
        for folder in folders:
            if not os.path.exists(folder / "commondir"):
                yield from (folder / "config", folder / "hooks")
            yield from filter(os.path.exists, (folder / "config.worktree", folder / "commondir"))
        named = self._named.get(entry)
        if named is None or named.contents != _contents(folders, named.configs):
            named = self._named[entry] = self._ask_git(entry, folders)
        for config in named.configs:
            yield from _hops(config)
        for hooks in filter(None, (folders[-1] / "hooks", named.hooks)):
            if real(hooks) != entry.parent:
                yield from _with_targets(hooks)

    def _ask_git(self, entry: Path, folders: tuple[Path, ...]) -> _Named:
        listing = ("--git-dir", str(folders[0]), "config", "--list", "--show-origin", "-z")
        output = git_output(self._settings, *listing, variables=self._settings.environ, cwd=entry.parent)
        fields, configs, hooks = os.fsdecode(output).split("\0"), [], None
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = setting.partition("\n")
            config = self._located(origin.removeprefix("file:"), entry.parent)
            if origin.startswith("file:"):
                configs.append(config)
            if key == "core.hookspath":
                hooks = self._located(value, entry.parent)
            elif re.fullmatch(r"include(if\..+)?\.path", key):  # it may be missing, or count only later
                configs.append(self._located(value, config.parent))
        configs = [path for path in dict.fromkeys(configs) if not os.path.isdir(path)]
        return _Named(configs, hooks, _contents(folders, configs))

    def _located(self, name: str, folder: Path) -> Path:
        if name.startswith("~/"):
            return _unfollowed(self._settings.user_home / name.removeprefix("~/"))
        return _unfollowed(folder / name)


def _contents(folders: Iterable[Path], configs: Iterable[Path]) -> list[bytes]:
    own = (folder / name for folder in folders for name in CONFIGS)
    return [_content(path) for path in dict.fromkeys([*own, *configs])]


def _content(path: Path) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path):
            return path.read_bytes()
    return b""


def _unfollowed(path: Path) -> Path:
    """The path with links followed, but for its last part."""
    return real(path) if path.name == ".." else real(path.parent) / path.name


def _hops(path: Path) -> Iterator[Path]:
    """The path and, if it is a link, each one that it leads through."""
    for _ in range(MAX_LINKS):
        yield path
        if not os.path.islink(path):
            return
        path = _unfollowed(path.parent / os.readlink(path))


def _with_targets(hooks: Path) -> Iterator[Path]:
    """A folder of hooks, and where it and its hooks lead if they are links."""
    yield from _hops(hooks)
    with suppress(OSError), os.scandir(hooks) as entries:
        links = [each.path for each in entries if each.is_symlink() and not each.name.endswith(INERT)]
        for link in links:
            if not os.path.isdir(link):
                yield from _hops(_unfollowed(Path(link)))
