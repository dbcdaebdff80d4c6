"""Finding git folders, and the files in them that make git run a program."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from handrail.safety.finder import Finder
from handrail.safety.places import real

MAX_FOLDERS = 20_000
WATCHED_FOLDERS = 300
CONFIGS = ("config", "config.worktree")
HOOKS_PATH = re.compile(r'^\s*hookspath\s*=\s*"?([^"\n#;]+)', re.IGNORECASE | re.MULTILINE)
INCLUDE_SECTION = re.compile(
    r"^[ \t]*\[include(?:if .*)?\]((?s:.*?))(?=^[ \t]*\[|\Z)", re.IGNORECASE | re.MULTILINE
)
INCLUDED_PATH = re.compile(r'^\s*path\s*=\s*"?([^"\n#;]+)', re.IGNORECASE | re.MULTILINE)
DISABLED = ".disabled"
INERT = (".sample", DISABLED)
CONTROL_PATH = re.compile(
    r"/\.git(/((modules|worktrees)/.+/)?(hooks(/.*)?|config|config\.worktree|commondir|gitdir))?$",
    re.IGNORECASE,
)


def enclosing_repository(folder: Path) -> Path | None:
    """The `.git` folder or file that git would use in `folder`."""
    entries = (parent / ".git" for parent in (folder, *folder.parents))
    return next((entry for entry in entries if os.path.isfile(entry) or _has_head(entry)), None)


def git_folders(entry: Path) -> tuple[Path, ...]:
    """Where the `.git` at `entry` keeps its data: one folder, or a worktree's own and the shared one."""
    if os.path.isdir(entry):
        return (real(entry),) if _has_head(entry) else ()
    # A `.git` file can name any folder, so the folder must name this work tree in return.
    own = named_folder(entry)
    if back := _text(own / "gitdir"):
        is_ours = real(own / back) == real(entry) and own.parent.name == "worktrees"
        return (own, own.parent.parent) if is_ours and _has_head(own.parent.parent) else ()
    named = re.search(r"^\s*worktree\s*=\s*(.+)", _text(own / "config"), re.MULTILINE)
    return (own,) if named and real(own / named[1]) == entry.parent else ()


def named_folder(entry: Path) -> Path:
    """The folder that a `.git` file names."""
    return real(entry.parent / _text(entry).removeprefix("gitdir:").strip())


def control_files(entry: Path, home: Path, users_hooks: Sequence[str] = ()) -> Iterator[Path]:
    """The hooks and config of the repository at `entry`. A file or link comes before whatever it leads git to.

    `users_hooks` are the hook folders that the user's own config names for every repository.
    """
    if os.path.isfile(entry):
        yield entry
    for folder in git_folders(entry):
        is_shared = not os.path.exists(folder / "commondir")
        configs = [folder / "config"] if is_shared else []
        configs += filter(os.path.exists, [folder / "config.worktree"])
        if not is_shared:
            yield folder / "commondir"
        yield from (configs := with_includes(configs, home))
        places = [_located(name, entry.parent, home) for name in (*hooks_paths(configs), *users_hooks)]
        if is_shared:
            places.append(folder / "hooks")
        for place in places:
            if real(place) != entry.parent:
                yield from _with_targets(place)


def with_includes(configs: Iterable[Path], home: Path) -> list[Path]:
    """These config files and all that they include, under any condition."""
    found = list(configs)
    for config in found:  # grows as it is read
        sections = "\n".join(INCLUDE_SECTION.findall(_text(config)))
        named = [_located(name, config.parent, home) for name in INCLUDED_PATH.findall(sections)]
        if os.path.islink(config):
            named.append(real(config))
        found += [path for path in dict.fromkeys(named) if path not in found]
    return found


def hooks_paths(configs: Iterable[Path]) -> list[str]:
    return [name for config in configs for name in HOOKS_PATH.findall(_text(config))]


def _located(name: str, folder: Path, home: Path) -> Path:
    """A path in a config, with links followed but for its last part."""
    name = name.strip()
    path = home / name.removeprefix("~/") if name.startswith("~/") else folder / name
    return real(path) if path.name == ".." else real(path.parent) / path.name


def _with_targets(hooks: Path) -> Iterator[Path]:
    """A folder of hooks, and where it and its hooks lead if they are links."""
    yield from dict.fromkeys([hooks, real(hooks)])
    with suppress(OSError), os.scandir(hooks) as entries:
        links = [each.path for each in entries if each.is_symlink() and not each.name.endswith(INERT)]
        yield from (real(Path(link)) for link in links if not os.path.isdir(link))


def config_entries(fields: Iterable[bytes]) -> list[tuple[str, str]]:
    """The keys and values that `git config --list -z` printed, split at its NULs."""
    split = (os.fsdecode(field).partition("\n") for field in fields if field)
    return [(key, value if has_value else "true") for key, has_value, value in split]


class NestedRepositories:
    """Finds the repositories under some folders. It searches once; after that only the shallowest folders are watched for change."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._finder = Finder(lambda entry: entry.name == ".git", MAX_FOLDERS)

    def entries(self) -> list[Path]:
        """Every `.git` folder or file under the roots."""
        return sorted(self._finder.find(self._roots, WATCHED_FOLDERS))


def _has_head(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD")


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return os.fsdecode(path.read_bytes()).replace("\0", "").strip()
    return ""
