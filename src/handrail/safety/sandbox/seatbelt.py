"""macOS's Seatbelt, through sandbox-exec."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from handrail.core.access import Grant
from handrail.safety.places import within
from handrail.safety.sandbox.base import Confined, Sandbox, run_probe

PROGRAM = "/usr/bin/sandbox-exec"
NO_WRITES = '(version 1) (allow default) (deny file-write*) (allow file-write* (regex #"^/dev/(null|zero|fd/|tty|ptmx)"))'
LOOPBACK_ONLY = '(deny network-outbound) (allow network-outbound (remote ip "localhost:*"))'


class Seatbelt(Sandbox):
    name = "seatbelt"
    can_guard = True
    gaps = ("commands can reach every loopback port of this machine, and its system services",)

    def probe(self) -> str | None:
        return run_probe([PROGRAM, "-p", NO_WRITES], self.boundary.scratch)

    def confine(self, argv: list[str], cwd: Path, grant: Grant, ports: Collection[int]) -> Confined:
        """Wrap a command in a profile, in which the last rule that matches wins."""
        profile = [
            NO_WRITES,
            *_rules("allow file-write*", "subpath", self.writable(grant)),
            *_rules("deny file-write*", "subpath", grant.read_only),
            *_rules("allow file-write*", "subpath", (p for p in grant.writes if within(p, grant.read_only))),
            *_rules("deny file-write-unlink", "literal", self.unmovable(grant)),
            *_rules("deny file-write*", "subpath", self.boundary.protected()),
            *_rules("deny file-write-unlink", "literal", self.boundary.repositories()),
            *_rules("deny file-read* file-write*", "subpath", self.boundary.hidden),
        ]
        if not grant.network:
            profile.append(LOOPBACK_ONLY)
        return Confined([PROGRAM, "-p", "\n".join(profile), *argv])


def _rules(action: str, match: str, paths: Iterable[Path]) -> list[str]:
    return [f"({action} ({match} {json.dumps(str(path), ensure_ascii=False)}))" for path in paths]
