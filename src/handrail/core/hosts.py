"""Hosts as connections and `host(...)` rules name them, and what kept a connection from one."""

import ipaddress
import re
import socket
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from handrail.core.language import tr_both

LOCALHOST = "localhost"
_WRITTEN = r"(?P<name>\[[\da-fA-F:.]+\]|[^\s:/@\[\]]+)(?::(?P<port>\d{1,5}|\*))?"
_NAME = r"[a-z0-9_*-]+(\.[a-z0-9_*-]+)*"
IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


def ip_address(name: str) -> IPAddress | None:
    """The address that `name` spells, in any form that a resolver takes, such as `127.1`."""
    with suppress(OSError, ValueError):
        return ipaddress.IPv4Address(socket.inet_aton(name))
    with suppress(ValueError):
        address = ipaddress.IPv6Address(name)
        return address.ipv4_mapped or address
    return None


def is_loopback(name: str) -> bool:
    if address := ip_address(name):
        return address.is_loopback or address.is_unspecified
    return name == LOCALHOST or name.endswith(f".{LOCALHOST}")


class Address(Struct, frozen=True):
    """A host in one spelling, with a port. In a rule, `name` may have wildcards and port 0 means any."""

    name: str
    port: int = 0

    @classmethod
    def parse(cls, text: str, default_port: int = 0) -> "Address":
        """Read NAME or NAME:PORT. Raises `ValueError` for anything else."""
        problem = ValueError(
            tr_both("{text!r} is not a host such as example.com, *.example.com or localhost:8080", text=text)
        )
        if not (found := re.fullmatch(_WRITTEN, text)):
            raise problem
        name = found["name"].strip("[]").removesuffix(".")
        port = default_port if found["port"] in (None, "*") else int(found["port"])
        try:
            name = name.lower() if name.isascii() else name.encode("idna").decode()
        except UnicodeError:
            raise problem from None
        address = ip_address(name)
        if port > 65535 or len(name) > 253 or not (address or re.fullmatch(_NAME, name)):
            raise problem
        return cls(str(address or name), port)

    @classmethod
    def of_url(cls, url: str) -> "Address":
        parts = urlsplit(url)
        return cls.parse(parts.netloc.rpartition("@")[2], 443 if parts.scheme == "https" else 80)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    @property
    def is_local(self) -> bool:
        return is_loopback(self.name)

    @property
    def whole(self) -> "Address":
        """What one approval covers: every port of another host, or one port of this machine."""
        return Address(LOCALHOST, self.port) if self.is_local else Address(self.name)

    @property
    def rule(self) -> str:
        return f"host({self})"

    def covers(self, other: "Address") -> bool:
        """Whether this pattern names `other`. No wildcard names this machine."""
        if self.port not in (0, other.port):
            return False
        if self.is_local or other.is_local:
            return self.is_local and other.is_local
        return bool(re.fullmatch(".*".join(map(re.escape, self.name.split("*"))), other.name))


Cause = Literal[
    "unattended",  # nobody was there to ask
    "between_turns",
    "declined",  # `detail` is the user's advice
    "rule",  # `detail` is the deny rule
    "read_only",
    "address",  # the name leads to `detail`, which no approval covers
    "unreachable",  # it was allowed, and failed with `detail` as it would have outside
    "late",  # it was allowed after the command had ended
    "closed_port",  # this machine listens on it, outside the sandbox
    "own_localhost",  # a port of the sandbox's localhost refused, and which one is unknown
    "no_proxy",  # a program went around the proxy, and found no network
]


class Obstacle(Struct, frozen=True):
    """Why a connection was not made."""

    cause: Cause
    address: Address | None = None
    detail: str = ""
