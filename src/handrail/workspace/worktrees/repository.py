"""A copy's own git repository. It only borrows the project's objects, so no git command in it reaches the project."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from handrail.safety.environment import own_program
from handrail.safety.repositories import enclosing_repository, git_folders
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.git import CheckpointError, Git
from handrail.workspace.checkpoints.repositories import Refs

QUIETLY = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false")
REMOTE = "project"
NO_PUSH = "/dev/null/use-handrail-worktree-apply"
NOT_COPIED = {"objects", "lfs", "worktrees", "commondir", "gitdir", "locked", "FETCH_HEAD"}
SPARSE = {
    "core.sparseCheckout": "true",
    "core.sparseCheckoutCone": "false",
    "sparse.expectFilesOutsideOfPatterns": "true",
}


def copy_git_folders(folders: Sequence[Path], target: Path, borrow: Callable[[Path], Path]) -> None:
    """Make one git folder of a repository's one or two. `borrow` says where the copy is to find a folder of objects."""

    def copy(source: Path, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        is_top = (source / "HEAD").is_file() and (source in folders or (source / "objects").is_dir())
        if is_top and (source / "objects").is_dir():
            for name in ("info", "pack"):
                (target / "objects" / name).mkdir(parents=True)
            (target / "objects/info/alternates").write_bytes(bytes(borrow(source / "objects")) + b"\n")
        for path in source.iterdir():
            if (is_top and path.name in NOT_COPIED) or path.suffix == ".lock":
                continue
            with contextlib.suppress(FileNotFoundError):
                if path.is_dir() and not path.is_symlink():
                    copy(path, target / path.name)
                elif path.is_file() or path.is_symlink():
                    _copy_entry(path, target / path.name)

    for folder in reversed(folders):  # a linked worktree's HEAD and index win over the main one's
        copy(folder, target)


def link_objects(source: Path, target: Path) -> Path:
    """Keep a folder of git's objects, safe from its repository's `gc`. No command may write to `target`."""
    shutil.copytree(source, target, copy_function=_link_or_copy)
    return target


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileNotFoundError:
        pass
    except OSError:
        shutil.copy2(source, target)


def _copy_entry(source: Path, target: Path) -> None:
    """Hooks may be links to tracked files. Any other link could lead git's writes back to the project."""
    target.unlink(missing_ok=True)
    if source.is_symlink() and "hooks" in (source.name, source.parent.name):
        target.symlink_to(os.readlink(source))
    elif source.is_dir():
        shutil.copytree(source, target)
    else:
        shutil.copy2(source, target)


def _pattern(name: str) -> bytes:
    """The line that names exactly this path, in the syntax of .gitignore."""
    return b"/" + re.sub(rb"[][*?\\]| $", rb"\\\g<0>", os.fsencode(name))


class Repository:
    """The repository around a workspace, asked with its hooks off."""

    def __init__(self, settings: Settings, top: Path, folder: Path) -> None:
        self._top = top
        self._folder = folder
        self._git = Git(own_program("git", settings), folder)

    @staticmethod
    def around(settings: Settings) -> "Repository | None":
        entry = enclosing_repository(settings.workdir)
        if not entry or (settings.copy and not entry.is_relative_to(settings.copy.folder)):
            return None
        return Repository.at(settings, entry)

    @staticmethod
    def at(settings: Settings, entry: Path) -> "Repository | None":
        """That of the `.git` folder or file `entry`."""
        folders = git_folders(entry)
        return Repository(settings, entry.parent, folders[0]) if folders else None

    def __call__(self, *arguments: str, stdin: bytes = b"") -> bytes:
        tree = ("--literal-pathspecs", f"--work-tree={self._top}")
        return self._git(*QUIETLY, *tree, *arguments, stdin=stdin, cwd=self._top)

    def head(self) -> str:
        """The current commit, or "" before the first."""
        try:
            return self("rev-parse", "-q", "--verify", "HEAD").decode().strip()
        except CheckpointError:
            return ""

    def settle(self, workspace: Path, borrowed: Sequence[Path]) -> None:
        """Tie a copied repository to its own folder, and have it overlook the links to what is `borrowed`."""
        for file in filter(Path.is_file, (self._folder / "config", self._folder / "config.worktree")):
            if re.search(rb"(?im)^\s*(worktree\s*=|bare\s*=\s*true)", file.read_bytes()):
                for key in ("core.worktree", "core.bare"):
                    with contextlib.suppress(CheckpointError):
                        self("config", "--file", str(file), "--unset-all", key)
        if not (names := [str(path.relative_to(self._top)) for path in borrowed]):
            return
        (self._folder / "info").mkdir(exist_ok=True)
        with (self._folder / "info/exclude").open("ab") as exclude:
            exclude.writelines(b"\n%b\n" % _pattern(name) for name in names)
        skipped = self._check_out_only(workspace, names) if workspace != self._top else []
        listed = b"".join(name + b"\0" for name in skipped) + self("ls-files", "-z", "--", *names)
        self("update-index", "--skip-worktree", "-z", "--stdin", stdin=listed)

    def damage_outside(self, workspace: Path, since: str) -> list[str]:
        """The files outside the workspace that its own commits delete, or turn into links."""
        if not (since and workspace != self._top and workspace.is_relative_to(self._top)):
            return []
        options = ("-z", "--name-only", "--format=", "--no-merges", "--no-renames", "--diff-filter=DT")
        listing = self("log", *options, "HEAD", "--not", since, f"--remotes={REMOTE}", "--")
        return [os.fsdecode(name) for name in self._outside(workspace, listing)]

    def _check_out_only(self, workspace: Path, borrowed: Sequence[str]) -> list[bytes]:
        """Let git merge what lies outside the workspace without writing there, and return those files."""
        if self.head():  # what the user has staged there is no part of this copy's work
            staged = self._outside(workspace, self("diff-index", "-z", "--cached", "--name-only", "HEAD"))
            if staged:
                self("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=b"\0".join(staged))
        folder = _pattern(str(workspace.relative_to(self._top)))
        patterns = [folder + b"/", *(b"!" + _pattern(name) for name in borrowed)]
        (self._folder / "info/sparse-checkout").write_bytes(b"\n".join(patterns) + b"\n")
        for setting in SPARSE.items():
            self("config", "--worktree", *setting)
        return self._outside(workspace, self("ls-files", "-z"))

    def _outside(self, workspace: Path, listing: bytes) -> list[bytes]:
        inside = os.fsencode(f"{workspace.relative_to(self._top)}/")
        return [name for name in listing.split(b"\0") if name and not name.startswith(inside)]

    def start_branch(self, name: str, project: Path) -> str:
        """Go to a new branch, without touching a file. A number is added to a name that is taken.

        It tracks the branch that it starts from in the git folder `project`.
        """
        taken, branch, number = Refs.on_disk(self._folder).names, name, 1
        while f"refs/heads/{branch}" in taken:
            branch = f"{name}-{(number := number + 1)}"
        if head := self.head():
            self("update-ref", f"refs/heads/{branch}", head)
        self("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        with contextlib.suppress(CheckpointError):  # the user has a remote of that name
            self._track(branch, project, taken.get("HEAD", "").partition("ref: refs/heads/")[2])
        return branch

    def tips(self) -> set[str]:
        """The commits of HEAD, the branches, the tags and the stashes."""
        refs = Refs.on_disk(self._folder)
        return {each for each in (*refs.local.values(), *refs.stash_ids) if re.fullmatch(r"\w{40,}", each)}

    def lacks(self, commits: set[str]) -> bool:
        return bool(commits) and None in self._git.sizes(list(commits))

    def fetch(self, other: "Repository", branch: str) -> str:
        """Take the other's HEAD as `branch`. If that would drop commits, a numbered branch gets it."""
        options = ("-q", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc")
        try:
            self("fetch", *options, str(other._folder), f"HEAD:refs/heads/{branch}")
        except CheckpointError:
            branch = f"{branch}-{other.head()[:7]}"
            self("fetch", *options, str(other._folder), f"HEAD:refs/heads/{branch}")
        return branch

    def _track(self, branch: str, project: Path, start: str) -> None:
        """handrail never fetches from this remote itself, since commands can put links here for writes to follow."""
        self("remote", "add", "--no-tags", REMOTE, str(project))
        self("config", f"remote.{REMOTE}.pushurl", NO_PUSH)
        self("config", f"branch.{branch}.remote", REMOTE)
        if start and (head := self.head()):
            self("update-ref", f"refs/remotes/{REMOTE}/{start}", head)
            self("config", "--add", f"remote.{REMOTE}.fetch", f"refs/heads/{start}:refs/heads/{start}")
            self("config", f"branch.{branch}.merge", f"refs/heads/{start}")
