"""Linux's Landlock, for where namespaces are forbidden."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from handrail.core.language import tr_both, tr_later
from handrail.safety.policy import VISIBLE, Kind, Mount, Policy
from handrail.safety.sandbox.base import Confined, Sandbox, run_probe
from handrail.safety.sandbox.stand_in import stand_in_home

if TYPE_CHECKING:
    from handrail.safety.caches import CacheFolder

READ = AccessFS.EXECUTE | AccessFS.READ_FILE
DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
FILE = DEVICE | AccessFS.EXECUTE | AccessFS.RESOLVE_UNIX
EVERYTHING = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx")
SINCE = {
    3: tr_later("truncating files"),
    4: "TCP",
    6: tr_later("signals"),
    9: tr_later("Unix sockets"),
    10: "UDP",
}


class Landlock(Sandbox):
    name = "landlock"

    def probe(self) -> str | None:
        if not landlockpy.supported() or (version := landlockpy.abi_version()) < 2:
            return tr_both("this kernel does not have it")
        self.gaps = (
            tr_both(
                "git hooks and config are put back after a command, and a program can change any file's mode"
            ),
            tr_both("the network is filtered by port, not address"),
            *(
                tr_both("this kernel does not confine {what}", what=tr_both(what))
                for since, what in SINCE.items()
                if version < since
            ),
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

    def confine(self, argv: list[str], cwd: Path, policy: Policy, folder: "CacheFolder") -> Confined:
        home = folder.path / "home"
        variables = stand_in_home(policy, self.settings.user_home, home, self.settings.environ)
        outgoing = AccessNet.NONE if policy.network else AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP
        originals = self.settings.copy.originals if self.settings.copy else ()
        with Ruleset(handled_net=outgoing, scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
            granted = [
                *_rights(policy, [str(path) for path in originals]),
                *((device, DEVICE) for device in DEVICES),
                (str(home), AccessFS.READ_DIR),
                ("/dev/shm", EVERYTHING),
            ]
            for path, access in granted:
                with contextlib.suppress(OSError):
                    rules.allow_path(path, access if os.path.isdir(path) else access & FILE)
            if rules.handled_net:
                for port in policy.ports:
                    rules.allow_port(port, AccessNet.CONNECT_TCP)
            return Confined(argv, variables, os.dup(rules.fileno()))


def _rights(policy: Policy, originals: Sequence[str]) -> Iterator[tuple[str, AccessFS]]:
    """Landlock can only allow, and a folder's rights hold for all that is in it.

    So a writable folder that holds a worktree's original is opened entry by entry.
    """
    for mount in policy.mounts:
        if mount.kind not in VISIBLE or _is_in_writable(mount, policy):
            continue
        source = str(mount.source or mount.path)
        inner = [] if mount.source else list(policy.beneath(mount.path))
        absent = [str(each.path) for each in inner if each.kind is Kind.ABSENT or each.source]
        denied = [str(each.path) for each in inner if each.kind is Kind.DENIED]
        if denied:  # they can still be listed, so that git does not take them for deleted
            yield from ((path, AccessFS.READ_DIR) for path in _all_but(source, absent))
        yield from ((path, READ | AccessFS.READ_DIR) for path in _all_but(source, absent + denied))
        if mount.kind is Kind.WRITE:
            yield from ((path, EVERYTHING & ~READ) for path in _all_but(source, originals))


def _is_in_writable(mount: Mount, policy: Policy) -> bool:
    """Such a path has its rights already. A command may have made it a link, which a rule would follow."""
    outer = policy.around(mount)
    return outer is not mount and outer.kind is Kind.WRITE and not (mount.source or outer.source)


def _all_but(folder: str, hidden: Sequence[str]) -> Iterator[str]:
    """The paths that make up `folder` without `hidden`."""
    if folder in hidden:
        return
    inside = [path for path in hidden if path.startswith(folder.rstrip("/") + "/")]
    if not inside:
        yield folder
        return
    with contextlib.suppress(OSError), os.scandir(folder) as children:
        for child in children:
            if not child.is_symlink():
                yield from _all_but(child.path, inside)
