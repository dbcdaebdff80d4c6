"""Putting back the git hooks and config that a command changed where the sandbox could not stop it.

Git would run them later, outside the sandbox. No sandbox can protect a repository that a command makes,
Landlock protects none, and git itself must be free to replace its config and what it tracks,
which may be hooks and the project's own settings.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from handrail.safety.boundary import Boundary
from handrail.safety.finder import CLOCK_TICK_NS
from handrail.safety.places import real, within
from handrail.safety.repositories import CONFIGS, INERT, config_entries, named_folder
from handrail.safety.saved_files import Reverted, Saved, put_back, restore, saved
from handrail.safety.user_repo import git_output, user_repo
from handrail.settings.table import Settings

HARMLESS = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    r"|autocrlf|eol|safecrlf|quotepath|worktree|sparsecheckout\w*)|(user|author|committer)\.(name|email)|init\.defaultbranch"
    r"|extensions\.\w+|index\.sparse|lfs\.repositoryformatversion|(commit|tag)\.gpgsign|gc\.auto"
    r"|pull\.(rebase|ff)|push\.(default|autosetupremote)|submodule\.(.+\.)?(url|active|branch)"
    r"|remote\..+\.(url|pushurl|fetch|push|tagopt|mirror|promisor|partialclonefilter|gh-resolved)"
    r"|branch\..+\.(remote|pushremote|merge|rebase|description|(vscode|gh)-merge-base)"
    r"|remote\.pushdefault|branch\.autosetup\w+|fetch\.prune|merge\.(ff|conflictstyle)|(advice|color|rerere)\..+"
    r"|(rebase|merge|pull)\.(autostash|autosquash|updaterefs)|push\.followtags|diff\.(algorithm|renames)|core\.longpaths"
)
"""The settings that cannot make git run a program."""
MOST_TIPS = 10_000


class Controls:
    """Watches those files across commands. `can_guard` says that the sandbox protects the repositories that a command finds."""

    def __init__(self, settings: Settings, boundary: Boundary, can_guard: bool) -> None:
        self._settings = settings
        self._boundary = boundary
        self._can_guard = can_guard
        self._known: set[Path] = set()
        self._before: dict[Path, Saved] | None = None
        self._began = 0
        self._footings: dict[Path, int | None] = {}
        self._is_open = False
        self._accepted: set[tuple[Path, bytes]] = set()
        """What the files held whenever a watch began. A stash may bring it back."""
        self._tips: list[str] | None = None
        """The user's commits: those of the branches and tags before a command could first change a hook."""

    def watch(self, opens_git: bool = False) -> None:
        """Note how things stand, unless they are being watched already."""
        if self._tips is None and (opens_git or not self._can_guard):
            self._tips = user_repo(self._settings, "rev-parse", "--all").decode().split()[:MOST_TIPS]
        self._is_open |= opens_git
        if self._before is None:
            self._began = time.time_ns() - CLOCK_TICK_NS
            self._known = set(self._boundary.repositories())
            self._before = self._state(self._known)
            places = (place for entry in self._known for place in self._boundary.control_files.of(entry))
            self._footings = {place: _footing(place) for place in places if ".git" not in place.parts}
            self._accepted |= {(path, file.content) for path, file in self._before.items()}

    def release(self) -> None:
        """From now on, changes are the user's."""
        self._before, self._is_open = None, False

    def revert(self) -> list[Reverted]:
        """Undo what changed since `watch`. A hook that a command wrote is kept, under a name that git ignores."""
        if (before := self._before) is None:
            return []
        reverted: list[Reverted] = []
        entries = self._boundary.repositories()
        if set(entries) == self._known and self._state(entries) == before:
            return []
        for entry in dict.fromkeys([*self._known, *entries]):
            seen: set[Path] = set()
            # One at a time, since a config or a link that is put back no longer makes other files hooks.
            while changed := self._next_changed(entry, before, seen):
                with suppress(OSError):
                    reverted += self._revert(*changed, before.get(changed[0]))
        standing = [entry.parent for entry in self._known if os.path.exists(entry / "HEAD")]
        for path, file in before.items():
            is_gone = not os.path.lexists(path) and within(path, standing)
            may_be_stashed = (
                self._is_open and ".git" not in path.parts and path not in self._boundary.project_files
            )
            if (
                is_gone
                and not may_be_stashed
                and self._is_exposed(path)
                and not self._is_committed(path, file)
            ):
                with suppress(OSError):
                    restore(path, file)
                    reverted.append(Reverted(path))
        self._before = None
        self.watch()
        return reverted

    def _next_changed(
        self, entry: Path, before: dict[Path, Saved], seen: set[Path]
    ) -> tuple[Path, Saved] | None:
        for path, file in self._files(entry):
            if path not in seen:
                seen.add(path)
                if self._is_changed(entry, path, file, before):
                    return path, file
        return None

    def _is_changed(self, entry: Path, path: Path, file: Saved, before: dict[Path, Saved]) -> bool:
        if file == before.get(path):
            return False
        if path.name == "commondir":  # it sends git to other hooks, unless it is a worktree's own
            return file.content.strip() != b"../.." or path.parents[1].name != "worktrees"
        if path in self._boundary.project_files and path not in before:
            return False  # it counts only once it is trusted
        if entry in self._known:
            may_be_tracked = path.name not in CONFIGS and ".git" not in path.parts
            if may_be_tracked and (path, file.content) in self._accepted:
                return False
            is_new_config = path not in before and path.name in CONFIGS
            return is_new_config or (self._is_exposed(path) and not self._is_committed(path, file))
        if self._is_bystander(entry, path):
            return False
        # A repository that was moved or copied brings along what the user had.
        return not any(file == each and path.name == known.name for known, each in before.items())

    def _is_bystander(self, entry: Path, path: Path) -> bool:
        """Whether a file in a new repository's working tree is not named as a hook, or was there before it."""
        folder = named_folder(entry) if os.path.isfile(entry) else real(entry)
        if ".git" in path.parts or within(path, [folder]):
            return False
        with suppress(OSError):
            return bool(path.suffix) or path.lstat().st_ctime_ns < self._began
        return False

    def _is_exposed(self, path: Path) -> bool:
        if path in self._boundary.project_files:
            return self._is_open or not self._can_guard
        if not self._can_guard or (self._is_open and self._boundary.is_replaced_by_git(path)):
            return True
        # No mount covers what was missing, and one moves away with the folder above it.
        footings = (item for item in self._footings.items() if within(path, [item[0]]))
        return any(old is None or _footing(place) != old for place, old in footings)

    def _is_committed(self, path: Path, file: Saved) -> bool:
        """Whether a commit of the user's has this file here. Any commit will do for settings, which need trust."""
        if ".git" in path.parts or not self._tips:
            return False
        blob = hashlib.sha1(b"blob %d\0%b" % (len(file.content), file.content)).hexdigest()
        search = ("log", "-1", "--format=%H", "--full-history", f"--find-object={blob}")
        commits = ["--all"] if path in self._boundary.project_files else self._tips
        return bool(user_repo(self._settings, *search, *commits, "--", str(path)))

    def _revert(self, path: Path, file: Saved, old: Saved | None) -> list[Reverted]:
        if path.name not in CONFIGS or path.is_symlink():
            return [put_back(path, old)]
        now, earlier = self._entries(file), self._entries(old) if old else []
        changed = set(now) ^ set(earlier)
        if not (keys := tuple(sorted({key for key, value in changed if not _is_harmless(path, key, value)}))):
            return []
        if old:
            restore(path, old)
        for key in {key for key, _ in changed}.difference(keys) if old else keys:
            self._git("--file", str(path), "--unset-all", key)
            for value in (value for name, value in now if name == key and key not in keys):
                self._git("--file", str(path), "--add", "--", key, value)
        return [Reverted(path, keys)]

    def _state(self, entries: Iterable[Path]) -> dict[Path, Saved]:
        return {path: file for entry in entries for path, file in self._files(entry)}

    def _files(self, entry: Path) -> Iterator[tuple[Path, Saved]]:
        """The hooks and config of one repository, where a command could write them."""
        places = [
            path for path in self._boundary.control_files.of(entry) if path != entry or entry in self._known
        ]
        # Git follows a `.git` file even where the folder does not name it in return.
        folder = named_folder(entry) if os.path.isfile(entry) else entry
        places += [folder / "config", folder / "hooks"]
        if entry.parent == self._boundary.checkout:
            places += self._boundary.project_files
        reach = [*self._boundary.writable, self._boundary.checkout]
        for place in dict.fromkeys(places):
            paths = [place]
            if os.path.isdir(place) and not os.path.islink(place):
                paths = [place / name for name in os.listdir(place) if not name.endswith(INERT)]
            for path in paths:
                if within(path, reach) and (file := saved(path)):
                    yield path, file

    def _entries(self, config: Saved) -> list[tuple[str, str]]:
        return config_entries(self._git("--file", "-", "--list", "-z", given=config.content).split(b"\0"))

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        return git_output(self._settings, "config", "--no-includes", *arguments, cwd=Path("/"), given=given)


def _footing(place: Path) -> int | None:
    """The inode of the folder that holds it, if it exists."""
    with suppress(OSError):
        place.lstat()
        return place.parent.stat().st_ino
    return None


def _is_harmless(config: Path, key: str, value: str) -> bool:
    moves_work_tree = key == "core.worktree" and config.parent.name == ".git"
    names_helper = key.endswith("url") and re.match(r"\w+::", value)
    return bool(re.fullmatch(HARMLESS, key)) and not (moves_work_tree or names_helper)
