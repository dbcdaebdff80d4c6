"""Connections that went around the proxy and failed, as the kernel counted them in the sandbox's network."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from handrail.core.hosts import LOCALHOST, Address, Obstacle

LOCAL_PORT = re.compile(
    r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1|\bport|\s-p)[^\w\n]{1,5}(\d{2,5})\b", re.IGNORECASE
)


class Attempts(NamedTuple):
    unrouted: int
    """Packets for another machine, and DNS queries for a resolver on this one."""
    opened: int
    refused: int

    def since(self, earlier: "Attempts") -> "Attempts":
        return Attempts(*(now - then for now, then in zip(self, earlier, strict=True)))


def attempts(pid: int | None) -> Attempts | None:
    """The counts of the network that the process lives in."""
    if pid is None:
        return None
    try:
        rows = [line.split() for line in Path(f"/proc/{pid}/net/snmp").read_text().splitlines()]
        counts = {
            names[0] + name: int(value)
            for names, values in zip(rows[::2], rows[1::2], strict=True)
            for name, value in zip(names[1:], values[1:], strict=True)
        }
        unrouted = counts["Ip:OutNoRoutes"] + counts["Udp:NoPorts"]
        return Attempts(unrouted, counts["Tcp:ActiveOpens"], counts["Tcp:AttemptFails"])
    except (OSError, ValueError, KeyError):  # not every kernel that calls itself Linux keeps them
        return None


def obstacles(
    made: Attempts | None, command: str, output: Callable[[], str], reachable: Collection[int]
) -> list[Obstacle]:
    """What the sandbox did to a command's own connections. With no counts, only the ports that it names tell."""
    found = []
    if made and made.unrouted:
        found.append(Obstacle("no_proxy"))
    if made and not made.refused:
        return found
    named = set(map(int, LOCAL_PORT.findall(f"{command}\n{output()}" if made else command)))
    if named:
        from handrail.workspace.jobs.processes import machine_ports

        closed = sorted(named.intersection(machine_ports()).difference(reachable))
        found += [Obstacle("closed_port", Address(LOCALHOST, port)) for port in closed]
    elif made and made.refused == made.opened:
        found.append(Obstacle("own_localhost"))
    return found
