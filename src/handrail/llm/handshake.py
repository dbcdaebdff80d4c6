"""A TLS handshake that is made ahead of the first request, while the rest of handrail loads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import httpcore2

from handrail.llm.http import CONNECT_SECONDS, tls_context

IDLE_SECONDS = 5
"""How long an unused connection is trusted. Some servers close theirs soon after."""
PROBE_SECONDS = 0.002


class Handshake(NamedTuple):
    task: asyncio.Task[httpcore2.AsyncNetworkStream]
    began: float


_waiting: dict[tuple[str, int], Handshake] = {}


@contextlib.asynccontextmanager
async def early_handshake(origin: httpcore2.Origin) -> AsyncIterator[None]:
    """Start connecting to `origin`, for the first request that is sent to it inside this block."""
    place = (origin.host.decode(), origin.port)
    task = asyncio.create_task(_shake_hands(*place))
    _waiting[place] = Handshake(task, time.monotonic())
    try:
        yield
    finally:
        if _waiting.pop(place, None):
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await (await task).aclose()


class Backend(httpcore2.AnyIOBackend):
    """Takes up an early handshake in place of connecting, if there is a fresh one."""

    async def connect_tcp(
        self, host: str, port: int, *args: Any, **kwargs: Any
    ) -> httpcore2.AsyncNetworkStream:
        early = _waiting.get((host, port))
        if early and time.monotonic() - early.began < IDLE_SECONDS:
            has_waited = _waiting.pop((host, port)).task.done()
            stream = await early.task
            if not (has_waited and await _was_closed(stream)):
                return _Secured(stream)
            await stream.aclose()
        return await super().connect_tcp(host, port, *args, **kwargs)


class _Secured(httpcore2.AsyncNetworkStream):
    """A stream whose TLS has started already."""

    def __init__(self, stream: httpcore2.AsyncNetworkStream) -> None:
        self._stream = stream

    async def start_tls(self, *_: Any, **__: Any) -> httpcore2.AsyncNetworkStream:
        return self._stream


async def _was_closed(stream: httpcore2.AsyncNetworkStream) -> bool:
    """Only a read can tell, since TLS's own messages make a live connection readable too."""
    try:
        await stream.read(1, timeout=PROBE_SECONDS)
    except httpcore2.ReadTimeout:
        return False
    except (httpcore2.NetworkError, OSError):
        pass
    return True


async def _shake_hands(host: str, port: int) -> httpcore2.AsyncNetworkStream:
    connecting = httpcore2.AnyIOBackend().connect_tcp(host, port, CONNECT_SECONDS)
    stream, context = await asyncio.gather(connecting, asyncio.to_thread(tls_context))
    return await stream.start_tls(context, host.removesuffix("."), CONNECT_SECONDS)
