"""Linux namespaces, through bubblewrap."""

import contextlib
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.safety.boundary import Boundary
from handrail.safety.environment import own_program
from handrail.safety.policy import Kind, Mount, Policy
from handrail.safety.sandbox.base import Confined, Sandbox, run_probe
from handrail.safety.sandbox.views import Views
from handrail.safety.sidecar import Sidecar
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.safety.caches import CacheFolder

NAMESPACES = ("--unshare-user", "--cap-drop", "ALL", "--unshare-pid", "--unshare-ipc")
SYSTEM = ("--dev", "/dev", "--proc", "/proc")
HOLDER_NAMESPACES = ("--unshare-user", "--unshare-net", "--cap-add", "ALL", "--dev-bind", "/", "/")


class Holder:
    """Our side of `holder.py`. An overlay is mounted once, since two mounts must not share a layer."""

    def __init__(self, bwrap: str, lock: int) -> None:
        self._mounts, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._overlays: dict[Path, bool] = {}
        self.views = Views()
        with theirs:
            arguments = [str(Path(__file__).with_name("holder.py")), str(theirs.fileno())]
            self.sidecar = Sidecar(
                arguments, wrapper=[bwrap, *HOLDER_NAMESPACES], pass_fds=[theirs.fileno(), lock]
            )
        if not (pid := self.sidecar.socket.recv(20)):
            cause = self.sidecar.cause_of_death()
            self.close()
            raise ToolError(tr_both("The sandbox's network could not be set up ({cause}).", cause=cause))
        self.pid = int(pid)

    def overlay(self, lower: Path, layer: Path) -> Path:
        """The folder that shows `layer` over `lower`. Where there are no overlays, it starts empty."""
        if layer not in self._overlays:
            for name in ("upper", "work", "merged", "plain"):
                (layer / name).mkdir(parents=True, exist_ok=True)
            self._mounts.send(bytes(lower) + b"\0" + bytes(layer))
            self._overlays[layer] = self._mounts.recv(1) == b"\1"
        return layer / ("merged" if self._overlays[layer] else "plain")

    def close(self) -> None:
        self.views.close()
        self._mounts.close()
        self.sidecar.close()


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    can_mount = True
    can_guard = True

    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        super().__init__(settings, boundary)
        self._holder: Holder | None = None
        self._lock = threading.Lock()

    def probe(self) -> str | None:
        for program, package in (("bwrap", "bubblewrap"), ("nsenter", "util-linux")):
            if not own_program(program, self.settings):
                return tr_both(
                    "{program} was not found; install the {package} package", program=program, package=package
                )
        # As in a container with a mounted project.
        if os.getuid() == 0 and self.boundary.root.stat().st_uid != 0:
            return tr_both(
                "in it, root cannot write to a workspace that another user owns; run handrail as that user"
            )
        trial = [self._bwrap, *NAMESPACES, "--unshare-net", "--ro-bind", "/", "/", *SYSTEM]
        return run_probe(trial, self.boundary.scratch)

    def confine(self, argv: list[str], cwd: Path, policy: Policy, folder: "CacheFolder") -> Confined:
        with self._lock:
            holder = self._started(folder)
            view = holder.views.get(self._building(policy, holder, folder))
        # The holder's user namespace lies above every view's, so from there any of them can be joined.
        joining = [*self._joining(holder), f"--mount=/proc/{view.pid}/ns/mnt"]
        if not policy.network:
            joining.append("--net")
        copy = ["--dev-bind", "/", "/", "--proc", "/proc"]
        inside = [self._bwrap, *NAMESPACES, *copy, "--chdir", str(cwd), "--", *argv]
        return Confined([*joining, *inside], private_network=not policy.network)

    def can_layer(self, place: Path, folder: "CacheFolder") -> bool:
        (lower := place / "trial/lower").mkdir(parents=True, exist_ok=True)
        with self._lock:
            return self._started(folder).overlay(lower, place / "trial").name == "merged"

    def open_network(self, folder: "CacheFolder") -> int:
        with self._lock:
            return self._started(folder).pid

    def netns_socket(self) -> socket.socket | None:
        return self._holder.sidecar.socket if self._holder else None

    def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder is None:
            return
        holder.close()
        if self.settings.keep_jobs:
            holder.sidecar.detach()  # it ends when the keeper of the jobs does
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                holder.sidecar.process.wait(2)

    def _started(self, folder: "CacheFolder") -> Holder:
        self._holder = self._holder or Holder(self._bwrap, folder.lock)
        return self._holder

    def _joining(self, holder: Holder) -> list[str]:
        return [self._nsenter, f"--target={holder.pid}", "--user", "--preserve-credentials"]

    def _building(self, policy: Policy, holder: Holder, folder: "CacheFolder") -> list[str]:
        """The command that makes the policy's mounts."""
        root = "--bind" if policy.mounts[0].kind is Kind.WRITE else "--ro-bind"
        words = [*self._joining(holder), "--mount", self._bwrap, "--unshare-user", "--cap-drop", "ALL"]
        words += [root, "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
        if copy := self.settings.copy:  # first, since a check's own layers lie on these
            for name in copy.layered:
                holder.overlay(copy.source.workdir / name, copy.layer(name))
        for mount in policy.mounts[1:]:
            words += _options(mount, policy, holder, folder)
        for mount in policy.mounts:
            if mount.kind is Kind.ABSENT:  # only now, since the mounts in it needed places
                words += ["--remount-ro", str(mount.path)]
        return words

    @cached_property
    def _bwrap(self) -> str:
        return str(own_program("bwrap", self.settings))

    @cached_property
    def _nsenter(self) -> str:
        return str(own_program("nsenter", self.settings))


def _options(mount: Mount, policy: Policy, holder: Holder, folder: "CacheFolder") -> Iterator[str]:
    path, source = str(mount.path), mount.source or mount.path
    if mount.kind is Kind.LINK:
        yield from ("--symlink", str(source), path)
    elif not os.path.exists(source) or not _has_place(mount, policy):
        return
    elif mount.kind is Kind.ABSENT:
        yield from ("--tmpfs", path)
    elif mount.kind is Kind.DENIED:
        yield from ("--ro-bind", str(_blank(source, folder.part("blanks", source))), path)
    elif mount.layer:
        option = "--bind" if mount.kind is Kind.LAYER else "--ro-bind"
        yield from (option, str(holder.overlay(source, mount.layer)), path)
    else:
        yield from ("--bind" if mount.kind is Kind.WRITE else "--ro-bind", str(source), path)


def _has_place(mount: Mount, policy: Policy) -> bool:
    """bubblewrap cannot make a mount point in a read-only folder, so a cache's folder is made here."""
    if mount.source is None:
        return True
    outer = policy.around(mount)
    if outer.source or outer.kind is not Kind.READ:
        return True
    if mount.source.is_dir():
        with contextlib.suppress(OSError):
            mount.path.mkdir(parents=True)
    return os.path.exists(mount.path)


def _blank(original: Path, blank: Path) -> Path:
    """An unreadable stand-in. A file's has its size and time, by which git sees that it is unchanged."""
    status, is_folder = original.stat(), original.is_dir()
    blank = blank.with_name(f"{blank.name}-{'folder' if is_folder else 'file'}")
    if is_folder:
        blank.mkdir(0, exist_ok=True)
        return blank
    blank.touch(0)
    blank.chmod(0o200)
    os.truncate(blank, status.st_size)
    blank.chmod(status.st_mode & 0o100)
    os.utime(blank, ns=(status.st_atime_ns, status.st_mtime_ns))
    return blank
