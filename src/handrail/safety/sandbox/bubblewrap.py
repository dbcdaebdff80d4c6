"""Linux namespaces, through bubblewrap."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from handrail.core.access import Grant
from handrail.core.errors import ToolError
from handrail.safety.environment import SHIMS, own_program
from handrail.safety.places import resolved, within
from handrail.safety.sandbox.base import Confined, Sandbox, run_probe
from handrail.safety.sidecar import Sidecar

NAMESPACES = ("--unshare-user", "--cap-drop", "ALL", "--unshare-pid", "--unshare-ipc")
ISOLATION = (*NAMESPACES, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
NEEDED_FROM_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")
TMP, RUN = Path("/tmp"), Path("/run")

# It keeps the conversation's network alive, and hands out sockets that belong to it.
HOLDER = """
import os, socket
channel = socket.socket(fileno=0)
channel.send(b"%d" % os.getpid())
while family := channel.recv(1):
    with socket.socket(family[0]) as made:
        socket.send_fds(channel, [b"."], [made.fileno()])
"""


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    private_tmp = True
    can_guard = True
    _holder: Sidecar | None = None
    _holder_pid = 0
    """That of the Python inside, whose namespaces commands join."""

    def probe(self) -> str | None:
        for program, package in (("bwrap", "bubblewrap"), ("nsenter", "util-linux")):
            if not own_program(program, self.settings):
                return f"{program} was not found; install the {package} package"
        # As in a container with a mounted project.
        if os.getuid() == 0 and self.boundary.root.stat().st_uid != 0:
            return "in it, root cannot write to a workspace that another user owns; run handrail as that user"
        return run_probe([self._bwrap, *ISOLATION, "--unshare-net"], self.boundary.scratch)

    def confine(self, argv: list[str], cwd: Path, grant: Grant, ports: Collection[int]) -> Confined:
        inside = [self._bwrap, *ISOLATION, *self._mounts(grant), "--chdir", str(cwd), "--", *argv]
        if grant.network:
            return Confined(inside)
        self._start_holder()
        joining = [self._nsenter, f"--target={self._holder_pid}", "--user", "--net", "--preserve-credentials"]
        return Confined([*joining, *inside], private_network=True)

    def netns_socket(self) -> socket.socket:
        return self._start_holder().socket

    def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder is None:
            return
        holder.close()
        if self.settings.keep_jobs:
            holder.detach()  # it ends when the keeper of the jobs does
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                holder.process.wait(2)

    @cached_property
    def _bwrap(self) -> str:
        return str(own_program("bwrap", self.settings))

    @cached_property
    def _nsenter(self) -> str:
        return str(own_program("nsenter", self.settings))

    def _start_holder(self) -> Sidecar:
        """The process that holds the network namespace, started at first use."""
        if self._holder is None:
            namespaces = [self._bwrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
            holder = Sidecar(["-c", HOLDER], wrapper=namespaces)
            if not (pid := holder.socket.recv(20)):
                cause = holder.cause_of_death()
                holder.close()
                raise ToolError(f"The sandbox's network could not be set up ({cause}).")
            self._holder, self._holder_pid = holder, int(pid)
        return self._holder

    def _mounts(self, grant: Grant) -> Iterator[str]:
        """bwrap's mount options. A later mount covers an earlier one."""
        boundary = self.boundary
        if RUN.is_dir():
            yield from ("--tmpfs", "/run")  # sockets there, such as Docker's, work even when read-only
        yield from ("--bind", str(boundary.temporary), "/tmp")
        yield from _binds("--ro-bind", [*self._covered_but_needed, *grant.reads])
        yield from _binds("--bind", self.writable(grant))
        if grant.write:
            # A mount point cannot be renamed, which would free its hooks.
            yield from _binds(
                "--bind", [entry for entry in boundary.repositories() if boundary.can_write(entry)]
            )
            yield from _binds("--bind", self.unmovable(grant))
            yield from _binds("--ro-bind", list(grant.read_only))
            yield from _binds("--bind", [path for path in grant.writes if within(path, grant.read_only)])
            protected = boundary.protected()
            for folder in (path for path in protected if path.name == "hooks" or path == self.settings.home):
                with contextlib.suppress(OSError):
                    folder.mkdir(0o700, parents=True)
            yield from _binds("--ro-bind", protected)
        for path in boundary.hidden:
            yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", "/dev/null", str(path))

    @cached_property
    def _covered_but_needed(self) -> list[Path]:
        """Programs and folders that the private /tmp and /run may cover."""
        programs = [
            Path(folder) for folder in self.settings.environ.get("PATH", "").split(os.pathsep) if folder
        ]
        needed = resolved([*self.boundary.readable, self.settings.user_home, *programs])
        tops = [Path(*path.parts[:3]) for path in needed if within(path, [TMP])]
        system = [
            Path(os.path.realpath(name) if name.startswith("/etc") else name) for name in NEEDED_FROM_RUN
        ]
        under_run = [path for path in (*system, *needed) if within(path, [RUN])]
        return list(dict.fromkeys([*tops, *under_run, SHIMS]))


def _binds(option: str, paths: list[Path]) -> Iterator[str]:
    for path in filter(os.path.exists, paths):
        yield from (option, str(path), str(path))
