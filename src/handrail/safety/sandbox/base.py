"""What a sandbox is, and the one that confines nothing."""

import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from handrail.core.language import tr_both
from handrail.safety.boundary import Boundary
from handrail.safety.policy import Policy
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.safety.caches import CacheFolder


class Confined(NamedTuple):
    argv: list[str]
    variables: dict[str, str] = {}
    """What the back end itself needs in the environment."""
    ruleset: int | None = None
    """A Landlock ruleset to enter first. The caller closes it."""
    private_network: bool = False


class Sandbox:
    name = "none"
    fallback_reason = ""
    """Why no better back end is in use."""
    gaps: tuple[str, ...] = ()
    """What this back end does not enforce here."""
    can_mount = False
    """It can show one path at another's place, such as the conversation's temporary folder at /tmp."""
    can_guard = False
    """It can keep a path read-only inside a writable folder."""
    closes_ports = True
    """It keeps commands from the ports of this machine that the policy does not name."""

    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self.settings = settings
        self.boundary = boundary

    def probe(self) -> str | None:
        """Try it for real, and say why it cannot be used."""
        return None

    def confine(self, argv: list[str], cwd: Path, policy: Policy, folder: "CacheFolder") -> Confined:
        """Wrap a command. In `folder` the back end may keep files that no command can replace."""
        return Confined(argv)

    def can_layer(self, place: Path, folder: "CacheFolder") -> bool:
        """Whether a layer that is kept in the folder `place` can show what lies under it."""
        return False

    def open_network(self, folder: "CacheFolder") -> int | None:
        """Make the commands' own network, if they are to have one. Returns the id of a process in it."""
        return None

    def netns_socket(self) -> socket.socket | None:
        """The socket that hands out sockets of the commands' network namespace, if they have one."""
        return None

    def close(self) -> None:
        pass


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
    return done.stderr.decode(errors="replace").strip() or tr_both("it failed")
