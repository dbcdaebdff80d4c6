"""Where the worktree of a bot's or a batch's task comes from: a commit, and not a folder.

Patches and pushes go through a bare repository that the agent cannot write to,
so nothing that it leaves in its own `.git` is ever run or trusted.
"""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.settings.copied import Copied
from handrail.settings.table import Settings
from handrail.workspace.worktrees.repository import copy_git_folders, link_objects

SECONDS = 900
FILES, OBJECTS = "files/work", "borrowed/0"
AUTHOR = {"NAME": "handrail", "EMAIL": "handrail@localhost"}

CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
ALWAYS_IGNORED = ("node_modules", ".venv", ".pnpm-store", *CACHES)


class Origin:
    """The bare repository that a worktree is made from, and that its patch is taken in."""

    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        self.folder = folder
        identity = {
            f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in AUTHOR.items()
        }
        inherited = {
            name: value
            for name, value in environ.items()
            if name not in ("GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_DIR")
        }
        # Git runs in the agent's copy too, where a relative folder would lead to what the agent wrote.
        path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(environ)))
        self._environ = identity | inherited | {"GIT_TERMINAL_PROMPT": "0", "PATH": path}
        if not (folder / "HEAD").exists():
            self.git("init", "-q", "--bare", "--template=")
        for name in ("info", "refs"):  # a CI artifact loses empty folders
            (folder / name).mkdir(exist_ok=True)
        (folder / "info/exclude").write_text("".join(f"{name}/\n" for name in ALWAYS_IGNORED))

    def git(
        self, *arguments: str, stdin: bytes = b"", config: Mapping[str, str] = {}, tree: Path | None = None
    ) -> bytes:
        """Run git with hooks off. `config` goes in the environment, so a token in it is in no file or argument."""
        pairs = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "commit.gpgSign": "false", **config}
        variables = {"GIT_DIR": str(self.folder), "GIT_CONFIG_COUNT": str(len(pairs))}
        for index, (key, value) in enumerate(pairs.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        if tree:
            variables["GIT_WORK_TREE"] = str(tree)
        return _git(arguments, tree or self.folder.parent, self._environ | variables, stdin)

    def fetch(
        self, source: str, ref: str, branch: str, *options: str, config: Mapping[str, str] = {}
    ) -> None:
        self.git(
            "fetch", "-q", "--no-tags", *options, "--", source, f"+{ref}:refs/heads/{branch}", config=config
        )

    def take_folder(self, source: Path, ref: str, branch: str) -> None:
        """Make `branch` from a local repository at `ref`, or a plain folder as it is."""
        if (source / ".git").exists() or (source / "HEAD").exists() or ref != "HEAD":
            commit = _git(
                ("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"), source, self._environ
            )
            self.fetch(source.as_uri(), commit.decode().strip(), branch, "--depth=1")
        else:
            self.git("add", "-A", tree=source)
            commit = self.git("commit-tree", "-m", "Start", self.git("write-tree").decode().strip())
            self.git("update-ref", f"refs/heads/{branch}", commit.decode().strip())

    def check_out(self, branch: str, folder: Path) -> Path:
        """Make a worktree in `folder` of the branch's last commit and nothing else, and return its path."""
        (path := folder / FILES).mkdir(parents=True)
        self.git("read-tree", "--reset", "-u", branch, tree=path)
        copy_git_folders(
            [self.folder], path / ".git", lambda objects: link_objects(objects, folder / OBJECTS)
        )
        (path / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")
        _git(("config", "--file", str(path / ".git/config"), "core.bare", "false"), folder, self._environ)
        return path

    def enter(self, settings: Settings, folder: Path) -> Settings:
        """`settings` in that worktree. This repository is its original, and so out of the agent's reach."""
        source = replace(settings, workdir=self.folder.resolve(), worktree="")
        return Copied(source, folder, folder / FILES, (), (folder / OBJECTS,)).settings()

    def tree_of(self, folder: Path) -> str:
        """Store the files of a copy as they are now, and return the tree's id."""
        self.git("add", "-A", tree=folder)
        return self.git("write-tree").decode().strip()

    def patch(self, before: str, after: str) -> bytes:
        return self.git("diff-tree", "-p", "--binary", before, after)

    def changed_lines(self, before: str, after: str) -> tuple[str, str]:
        """What was removed and what was added, with the files' names, and binary files read as text."""
        lines = (
            self.git("diff-tree", "-p", "--text", "-U0", before, after).decode(errors="replace").split("\n")
        )
        removed, added = ("\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
        new_files = self.git("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", before, after)
        return removed, f"{added}\n{os.fsdecode(new_files)}"

    def commit(self, branch: str, patch: bytes, message: str) -> None:
        self.git("read-tree", branch)
        self.git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        tree = self.git("write-tree").decode().strip()
        commit = self.git("commit-tree", "-p", branch, tree, stdin=message.encode())
        self.git("update-ref", f"refs/heads/{branch}", commit.decode().strip())

    def tip(self, branch: str) -> str:
        return self.git("rev-parse", f"refs/heads/{branch}").decode().strip()


def _git(arguments: tuple[str, ...], cwd: Path, environ: Mapping[str, str], stdin: bytes = b"") -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=cwd, env=environ, input=stdin, capture_output=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        raise HandrailError(
            tr_both("git {arguments} took over {seconds} s.", arguments=arguments[0], seconds=SECONDS)
        ) from None
    if done.returncode:
        raise HandrailError(
            tr_both(
                "git {arguments} failed: {stderr}",
                arguments=arguments[0],
                stderr=done.stderr.decode(errors="replace").strip()[:500],
            )
        )
    return done.stdout
