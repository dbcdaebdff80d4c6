"""What a sandbox is, and the one that confines nothing."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from handrail.core.access import Grant
from handrail.safety.boundary import Boundary
from handrail.safety.places import within
from handrail.settings.table import Settings

CACHE_OWNERS = {"m2": "mvn", "pypoetry": "poetry", "nuget": "dotnet", "hex": "mix"}


class Confined(NamedTuple):
    argv: list[str]
    ruleset: int | None = None
    """A Landlock ruleset to enter first. The caller closes it."""
    private_network: bool = False


class Sandbox:
    name = "none"
    fallback_reason = ""
    """Why no better back end is in use."""
    gaps: tuple[str, ...] = ()
    """What this back end does not enforce here."""
    private_tmp = False
    """Commands see the conversation's temporary folder as /tmp."""
    can_guard = False
    """It can keep a path read-only inside a writable folder."""

    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self.settings = settings
        self.boundary = boundary

    def probe(self) -> str | None:
        """Try it for real, and say why it cannot be used."""
        return None

    def confine(self, argv: list[str], cwd: Path, grant: Grant, ports: Collection[int]) -> Confined:
        """Wrap a command. `ports` are the loopback ports that it may reach without the network."""
        return Confined(argv)

    def netns_socket(self) -> socket.socket | None:
        """The socket that hands out sockets of the commands' network namespace, if they have one."""
        return None

    def tidy(self) -> None:
        """Remove a `commondir` file that a command left: it would send git to unprotected hooks and config."""
        for folder in self.boundary.git_dirs[-1:]:
            if folder.name == ".git":
                with contextlib.suppress(OSError):
                    (folder / "commondir").unlink()

    def close(self) -> None:
        pass

    def writable(self, grant: Grant) -> list[Path]:
        if not grant.write:
            return [self.boundary.scratch]
        return [*self._caches, *self.boundary.writable, *grant.writes, self.boundary.scratch]

    def unmovable(self, grant: Grant) -> list[Path]:
        """The writable folders above guarded paths, outermost first. Renaming one would free what is in it."""
        parents = {parent for path in grant.read_only for parent in path.parents}
        return sorted(parent for parent in parents if within(parent, self.writable(grant)))

    @cached_property
    def _caches(self) -> list[Path]:
        """The package caches. An installed manager's is made first, since it could not make it inside."""
        home, path = self.settings.user_home, self.settings.environ.get("PATH")
        for cache in self.boundary.caches:
            words = re.findall(r"[a-z0-9]+", str(cache).removeprefix(str(home)))
            tools = [
                CACHE_OWNERS.get(word, word) for word in words if word not in ("install", "git", "build")
            ]
            is_named = str(cache) in self.settings.environ.values()
            if not cache.exists() and (is_named or any(shutil.which(tool, path=path) for tool in tools)):
                with contextlib.suppress(OSError):
                    cache.mkdir(parents=True)
        return list(filter(os.path.isdir, self.boundary.caches))


WRITE_PROBE = [
    "/bin/sh",
    "-c",
    'if true 2>/dev/null >> "$0"; then echo it let a write through >&2; exit 1; fi',
]


def run_probe(prefix: Sequence[str], folder: Path) -> str | None:
    """Run a command that must start, and must fail to write in `folder`."""
    target = folder / "probe"
    try:
        done = subprocess.run(
            [*prefix, *WRITE_PROBE, target], env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=10
        )
    except (OSError, subprocess.SubprocessError) as error:
        return str(error)
    finally:
        target.unlink(missing_ok=True)
    if done.returncode == 0:
        return None
    return done.stderr.decode(errors="replace").strip() or "it failed"
