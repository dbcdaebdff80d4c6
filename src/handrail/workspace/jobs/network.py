"""One command's way to the network: its own port of the proxy, its questions, and what stood in its way."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from handrail.core.access import Grant
from handrail.core.events import Decision
from handrail.core.hosts import Address, Obstacle
from handrail.core.turn import Turn
from handrail.safety.hosts import HostGate
from handrail.text.hosts import denial
from handrail.workspace.jobs.direct import Attempts

if TYPE_CHECKING:
    from handrail.safety.proxy.server import Proxy

MAX_OBSTACLES = 100


class CommandNetwork:
    """Decides on a command's connections. `own_port` says where this machine reaches a port that is open to commands anyway."""

    def __init__(
        self,
        command: str,
        grant: Grant,
        gate: HostGate,
        own_port: Callable[[int], int | None],
        on_close: Callable[["CommandNetwork"], None],
    ) -> None:
        self.ports: list[int] = []
        """The ports of this machine that the command may connect to by itself."""
        self.is_confined = False
        self.attempts_before: Attempts | None = None
        self._obstacles: list[Obstacle] = []
        self._on_close = on_close
        self._command = command
        self._granted = grant.hosts
        self._gate = gate
        self._own_port = own_port
        self._proxy: Proxy | None = None
        self._turn: Turn | None = None
        self._call_id = ""
        self._seen: set[Obstacle] = set()
        self._unrecorded: list[Decision] = []
        self._declined: dict[Address, Obstacle] = {}
        self._deciding: set[asyncio.Task[Obstacle | None]] = set()
        self._waiting_since = self._waited = 0.0

    @property
    def proxy_port(self) -> int | None:
        return self._proxy.port if self._proxy else None

    def serve(self, environ: Mapping[str, str], listener: socket.socket | None = None) -> int:
        """Start the proxy, and return its port. Unless the command `is_confined`, only deny rules count."""
        from handrail.safety.proxy.routes import Router
        from handrail.safety.proxy.server import Proxy

        router = Router(environ, is_guarded=self.is_confined)
        self._proxy = Proxy(self._admit, self.report, router, listener)
        return self._proxy.port

    def close(self) -> None:
        proxy, self._proxy = self._proxy, None
        if proxy:
            proxy.close()
        self._on_close(self)

    def attend(self, turn: Turn | None, call_id: str = "") -> None:
        """Ask and record in `turn` from now on. With none, open questions are withdrawn, and no more are asked."""
        if turn is None:
            for deciding in self._deciding:
                deciding.cancel()
        elif turn is not self._turn:
            self._seen.clear()
        self._turn, self._call_id = turn, call_id
        self._record()

    def report(self, obstacle: Obstacle) -> None:
        if obstacle in self._seen or len(self._seen) >= MAX_OBSTACLES:
            return
        self._seen.add(obstacle)
        self._obstacles.append(obstacle)
        if decision := denial(obstacle, self._call_id):
            self._unrecorded.append(decision)
        self._record()

    def take_obstacles(self) -> Sequence[Obstacle]:
        """Return what stood in the command's way since the last call."""
        taken, self._obstacles = self._obstacles, []
        return taken

    async def wait_patiently(self, wait: Callable[[float], Awaitable[object]], seconds: float) -> None:
        """Call `wait` for `seconds` that do not run while the user is asked, and see every question answered."""
        while seconds > 0:
            started, waited = time.monotonic(), self._waited
            await wait(seconds)
            while self._deciding:
                await asyncio.wait(self._deciding)
            if self._waited == waited:
                return
            seconds -= (time.monotonic() - started) - (self._waited - waited)

    def _record(self) -> None:
        while self._turn and self._unrecorded:
            self._turn.emit(self._unrecorded.pop(0))

    async def _admit(self, address: Address) -> Address | Obstacle:
        if rule := self._gate.forbids(address):
            return Obstacle("rule", address.whole, rule)
        if address.is_local and (port := self._own_port(address.port)):
            return Address(address.name, port)
        is_granted = any(each.covers(address) for each in self._granted)
        if not self.is_confined or is_granted or self._gate.allows(address):
            return address
        return self._declined.get(address.whole) or await self._ask(address) or address

    async def _ask(self, address: Address) -> Obstacle | None:
        async def decide() -> Obstacle | None:
            obstacle = await self._gate.decide(
                address, self._command, self._turn, self._call_id, is_waiting=True
            )
            if obstacle and obstacle.cause == "declined":
                self._declined[address.whole] = obstacle
            if obstacle:
                self.report(obstacle)
            elif self._proxy is None:
                self.report(Obstacle("late", address.whole))
            return obstacle

        if not self._deciding:
            self._waiting_since = time.monotonic()
        self._deciding.add(deciding := asyncio.create_task(decide()))
        deciding.add_done_callback(self._decided)
        await asyncio.wait([deciding])
        if deciding.cancelled():
            return Obstacle("between_turns", address.whole)
        if deciding.exception():  # whatever was to ask the user has failed
            return Obstacle("unattended", address.whole)
        return deciding.result()

    def _decided(self, deciding: asyncio.Task[Obstacle | None]) -> None:
        self._deciding.remove(deciding)
        if not self._deciding:
            self._waited += time.monotonic() - self._waiting_since
