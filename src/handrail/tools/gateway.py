"""A SOCKS proxy on loopback for the browser: redirects, sockets and workers all have to pass it."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Self

GRANTED, REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))
SCHEMES = {80: "http://{}", 443: "https://{}"}


class Gateway:
    def __init__(self, admits: Callable[[str], bool]) -> None:
        self._admits = admits
        self.url = ""

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1")
        self.url = f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.closing(writer),
            contextlib.suppress(OSError, ValueError, EOFError, asyncio.CancelledError),
        ):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\x05\x00")
            length = (await reader.readexactly(5))[4]  # Chromium always sends a name, even for an address
            host, port = (
                (await reader.readexactly(length)).decode(),
                int.from_bytes(await reader.readexactly(2)),
            )
            if not self._admits(
                SCHEMES.get(port, f"http://{{}}:{port}").format(f"[{host}]" if ":" in host else host)
            ):
                return writer.write(REFUSED)
            far_reader, far_writer = await asyncio.open_connection(host, port)
            writer.write(GRANTED)
            await asyncio.gather(_pour(reader, far_writer), _pour(far_reader, writer))
        return None


async def _pour(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()
