"""A git folder of handrail's own, with the workspace as its work tree. The user's is only ever read."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from handrail.core.errors import HandrailError
from handrail.safety.environment import own_program
from handrail.safety.repositories import enclosing_repository, git_folders
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings

SECONDS = 60
CONFIG = "[core]\nautocrlf = false\nquotepath = false\ncompression = 1\nprotectNTFS = false\n[gc]\nauto = 0\n"
ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
ALWAYS_IGNORED = ("node_modules", ".venv", ".pnpm-store", *CACHES)


class CheckpointError(HandrailError):
    """No snapshot could be taken or restored."""


def joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


class Git:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.root = settings.workdir
        self.folder = folder
        self._settings = settings
        self._program = own_program("git", settings)
        self._environment = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "LC_ALL": "C"}

    def __call__(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._run(f"--git-dir={self.folder}", f"--work-tree={self.root}", *arguments, stdin=stdin)

    def users(self, *arguments: str) -> bytes:
        """Ask the user's own repository. Empty if there is none."""
        with contextlib.suppress(CheckpointError):
            if enclosing_repository(self.root):
                return self._run(
                    "--no-optional-locks",
                    "-c",
                    "core.fsmonitor=false",
                    "-c",
                    "core.quotepath=false",
                    *arguments,
                )
        return b""

    def update_index(self, paths: list[str], *how: str) -> None:
        if paths:
            self("update-index", "-z", *how, "--stdin", stdin=joined(paths))

    def head(self) -> str:
        """The user's branch and commit, in words."""
        commit, _, branch = (
            self.users("rev-parse", "HEAD", "--abbrev-ref", "HEAD").decode(errors="replace").partition("\n")
        )
        return f"{branch.strip()} at {commit[:10]}" if commit else ""

    def blobs(self, ids: Iterable[str]) -> Iterator[bytes]:
        command = [str(self._program), f"--git-dir={self.folder}", "cat-file", "--batch"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._environment
        ) as reader:
            assert reader.stdin and reader.stdout
            for id in ids:
                reader.stdin.write(f"{id}\n".encode())
                reader.stdin.flush()
                if not (size := reader.stdout.readline().split()[-1]).isdigit():
                    raise CheckpointError(f"The checkpoint store {self.folder} is damaged.")
                yield reader.stdout.read(int(size) + 1)[:-1]

    def prepare(self) -> list[str]:
        """Make the folder if need be. Returns paths that the next snapshot must take, ignored or not."""
        (self.folder / "index.lock").unlink(missing_ok=True)  # from a crash: callers hold the store's lock
        if (self.folder / "config").exists():
            return []
        shutil.rmtree(self.folder, ignore_errors=True)
        for name in ("objects", "refs", "info"):
            private_dir(self.folder / name)
        (self.folder / "HEAD").write_text("ref: refs/heads/none\n")
        (self.folder / "info/attributes").write_text(ATTRIBUTES)
        ignored = [f"{name}/" for name in ALWAYS_IGNORED]
        if self._settings.home.is_relative_to(self.root):
            ignored.append(f"/{self._settings.home.relative_to(self.root)}/")
        (self.folder / "info/exclude").write_bytes(os.fsencode("\n".join(ignored)))
        wanted = self._seed()
        (self.folder / "config").write_text(CONFIG)
        return wanted

    def _seed(self) -> list[str]:
        """Hard links to the project's objects cost no room, and outlive its `gc` or its removal."""
        entry = enclosing_repository(self.root)
        if not (entry and (folders := git_folders(entry))):
            return []
        with contextlib.suppress(OSError), (self.folder / "info/exclude").open("ab") as ignored:
            ignored.write(b"\n" + (folders[-1] / "info/exclude").read_bytes())
        try:
            if self.users("rev-parse", "--show-object-format").strip() == b"sha1":
                theirs, ours = folders[-1] / "objects", self.folder / "objects"
                shutil.copytree(
                    theirs,
                    ours,
                    copy_function=os.link,
                    ignore=shutil.ignore_patterns("info"),
                    dirs_exist_ok=True,
                )
                if entry.parent == self.root:
                    shutil.copy2(folders[0] / "index", self.folder / "index")
                    return self._drop_doubtful()
        except (OSError, CheckpointError):
            (self.folder / "index").unlink(missing_ok=True)
        return split(self.users("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))

    def _drop_doubtful(self) -> list[str]:
        """An entry that a filter changed, or that git was told not to look at, does not hold the file's bytes."""
        entries = [line.split(maxsplit=3) for line in split(self("ls-files", "-z", "--stage", "-v"))]
        sizes = self(
            "cat-file",
            "--batch-check=%(objectsize)",
            "--buffer",
            stdin="\n".join(entry[2] for entry in entries).encode(),
        )
        doubtful = []
        for (tag, mode, _, rest), size in zip(entries, sizes.decode().splitlines(), strict=True):
            path = rest[2:]
            try:
                is_true = (
                    tag == "H" and mode != "160000" and size == str(os.lstat(f"{self.root}/{path}").st_size)
                )
            except OSError:
                is_true = False
            doubtful += [] if is_true else [path]
        self.update_index(doubtful, "--force-remove")
        return doubtful

    def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        if self._program is None:
            raise CheckpointError("git is not installed")
        try:
            done = subprocess.run(
                [self._program, *arguments],
                input=stdin,
                capture_output=True,
                cwd=self.root,
                env=self._environment,
                timeout=SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise CheckpointError(f"it took over {SECONDS} s") from None
        if done.returncode:
            raise CheckpointError(done.stderr.decode(errors="replace").strip()[:300])
        return done.stdout
