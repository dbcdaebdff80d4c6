"""One running command, with all the processes that it started."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.core.reports import JobInfo
from handrail.text.sandbox import Finding
from handrail.workspace.jobs.keeper_client import KeeperClient
from handrail.workspace.jobs.launcher import Process
from handrail.workspace.jobs.network import CommandNetwork
from handrail.workspace.jobs.output import Capture

POLL_SECONDS = 0.25
START_SECONDS = 10
QUIET_SECONDS = 1.2
SHOWN_EVERY_SECONDS = 0.05


class Job:
    def __init__(
        self, command: str, process: Process, capture: Capture, keeper: KeeperClient, network: CommandNetwork
    ) -> None:
        self.id = 0
        """Given once it outlasts its call."""
        self.command = command
        self.output = capture
        self.network = network
        self.policy, self.cwd, self.grant = process.policy, process.cwd, process.grant
        self.ports: dict[int, int] = {}
        """Each port that it listens on, with the host's port that reaches it."""
        self.told: set[Finding] = set()
        """What the model knows already of the sandbox's doings."""
        self.awaits_input = False
        self.timed_out = False
        self.on_output: Callable[[str], None] | None = None
        self._process = process
        self._keeper = keeper
        self._stdin = process.stdin
        self._loop = asyncio.get_running_loop()
        self._last_output = time.monotonic()
        self._drained = self._loop.create_future()
        self._settled = self._loop.create_future()
        os.set_blocking(process.output, False)
        if process.stdin is not None:
            os.set_blocking(process.stdin, False)
        self._loop.add_reader(process.output, self._read)
        self._watching = asyncio.create_task(self._watch())

    @property
    def shell_code(self) -> int | None:
        """The shell's exit code. What it left in the background may still run."""
        if not self._process.exited.done():
            return None
        code = self._process.exited.result().code
        return code if code >= 0 else 128 - code

    @property
    def exit_code(self) -> int | None:
        return self.shell_code if self._watching.done() else None

    @property
    def is_orphan(self) -> bool:
        """Its keeper has gone, so nothing else would end it."""
        return self._process.exited.done() and bool(self._process.exited.result().problem)

    @property
    def is_over(self) -> bool:
        """It has ended, or been abandoned."""
        return self._watching.done()

    @property
    def urls(self) -> tuple[str, ...]:
        return tuple(f"http://localhost:{port}" for port in self.ports.values())

    @property
    def info(self) -> JobInfo:
        return JobInfo(self.id, self.command, self.urls, self.exit_code)

    def host_ports(self) -> list[int]:
        """The ports that it opened on the host itself, having been started with the network."""
        return [] if self._process.private_network else list(self.ports)

    async def wait(self, seconds: float, *, until_settled: bool = False) -> None:
        """Wait until it ends or, with `until_settled`, is a server, in the background or at a prompt."""
        endings: list[asyncio.Future[Any]] = [self._watching]
        if until_settled:
            endings.append(self._settled)
        await asyncio.wait(endings, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        self._show()

    async def get_under_way(self) -> None:
        """Wait until it is past its start, however busy the machine, so that its first writes fall in its call."""
        from handrail.workspace.jobs import processes

        deadline, polls = time.monotonic() + START_SECONDS, 0
        while polls < 2 and time.monotonic() < deadline and not (self._watching.done() or self.ports):
            polls = polls + 1 if processes.are_under_way(self._members()) else 0
            await self.wait(0.01)

    def take_failed_pipelines(self) -> list[list[int]]:
        """The exit codes of each pipeline in which a stage before the last has failed since the last call."""
        log, lines = self._process.pipelines, []
        with contextlib.suppress(OSError):
            if log.is_file() and not log.is_symlink():
                with log.open("rb") as file:
                    lines = file.read(2000).splitlines()
                log.unlink()
        found = ([int(code) for code in line.split() if code.isdigit()] for line in dict.fromkeys(lines))
        # A stage is sent SIGPIPE when the next, such as `head`, has read enough.
        return [codes for codes in found if set(codes[:-1]) - {0, 128 + signal.SIGPIPE}][:3]

    def send(self, text: str) -> None:
        """Send a line of input. Empty text closes the input."""
        if self._stdin is None:
            raise ToolError(tr_both("The input of job {id} is closed.", id=self.id))
        self.awaits_input = False
        if not text:
            return self._close_input()
        data = text.removesuffix("\n").encode() + b"\n"
        try:
            if (taken := os.write(self._stdin, data)) < len(data):
                raise ToolError(
                    tr_both("Job {id} took only the first {taken} bytes.", id=self.id, taken=taken)
                )
        except (BrokenPipeError, BlockingIOError):
            raise ToolError(tr_both("Job {id} is not reading its input.", id=self.id)) from None

    async def stop(self, grace: float = 2.0) -> None:
        """Send TERM, then KILL, to the whole tree."""
        for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, 1.0), (signal.SIGKILL, 1.0)):
            if self._watching.done():
                return
            for pid in self._members():
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
            await self.wait(seconds)

    async def finish(self, seconds: float) -> None:
        """Give the shell up to `seconds`, then stop whatever is left."""
        await self.network.wait_patiently(
            lambda left: asyncio.wait([self._process.exited], timeout=left), seconds
        )
        self.timed_out = self.shell_code is None
        await self.wait(0.1)
        await self.stop()

    def abandon(self) -> None:
        self._watching.cancel()

    async def _watch(self) -> None:
        exited = self._process.exited
        try:
            while not (await asyncio.wait([exited], timeout=POLL_SECONDS))[0]:
                await self._poll()
            await self._drain(0.03)
            if problem := exited.result().problem:
                self.output.add(f"\n[The command's exit code is unknown: {problem}.]\n".encode())
            await self._keeper_idle(0.01)
            while not self._keeper.idle.is_set() and await self._poll():
                self._settle()
                await self._keeper_idle(POLL_SECONDS)
            await self._drain(0.2)
        finally:
            self._release()

    async def _drain(self, seconds: float) -> None:
        if not self._drained.done():
            await asyncio.wait([self._drained], timeout=seconds)

    async def _keeper_idle(self, seconds: float) -> None:
        """Wait for word that nothing is left running, which saves a search of all processes."""
        if self._keeper.idle.is_set():
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._keeper.idle.wait()

    async def _poll(self) -> bool:
        """Bring the ports and their relays up to date. False when no process is left."""
        from handrail.workspace.jobs import processes

        pids = self._members()
        found, inward = processes.listening(pids), not self._process.private_network
        for port in self.ports.keys() - found.keys():
            del self.ports[port]
            self._keeper.unrelay(port, inward=inward)
        for port in sorted(found.keys() - self.ports.keys()):
            self.ports[port], self._last_output = port, time.monotonic()
            if self._keeper.has_private_network:
                with contextlib.suppress(ToolError):
                    relayed = await self._keeper.relay(port, found[port], inward=inward)
                    self.ports[port] = port if inward else relayed
        if time.monotonic() - self._last_output > QUIET_SECONDS:
            self.awaits_input = self._stdin is not None and processes.awaits_input(pids, self._stdin)
            if self.ports or self.awaits_input:
                self._settle()
        return bool(pids)

    def _settle(self) -> None:
        if not self._settled.done():
            self._settled.set_result(None)

    def _members(self) -> list[int]:
        from handrail.workspace.jobs import processes

        return processes.members(self._process.pid, self._process.mark, self._keeper.pid)

    def _read(self) -> None:
        try:
            data = os.read(self._process.output, 1 << 18)
        except BlockingIOError:
            return
        if not data:
            self._loop.remove_reader(self._process.output)
            self._drained.set_result(None)
            return
        data = self.output.add(data)
        self._last_output = time.monotonic()
        if self.on_output and data:
            if not self.output.live.waiting:
                self._loop.call_later(SHOWN_EVERY_SECONDS, self._show)
            self.output.live.add(data)

    def _show(self) -> None:
        if self.output.live.waiting and (text := self.output.live.take()) and self.on_output:
            self.on_output(text)

    def _close_input(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None

    def _release(self) -> None:
        self._loop.remove_reader(self._process.output)
        os.close(self._process.output)
        self._close_input()
        self.output.close()
        for port in self.ports:
            self._keeper.unrelay(port, inward=not self._process.private_network)
        self.ports = {}
        self.network.close()
        self._keeper.forget(self._process.pid)
