"""What may be read and written. The sandbox and the file tools obey the same boundary."""

import os
import re
import threading
from functools import cached_property
from pathlib import Path

from handrail.safety import places
from handrail.safety.control_files import ControlFiles
from handrail.safety.places import real, resolved, within
from handrail.safety.repositories import (
    CONFIGS,
    CONTROL_PATH,
    NestedRepositories,
    enclosing_repository,
    git_folders,
)
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.settings.trust import CLAUDE_FILES, MCP_JSON, TOML

PROJECT_SETTINGS = (TOML, MCP_JSON, *CLAUDE_FILES)
PROCESS_ENVIRONMENT = re.compile(r"/proc/.+/environ")


class Boundary:
    """Tells what is open, protected or hidden. All paths, given and returned, are absolute and resolved."""

    def __init__(self, settings: Settings) -> None:
        self.root = settings.workdir
        self._settings = settings
        self._repository = enclosing_repository(self.root)
        top = self._repository.parent if self._repository else self.root
        if top != self.root and within(settings.user_home, [top]):  # it keeps the user's dotfiles
            self._repository, top = None, self.root
        self.checkout = top
        """The top of the workspace's repository, which commands may read."""
        self.git_dirs = git_folders(self._repository) if self._repository else ()
        self.writable = resolved([self.root, *self.git_dirs, *settings.add_dirs])
        self._copy = settings.copy
        borrowed = self._copy.readable if self._copy else ()
        self.readable = resolved([*self.writable, *settings.read_dirs, *borrowed])
        self.project_files = [self.root / name for name in PROJECT_SETTINGS]
        named = resolved([*settings.add_dirs, *settings.read_dirs])
        self.holds_home = within(settings.user_home, [self.root]) and not within(settings.user_home, named)
        """Whether the home folder is open only because handrail was started there."""
        self.control_files = ControlFiles(settings)
        self._nested = NestedRepositories([self.root, *settings.add_dirs])
        self._scratch: TemporaryFolder | None = None
        self._lock = threading.Lock()

    @property
    def scratch_folder(self) -> TemporaryFolder:
        """The conversation's temporary folder, made at first use."""
        with self._lock:
            if self._scratch is None:
                self._scratch = TemporaryFolder()
            return self._scratch

    @property
    def scratch(self) -> Path:
        return self.scratch_folder.path

    @property
    def temporary(self) -> Path:
        """The part of `scratch` that commands get as TMPDIR."""
        (folder := self.scratch / "tmp").mkdir(exist_ok=True)
        return folder

    @property
    def hidden(self) -> tuple[Path, ...]:
        """The credentials and handrail config that exist now. Nothing may read them."""
        return tuple(filter(os.path.exists, self._hidden))

    def repositories(self) -> list[Path]:
        """The `.git` of the workspace's repository and of those nested in it."""
        with self._lock:
            nested = self._nested.entries()
        if self._repository is None:
            return list(nested)
        return list(dict.fromkeys([self._repository, *nested]))

    def protected(self) -> list[Path]:
        """What lies in a writable folder and yet may not be written. It may not exist."""
        git = [path for entry in self.repositories() for path in self.control_files.of(entry)]
        paths = dict.fromkeys([*resolved(git), *self._own_files])
        return [path for path in paths if within(path, [*self.writable, self.checkout])]

    def is_replaced_by_git(self, path: Path) -> bool:
        """Whether this protected path is a repository's config, or something that a branch may track."""
        if path in self.project_files:
            return bool(self.git_dirs)
        if path.name in CONFIGS:
            return any(path.parent in git_folders(entry) for entry in self.repositories())
        own = (
            file for file in self._own_files if not within(self.root, [file])
        )  # a worktree lies in the state
        return not (".git" in path.parts or within(path, [*self.git_dirs, *own]))

    def is_hidden(self, path: Path) -> bool:
        return within(path, self._hidden) or bool(PROCESS_ENVIRONMENT.fullmatch(str(path)))

    def is_protected(self, path: Path) -> bool:
        """Whether `path` controls git or handrail, even outside the workspace or in a repository yet to be made."""
        return (
            bool(CONTROL_PATH.search(str(path)))
            or str(path).lower().endswith(tuple(f"/{name}" for name in PROJECT_SETTINGS))
            or within(path, self.protected())
            or (within(path, self._own_files) and not self.can_write(path))
        )

    def is_secret(self, path: Path) -> bool:
        home = self._settings.user_home
        is_in_home = self.holds_home and within(path.parent, [home])
        if is_in_home and path.relative_to(home).parts[0].startswith((".", "Library")):
            return True  # where programs keep their logins and histories
        return places.is_secret(path) or (path == self._linked_env and os.path.isfile(path))

    def is_scratch(self, path: Path) -> bool:
        return self._scratch is not None and within(path, [self._scratch.path])

    def can_read(self, path: Path) -> bool:
        is_in_layer = self._copy is not None and within(path, [self._copy.folder / "layers"])
        return within(path, self.readable) or self.is_scratch(path) or is_in_layer

    def is_borrowed(self, path: Path) -> bool:
        """Whether a copy has the path from its original, where no write may lead."""
        return self._copy is not None and self._copy.is_outside(path)

    def can_write(self, path: Path) -> bool:
        return within(path, self.writable) or self.is_scratch(path)

    def allow_reading(self, path: Path) -> None:
        """Let the file tools read something that handrail itself points the model to."""
        self.readable = tuple(dict.fromkeys([*self.readable, real(path)]))

    def close(self, keep_scratch: bool = False) -> None:
        """Remove the scratch folder, or leave it to the jobs that are kept."""
        scratch, self._scratch = self._scratch, None
        if scratch and keep_scratch:
            scratch.hand_over()
        elif scratch:
            scratch.remove()

    @cached_property
    def _linked_env(self) -> Path:
        return real(self.root / ".env")

    @cached_property
    def _hidden(self) -> tuple[Path, ...]:
        settings = self._settings
        keyed = self._files_behind("api_key", "headers", "providers")
        stores = [settings.user_home / name for name in sorted(places.KEY_STORES)]
        found = resolved([*stores, settings.config_dir / "config.toml", settings.home / "oauth"])
        # Hiding a project's own file would make git take it for deleted.
        found += tuple(path for path in resolved(keyed) if not within(path, [self.root]))
        return tuple(path for path in found if not within(self.root, [path]))

    @cached_property
    def _own_files(self) -> tuple[Path, ...]:
        settings = self._settings
        user_git = [settings.user_home / ".gitconfig", places.user_config(settings) / "git"]
        configs = [path for path in self._files_behind(*settings.origins) if path.name != ".env"]
        configs.append(settings.user_home / CLAUDE_FILES[0])
        return resolved([settings.home, settings.config_dir, *user_git, *self.project_files, *configs])

    def _files_behind(self, *options: str) -> list[Path]:
        origins = {self._settings.origins.get(option, "") for option in options}
        return [Path(origin) for origin in origins if os.path.isabs(origin) and os.path.isfile(origin)]
