"""macOS's Seatbelt, through sandbox-exec."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.core.language import tr_later
from handrail.safety.places import real
from handrail.safety.policy import Kind, Mount, Policy
from handrail.safety.sandbox.base import Confined, Sandbox, run_probe
from handrail.safety.sandbox.stand_in import stand_in_home

if TYPE_CHECKING:
    from handrail.safety.caches import CacheFolder

PROGRAM = "/usr/bin/sandbox-exec"
CS_DARWIN_USER_TEMP_DIR, CS_DARWIN_USER_CACHE_DIR = 65537, 65538
BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
DEVICES = '(allow file-write* file-ioctl (regex #"^/dev/(null|zero|fd/|tty|ptmx|dtracehelper)"))'
SERVICES = (
    "system.opendirectoryd.libinfo",
    "system.opendirectoryd.membership",
    "system.logger",
    "system.notification_center",
    "logd",
    "bsd.dirhelper",
    "FSEvents",
    "PowerManagement.control",
)
"""None of these starts a program, as Launch Services and Apple Events would, outside the sandbox."""
NETWORK = """\
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)"""
NETWORK_SERVICES = (
    "networkd",
    "ocspd",
    "trustd.agent",
    "SystemConfiguration.DNSConfiguration",
    "SystemConfiguration.configd",
)
CONTENT = "file-read-data file-read-xattr file-map-executable"
JAVA_LOOPBACK = "-Djava.net.preferIPv4Stack=true"
"""The rule for localhost misses the IPv4-mapped address that Java would use."""


class Seatbelt(Sandbox):
    name = "seatbelt"
    can_guard = True
    closes_ports = False
    gaps = (
        tr_later(
            "commands can reach every loopback port of this machine, and write in its temporary folders"
        ),
    )

    def probe(self) -> str | None:
        read_only = Policy((Mount(Path("/"), Kind.READ),))
        return run_probe([PROGRAM, "-p", profile(read_only)], self.boundary.scratch)

    def confine(self, argv: list[str], cwd: Path, policy: Policy, folder: "CacheFolder") -> Confined:
        environ, home = self.settings.environ, folder.path / "home"
        variables = stand_in_home(policy, self.settings.user_home, home, environ)
        if not policy.network:
            variables["JAVA_TOOL_OPTIONS"] = f"{environ.get('JAVA_TOOL_OPTIONS', '')} {JAVA_LOOPBACK}".strip()
        return Confined([PROGRAM, "-p", profile(policy, _temporary_folders(), home), *argv], variables)


def profile(policy: Policy, temporary: Sequence[Path] = (), home: Path | None = None) -> str:
    """The policy in Seatbelt's language, in which the last rule that matches wins."""
    lines = [BASE, _services(SERVICES)]
    if policy.network:
        lines += [NETWORK, _services(NETWORK_SERVICES)]
    lines += [f"(allow file-write* (subpath {_quoted(folder)}))" for folder in temporary]
    # What stands in for a path lies in handrail's state, which is hidden, so those rules come last.
    for mount in sorted(policy.mounts, key=lambda mount: mount.source is not None):
        lines += _rules(mount)
    if home:
        lines.append(f"(allow {CONTENT} (subpath {_quoted(home)}))")
    return "\n".join([*lines, DEVICES])


def _rules(mount: Mount) -> Iterator[str]:
    path = _quoted(mount.source or mount.path)
    if mount.kind in (Kind.ABSENT, Kind.DENIED):
        yield f"(deny {CONTENT} file-write* (subpath {path}))"
        yield f"(deny network-bind network-outbound (subpath {path}))"
    elif mount.kind is Kind.READ:
        yield f"(allow {CONTENT} (subpath {path}))"
        if path != '"/"':
            yield f"(deny file-write* (subpath {path}))"
    elif mount.kind is Kind.WRITE:
        yield f"(allow {CONTENT} file-write* (subpath {path}))"
        yield f"(allow network-bind network-outbound (subpath {path}))"  # a tool's sockets to its own helpers
        if not os.path.isfile(mount.path):
            yield f"(deny file-write-unlink (literal {path}))"


def _temporary_folders() -> list[Path]:
    """Apple's mktemp and compilers use the per-user folders, whatever TMPDIR says."""
    folders = ["/tmp"]
    for name in (CS_DARWIN_USER_TEMP_DIR, CS_DARWIN_USER_CACHE_DIR):
        with suppress(OSError, ValueError):
            folders.append(os.confstr(name) or "/tmp")
    return [real(Path(folder)) for folder in folders]


def _services(names: Sequence[str]) -> str:
    return "(allow mach-lookup " + " ".join(f'(global-name "com.apple.{name}")' for name in names) + ")"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
