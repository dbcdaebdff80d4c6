"""Work that an interrupt must not cut short, and an event loop that lives on between blocking calls."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
_WALKING = threading.RLock()


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and let it finish even if this task is cancelled meanwhile."""
    working = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(working)
    except asyncio.CancelledError:
        await asyncio.gather(working, return_exceptions=True)
        raise


class BackgroundLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="handrail", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T], interrupt: Callable[[], None] | None = None) -> T:
        """Wait for `work`. On Ctrl+C, call `interrupt` and let the work wind down first."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except KeyboardInterrupt:
            if interrupt:
                self._loop.call_soon_threadsafe(interrupt)
                future.exception()
            raise

    def close(self) -> None:
        self.run(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@contextlib.contextmanager
def one_at_a_time(heartbeat: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Take turns at walking a large tree. `heartbeat` is called while waiting, and may raise, to stop.

    Threads that each make many small system calls fight over the interpreter's lock, and run several times slower.
    """
    while not _WALKING.acquire(timeout=0.05):
        heartbeat()
    try:
        yield
    finally:
        _WALKING.release()
