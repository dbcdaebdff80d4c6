"""Our side of `keeper.py`: its orders, and its reports."""

import asyncio
import contextlib
import json
import socket
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.safety.boundary import Boundary
from handrail.safety.sidecar import Sidecar


class Exit(NamedTuple):
    code: int
    problem: str = ""
    """Why the real code is unknown."""


class KeeperClient:
    def __init__(self, boundary: Boundary, keeps_jobs: bool) -> None:
        self.has_private_network = False
        self.idle = asyncio.Event()
        """Set while the keeper has no children at all."""
        self._boundary = boundary
        self._keeps_jobs = keeps_jobs
        self._keeper: Sidecar | None = None
        self._answers: deque[asyncio.Future[Any]] = deque()
        self._exits: dict[int, asyncio.Future[Exit]] = {}
        self._unread = b""
        self._starting: asyncio.Future[int] | None = None
        self._offered: set[int] = set()

    @property
    def pid(self) -> int:
        return self._keeper.process.pid if self._keeper else 0

    def connect(self) -> None:
        """Start the keeper, unless it runs."""
        if self._keeper is None:
            script = str(Path(__file__).with_name("keeper.py"))
            if self._keeps_jobs:  # the scratch folder is in use for as long as the jobs live
                keeper = Sidecar([script, "keep"], pass_fds=[self._boundary.scratch_folder.lock])
            else:
                keeper = Sidecar([script, "end"])
            self._keeper = keeper
            asyncio.get_running_loop().add_reader(keeper.socket, self._listen, keeper)

    async def spawn(
        self, argv: list[str], cwd: Path, variables: dict[str, str], descriptors: Sequence[int]
    ) -> int:
        self.idle.clear()
        self._starting = self._ask(
            {"do": "spawn", "argv": argv, "cwd": str(cwd), "env": variables}, descriptors
        )
        return await self._starting

    def exit_of(self, pid: int) -> asyncio.Future[Exit]:
        return self._exits.setdefault(pid, asyncio.get_running_loop().create_future())

    def forget(self, pid: int) -> None:
        self._exits.pop(pid, None)
        if self._keeper:
            self._order({"do": "forget", "pid": pid})

    async def socket_in(self, netns: socket.socket) -> socket.socket:
        """A new socket of the commands' own network, for which `netns` hands them out."""
        if not self.has_private_network:
            self.has_private_network, self._offered = True, set()
            self._order({"do": "netns"}, [netns.fileno()])
        ours, theirs = socket.socketpair()
        with ours, theirs:
            await self._ask({"do": "socket"}, [theirs.fileno()])
            made = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        made.set_inheritable(False)
        return made

    def offer(self, ports: set[int]) -> None:
        """Have just these ports of this machine relayed into the commands' own network, if they have one."""
        if not self.has_private_network or ports == self._offered:
            return
        from handrail.workspace.jobs.processes import machine_ports

        for port in self._offered - ports:
            self.unrelay(port, inward=True)
        for port in ports - self._offered:
            self.relay(port, machine_ports().get(port, "127.0.0.1"), inward=True)
        self._offered = ports

    def relay(self, port: int, address: str, *, inward: bool) -> asyncio.Future[int]:
        return self._ask({"do": "relay", "port": port, "address": address, "inward": inward})

    def unrelay(self, port: int, *, inward: bool) -> None:
        if self._keeper:
            self._order({"do": "unrelay", "port": port, "inward": inward})

    async def aclose(self) -> None:
        if keeper := self._keeper:
            self._disconnect("the conversation has ended")
            if self._keeps_jobs:
                keeper.detach()
            while keeper.process.poll() is None:
                await asyncio.sleep(0.002)

    def _disconnect(self, problem: str) -> None:
        """Close the keeper's socket, and give `problem` to whatever waits for it."""
        assert self._keeper
        asyncio.get_running_loop().remove_reader(self._keeper.socket)
        self._keeper.close()
        self._keeper, self.has_private_network, self._unread = None, False, b""
        for exited in self._exits.values():
            if not exited.done():
                exited.set_result(Exit(-9, problem))
        while self._answers:
            self._answer({"error": problem})

    def _ask(self, order: dict[str, Any], descriptors: Sequence[int] = ()) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())  # not all are awaited
        self._answers.append(answer)
        self._order(order | {"is_answered": True}, descriptors)
        return answer

    def _order(self, order: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        assert self._keeper
        data = json.dumps(order).encode()
        with contextlib.suppress(ConnectionError):  # the reader will see that the keeper has gone
            socket.send_fds(self._keeper.socket, [b"%8d" % len(data)], descriptors)
            self._keeper.socket.sendall(data)

    def _listen(self, keeper: Sidecar) -> None:
        try:
            data = keeper.socket.recv(65536)
        except ConnectionError:
            data = b""
        if not data:
            self._disconnect(f"its keeper process has gone ({keeper.cause_of_death()})")
            return
        *reports, self._unread = (self._unread + data).split(b"\n")
        for report in map(json.loads, reports):
            if "exited" in report:
                self._note_exits(report["exited"], report["idle"])
            else:
                self._answer(report)

    def _note_exits(self, codes: list[tuple[int, int]], is_idle: bool) -> None:
        for pid, code in codes:
            if not (exited := self.exit_of(pid)).done():
                exited.set_result(Exit(code))
        is_starting = self._starting is not None and not self._starting.done()
        # Only on Linux do a command's orphans become the keeper's children.
        if is_idle and sys.platform == "linux" and not is_starting:
            self.idle.set()
        else:
            self.idle.clear()

    def _answer(self, report: dict[str, Any]) -> None:
        if (answer := self._answers.popleft()).cancelled():
            return
        if reason := report.get("error"):
            answer.set_exception(
                ToolError(tr_both("The command could not be started: {reason}.", reason=reason))
            )
        else:
            answer.set_result(report["answer"])
