"""Linux's Landlock, for where namespaces are forbidden."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from handrail.core.access import Grant
from handrail.safety.places import within
from handrail.safety.sandbox.base import Confined, Sandbox, run_probe

READ = AccessFS.EXECUTE | AccessFS.READ_FILE
DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
EVERYTHING = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx")
SINCE = {3: "truncating files", 4: "TCP", 6: "signals", 9: "Unix sockets", 10: "UDP"}


class Landlock(Sandbox):
    name = "landlock"

    def probe(self) -> str | None:
        if not landlockpy.supported() or (version := landlockpy.abi_version()) < 2:
            return "this kernel does not have it"
        self.gaps = (
            "commands can change git hooks and config inside the workspace, and any file's mode",
            "the network is filtered by port, not address",
            *(f"this kernel does not confine {what}" for since, what in SINCE.items() if version < since),
        )

        def confined_probe() -> str | None:
            with Ruleset() as rules:
                rules.allow_path("/", READ | AccessFS.READ_DIR)
                rules.allow_path("/dev/null", DEVICE)
                rules.restrict()
            return run_probe([], scratch)

        scratch = self.boundary.scratch
        with ThreadPoolExecutor(1) as thread:  # a ruleset binds only the thread that enters it
            return thread.submit(confined_probe).result()

    def confine(self, argv: list[str], cwd: Path, grant: Grant, ports: Collection[int]) -> Confined:
        outgoing = AccessNet.NONE if grant.network else AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP
        with Ruleset(handled_net=outgoing, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
            granted = [
                (Path("/"), AccessFS.READ_DIR),
                *((path, READ) for path in _all_but(Path("/"), self.boundary.hidden)),
                *((Path(device), DEVICE) for device in DEVICES),
                *((folder, EVERYTHING) for folder in (*self.writable(grant), Path("/dev/shm"))),
            ]
            for path, access in granted:
                with contextlib.suppress(OSError):
                    rules.allow_path(path, access)
            if rules.handled_net:
                for port in ports:
                    rules.allow_port(port, AccessNet.CONNECT_TCP)
            return Confined(argv, os.dup(rules.fileno()))


def _all_but(folder: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """The paths that make up `folder` without `hidden`, since Landlock can only allow."""
    if not any(within(path, [folder]) for path in hidden):
        yield folder
    elif folder not in hidden:
        with contextlib.suppress(OSError):
            for child in folder.iterdir():
                if not child.is_symlink():
                    yield from _all_but(child, hidden)
