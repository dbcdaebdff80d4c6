"""One client's connection to the proxy. Requests are read, since each may name another host; replies are not."""

import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from handrail.core.hosts import Address
from handrail.safety.proxy.routes import Blocked, Route
from handrail.text.hosts import explain

CHUNK = 1 << 16
LARGE_CHUNK = 1 << 20
"""For a transfer that fills the small buffer."""
MAX_HEAD_BYTES = 1 << 18
OWN_HEADERS = (b"host", b"proxy-authorization", b"proxy-connection")


class Connection:
    def __init__(self, client: socket.socket, open: Callable[[Address, str], Route], explains: bool) -> None:
        self._client = _prepared(client)
        self._open = open
        self._explains = explains
        self._target: Address | None = None
        self._route: Route | None = None
        self._replies: threading.Thread | None = None

    def serve(self) -> None:
        try:
            self._serve_requests()
            if self._route and self._replies:  # the client has said all, and may still be listening
                self._route.socket.shutdown(socket.SHUT_WR)
                self._replies.join()
        except Blocked as blocked:
            status = "502 Bad Gateway" if blocked.obstacle.cause == "unreachable" else "403 Forbidden"
            self._refuse(status, explain(blocked.obstacle))
        except (h11.ProtocolError, ValueError):
            self._refuse("400 Bad Request", "This is an HTTP proxy. It takes CONNECT, or an http:// address.")
        finally:
            self._leave()

    def _serve_requests(self) -> None:
        unread = b""
        while True:
            parser = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
            if unread:
                parser.receive_data(unread)
            request = self._next(parser)
            if not isinstance(request, h11.Request):
                return
            if request.method == b"CONNECT":
                self._tunnel(request, parser.trailing_data[0])
                return
            self._forward(request, parser)
            unread = parser.trailing_data[0]

    def _next(self, parser: h11.Connection) -> object:
        while (event := parser.next_event()) is h11.NEED_DATA:
            parser.receive_data(self._client.recv(CHUNK))
        return event

    def _tunnel(self, request: h11.Request, unread: bytes) -> None:
        target = Address.parse(request.target.decode(), 443)
        route = self._connect(target, "http" if target.port == 80 else "https")
        if route.proxy_headers is None:
            self._client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:  # the user's proxy answers for us
            name = str(target).encode()
            route.socket.sendall(
                _head(b"CONNECT %s HTTP/1.1" % name, [(b"Host", name), *route.proxy_headers])
            )
        self._pass_replies(route)
        route.socket.sendall(unread)
        _copy(self._client, route.socket)

    def _forward(self, request: h11.Request, parser: h11.Connection) -> None:
        url = urlsplit(request.target.decode())
        if url.scheme != "http":
            raise ValueError(url.scheme)
        target = Address.of_url(url.geturl())
        if not (route := self._route) or target != self._target:
            route = self._connect(target, "http")
            self._pass_replies(route)
        # Both come from the address that was allowed, so that no later reader can take it for another.
        host = str(target).removesuffix(":80").encode()
        path = b"/" + request.target[len(f"http://{url.netloc}") :].removeprefix(b"/")
        if route.proxy_headers is not None:
            path = b"http://" + host + path
        headers = [each for each in request.headers.raw_items() if each[0].lower() not in OWN_HEADERS]
        line = b"%s %s HTTP/%s" % (request.method, path, request.http_version)
        route.socket.sendall(_head(line, [(b"Host", host), *headers, *(route.proxy_headers or ())]))
        is_chunked = b"transfer-encoding" in dict(request.headers)
        if is_chunked and b"content-length" in dict(request.headers):
            raise ValueError("the body has two lengths")
        while isinstance(event := self._next(parser), h11.Data):
            data = event.data
            route.socket.sendall(b"%x\r\n%s\r\n" % (len(data), data) if is_chunked else data)
        if is_chunked:
            route.socket.sendall(b"0\r\n\r\n")

    def _connect(self, target: Address, scheme: str) -> Route:
        if "*" in target.name or not target.port:
            raise ValueError(target)
        self._leave()
        self._target, self._route = target, self._open(target, scheme)
        _prepared(self._route.socket)
        return self._route

    def _pass_replies(self, route: Route) -> None:
        def pass_on() -> None:
            with suppress(OSError):
                _copy(route.socket, self._client)
            if self._route is route:  # it was the host that hung up
                with suppress(OSError):
                    self._client.shutdown(socket.SHUT_WR)

        self._replies = threading.Thread(target=pass_on, daemon=True)
        self._replies.start()

    def _leave(self) -> None:
        """Hang up on the present host."""
        route, self._route = self._route, None
        if route is None:
            return
        with suppress(OSError):
            route.socket.shutdown(socket.SHUT_RDWR)
        if self._replies:
            self._replies.join()
        route.socket.close()

    def _refuse(self, status: str, reason: str) -> None:
        if not self._explains:
            return
        body = f"{reason}\n".encode()
        headers = [
            (b"Content-Type", b"text/plain; charset=utf-8"),
            (b"Content-Length", b"%d" % len(body)),
            (b"Connection", b"close"),
        ]
        self._client.sendall(_head(f"HTTP/1.1 {status}".encode(), headers) + body)


def _prepared(connection: socket.socket) -> socket.socket:
    connection.settimeout(None)
    with suppress(OSError):  # it may not be TCP
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _head(line: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join([line, *(b"%s: %s" % header for header in headers), b"", b""])


def _copy(source: socket.socket, sink: socket.socket) -> None:
    """Copy until the source ends. `os.splice` would save us a copy, but clients read what it sends more slowly."""
    buffer = memoryview(bytearray(CHUNK))
    while size := source.recv_into(buffer):
        sink.sendall(buffer[:size])
        if size == len(buffer) < LARGE_CHUNK:
            buffer = memoryview(bytearray(LARGE_CHUNK))
