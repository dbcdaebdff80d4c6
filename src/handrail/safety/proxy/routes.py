"""The way to a host that has been allowed: straight there, or through the user's own proxy."""

import asyncio
import base64
import ipaddress
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from handrail.core.hosts import LOCALHOST, Address, Obstacle, ip_address
from handrail.settings.proxies import proxy_for

CONNECT_SECONDS = 30
NEXT_ADDRESS_SECONDS = 3
"""For an address that has others after it. IPv6 is often there, and leads nowhere."""
LOOKUP_SECONDS = 2
"""For a name that the user's proxy will look up itself. Behind such a proxy, DNS may never answer."""
METADATA = {ipaddress.ip_address("100.100.100.200"), ipaddress.ip_address("fd00:ec2::254")}
"""The cloud metadata services that are not link-local: Alibaba's, and that of AWS over IPv6."""
FAKE_ADDRESSES = ipaddress.ip_network("198.18.0.0/15")
"""Clash and sing-box answer every name from here. Given as a number, one would hide the name it stands for."""
PROXY_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}


class Blocked(Exception):
    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


class Route(NamedTuple):
    """With `proxy_headers`, the socket leads to an HTTP proxy, and each request is to carry them."""

    socket: socket.socket
    proxy_headers: list[tuple[bytes, bytes]] | None = None


def resolve(name: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


def dial(address: str, port: int, seconds: float) -> socket.socket:
    return socket.create_connection((address, port), seconds)


class Router:
    """Connects to hosts, and blocks. If it `is_guarded`, no name may lead to this machine or its cloud's metadata."""

    def __init__(
        self,
        environ: Mapping[str, str],
        is_guarded: bool = True,
        resolver: Callable[[str], Sequence[str]] | None = None,
        dialer: Callable[[str, int, float], socket.socket] | None = None,
    ) -> None:
        self._environ = environ
        self.is_guarded = is_guarded
        self._resolve = resolver or resolve
        self._dial = dialer or dial
        self._looked_up: dict[str, Sequence[str]] = {}

    def open(self, target: Address, scheme: str) -> Route:
        """Connect to the target, or raise `Blocked`."""
        try:
            if proxy := proxy_for(f"{scheme}://{target}", self._environ):
                self._guard(target, self._addresses_behind_proxy(target.name))
                return self._through(proxy, target)
            addresses = self._addresses(target.name)
            self._guard(target, addresses)
            return Route(self._first_to_answer(addresses, target.port))  # never looked up a second time
        except (OSError, UnicodeError) as error:
            raise Blocked(Obstacle("unreachable", target, _said(error))) from None

    def _addresses(self, name: str) -> Sequence[str]:
        if ip_address(name):
            return [name]
        if name.rpartition(".")[2] == LOCALHOST:
            return ["127.0.0.1", "::1"]
        return list(dict.fromkeys(self._resolve(name)))

    def _addresses_behind_proxy(self, name: str) -> Sequence[str]:
        """What this machine knows of a name that the user's proxy will look up, which may be nothing."""
        if ip_address(name) or not self.is_guarded:
            return [name]
        if name not in self._looked_up:
            found: Future[Sequence[str]] = Future()

            def look_up() -> None:
                try:
                    found.set_result(self._resolve(name))
                except (OSError, UnicodeError):
                    found.set_result([])

            threading.Thread(target=look_up, daemon=True).start()
            try:
                addresses = found.result(LOOKUP_SECONDS)
            except TimeoutError:
                addresses = []
            # A filtering resolver answers with no address for the very names that need the proxy.
            self._looked_up[name] = [each for each in addresses if each not in ("0.0.0.0", "::")]
        return self._looked_up[name]

    def _guard(self, target: Address, addresses: Sequence[str]) -> None:
        if not self.is_guarded or target.is_local:  # a port of this machine was approved as just that
            return
        for address in filter(None, map(ip_address, addresses)):
            is_own = address.is_loopback or address.is_unspecified or address.is_link_local
            is_disguise = address in FAKE_ADDRESSES and str(address) == target.name
            if is_own or is_disguise or address in METADATA:
                raise Blocked(Obstacle("address", target.whole, str(address)))

    def _first_to_answer(self, addresses: Sequence[str], port: int) -> socket.socket:
        for address in addresses[:-1]:
            with suppress(OSError):
                return self._dial(address, port, NEXT_ADDRESS_SECONDS)
        return self._dial(addresses[-1], port, CONNECT_SECONDS)

    def _through(self, url: str, target: Address) -> Route:
        try:
            proxy = urlsplit(url)
            name, port = proxy.hostname or LOCALHOST, proxy.port or PROXY_PORTS[proxy.scheme]
        except (ValueError, KeyError):
            raise OSError(
                "the proxy variable should look like http://HOST:PORT or socks5://HOST:PORT"
            ) from None
        try:
            if proxy.scheme.startswith("socks"):
                return Route(_socks(proxy, Address(name, port), target))
            connection = self._first_to_answer(self._addresses(name), port)
            if proxy.scheme == "https":
                connection = _decrypted(connection, name)
        except OSError as error:
            raise OSError(f"the user's proxy at {name}:{port} failed ({_said(error)})") from None
        if proxy.username is None:
            return Route(connection, [])
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
        return Route(connection, [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))])


def _said(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _socks(url: SplitResult, proxy: Address, target: Address) -> socket.socket:
    """The proxy gets the name, not an address: its rules go by name, and its DNS may be the one that works."""
    from python_socks import ProxyError, ProxyType
    from python_socks.sync import Proxy

    kind = ProxyType.SOCKS4 if url.scheme.startswith("socks4") else ProxyType.SOCKS5
    username, password = unquote(url.username or ""), unquote(url.password or "")
    try:
        client = Proxy(kind, proxy.name, proxy.port, username, password, rdns=True)
        return client.connect(target.name, target.port, CONNECT_SECONDS)
    except ProxyError as error:
        raise OSError(str(error)) from None


def _decrypted(connection: socket.socket, name: str) -> socket.socket:
    """A plain socket whose other end speaks TLS over `connection`, since two threads cannot share a TLS socket."""
    near, far = socket.socketpair()
    ready: Future[None] = Future()

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with closing(sink), suppress(OSError):
            while data := await source.read(1 << 18):
                sink.write(data)
                await sink.drain()

    async def bridge() -> None:
        try:
            outer = await asyncio.open_connection(sock=connection, ssl=True, server_hostname=name)
        except OSError as error:
            near.close()
            far.close()
            return ready.set_exception(error)
        ready.set_result(None)
        inner = await asyncio.open_connection(sock=far)
        await asyncio.gather(copy(inner[0], outer[1]), copy(outer[0], inner[1]))
        return None

    threading.Thread(target=asyncio.run, args=[bridge()], daemon=True).start()
    ready.result()
    return near
