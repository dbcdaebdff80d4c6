"""The proxy's listening end. The event loop accepts and decides; threads carry the bytes."""

import asyncio
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Self

from handrail.core.hosts import Address, Obstacle
from handrail.safety.proxy.routes import Blocked, Route, Router

MAX_CONNECTIONS = 300
"""Well above what package managers open, and few enough to leave handrail some descriptors."""

Admit = Callable[[Address], Coroutine[object, object, Address | Obstacle]]
"""Returns the address to connect to, which may be another port of this machine, or why not."""


class Proxy:
    """Serves one client, such as one command, so that every connection is known to be that client's.

    `report` gets each obstacle. Unless it `explains`, the proxy then hangs up in place of an HTTP error,
    which a browser would take for the site's own page.
    """

    def __init__(
        self,
        admit: Admit,
        report: Callable[[Obstacle], None],
        router: Router,
        listener: socket.socket | None = None,
        *,
        explains: bool = True,
    ) -> None:
        self._admit = admit
        self._report = report
        self._router = router
        self._explains = explains
        self._listener = listener or socket.create_server(("127.0.0.1", 0), backlog=MAX_CONNECTIONS)
        self._listener.setblocking(False)
        self._clients: set[socket.socket] = set()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._listener, self._accept)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            client = self._listener.accept()[0]
            if len(self._clients) >= MAX_CONNECTIONS:
                client.close()
                return
            self._clients.add(client)
            threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        from handrail.safety.proxy.connection import Connection

        try:
            with client, suppress(OSError, CancelledError):
                Connection(client, self._open, self._explains).serve()
        finally:
            self._clients.discard(client)

    def _open(self, target: Address, scheme: str) -> Route:
        """Called in a connection's thread, which waits here while the user is asked."""

        async def report(obstacle: Obstacle) -> None:
            self._report(obstacle)

        if self._loop.is_closed():
            raise CancelledError
        try:
            admitted = asyncio.run_coroutine_threadsafe(self._admit(target), self._loop).result()
            if isinstance(admitted, Obstacle):
                raise Blocked(admitted)
            return self._router.open(admitted, scheme)
        except Blocked as blocked:
            if not self._loop.is_closed():  # it is on record before the client hears of it, and ends
                asyncio.run_coroutine_threadsafe(report(blocked.obstacle), self._loop).result()
            raise
