"""Running git on the checkpoint store, which has its own configuration and no work tree."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.safety.user_repo import ENVIRONMENT

SECONDS = 60
CONFIG = "[core]\nbigFileThreshold = 20m\n[gc]\nauto = 0\n"


class CheckpointError(HandrailError):
    """No checkpoint could be taken or restored."""


def split(output: bytes) -> list[bytes]:
    """The fields of git's `-z` output."""
    return output.split(b"\0")[:-1]


class Git:
    """Runs git with `folder` as its git folder.

    A project's configuration can name programs to run, so even its index is read through the store's folder.
    """

    def __init__(self, program: Path | None, folder: Path) -> None:
        self.folder = folder
        self._program = program

    def __call__(
        self, *arguments: str, stdin: bytes = b"", cwd: Path | None = None, env: Mapping[str, str] = {}
    ) -> bytes:
        """Return the command's output, or raise `CheckpointError`."""
        try:
            done = subprocess.run(
                self._command(*arguments),
                input=stdin,
                capture_output=True,
                cwd=cwd or self.folder,
                env={**ENVIRONMENT, **env},
                timeout=SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise CheckpointError(tr_both("git took over {seconds} s", seconds=SECONDS)) from None
        if done.returncode:
            raise CheckpointError(done.stderr.decode(errors="replace").strip()[:300])
        return done.stdout

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Start a command that answers line by line."""
        return subprocess.Popen(
            self._command(*arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self.folder,
            env=ENVIRONMENT,
            start_new_session=True,
        )

    def sizes(self, ids: list[str], env: Mapping[str, str] = {}) -> list[int | None]:
        """The size of each object, or None where it is missing."""
        if not ids:
            return []
        asked = "".join(f"{id}\n" for id in ids).encode()
        lines = self("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=asked, env=env)
        return [int(line) if line.isdigit() else None for line in lines.splitlines()]

    def prepare(self) -> None:
        """Make the folder, unless it is complete."""
        self._command()  # raises if there is no git
        if (self.folder / "objects/info/alternates").exists():
            return
        for name in ("objects/info", "linked/pack", "refs", "info", "drafts"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "HEAD").write_text("ref: refs/heads/none\n")
        (self.folder / "config").write_text(CONFIG)
        (self.folder / "info/attributes").write_text("* !diff\n")
        (self.folder / "drafts/alternates").write_text("../linked\n")
        (self.folder / "drafts/alternates").replace(self.folder / "objects/info/alternates")

    def borrow_from(self, other: "Git") -> None:
        """Make the folder, and let git find the other's objects in it too."""
        self.prepare()
        with (self.folder / "objects/info/alternates").open("ab") as alternates:
            alternates.write(bytes(other.folder / "objects") + b"\n")

    def _command(self, *arguments: str) -> list[str]:
        if self._program is None:
            raise CheckpointError(tr_both("git is not installed"))
        return [str(self._program), f"--git-dir={self.folder}", *arguments]
