"""A conversation's commands and numbered jobs."""

import asyncio
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.access import Grant
from handrail.core.errors import ToolError
from handrail.core.events import Event, JobInfo, Notice, TurnResult
from handrail.core.hooks import Hook
from handrail.core.text import clip_middle
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.controls import Controls, Reverted
from handrail.safety.missed import missed_paths
from handrail.safety.sandbox import Sandbox
from handrail.settings.table import Settings
from handrail.text.sandbox import reverted_text
from handrail.workspace.jobs.job import Job
from handrail.workspace.jobs.launcher import Launcher
from handrail.workspace.jobs.output import Capture

INTERRUPT_GRACE = 0.08
NO_NETWORK = re.compile(
    r"network is unreachable|could not resolve|name resolution|name or service not known|getaddrinfo|dns error"
    r"|EAI_AGAIN|ENOTFOUND|ENETUNREACH|no such host|failed to lookup address|nodename nor servname",
    re.IGNORECASE,
)
NO_CONNECTION = re.compile(
    r"connection refused|ECONNREFUSED|(failed to|couldn.t|could not) connect", re.IGNORECASE
)
SOCKETS = re.compile(r"\b(connect|socket|urlopen|dial tcp)", re.IGNORECASE)
NO_ACCESS = re.compile(r"read-only file system|EROFS|docker\.sock|\.git/config.*(busy|denied)", re.IGNORECASE)
NOT_PERMITTED = re.compile(r"permission denied|operation not permitted|EACCES", re.IGNORECASE)


class Jobs(Hook):
    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox) -> None:
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._launcher = Launcher(settings, boundary, sandbox)
        self._numbered: list[Job] = []
        self._unreported: list[Job] = []
        self._logs = itertools.count(1)
        self._lost_at_exit = False
        self._controls = Controls(settings, boundary, sandbox.can_guard)
        self._reverted: list[Reverted] = []

    async def run(
        self,
        command: str,
        cwd: Path,
        grant: Grant,
        seconds: float,
        on_output: Callable[[str], None] | None = None,
        *,
        may_stay: bool = True,
    ) -> Job:
        """Run a command. What is left after `seconds` gets a number if it `may_stay`, or is stopped."""
        if not grant.sandboxed:
            self._revert()
            self._controls.release()
        elif grant.write:
            await asyncio.to_thread(self._controls.watch)
        starting = asyncio.ensure_future(self._start(command, cwd, grant, takes_input=may_stay))
        try:
            job = await asyncio.shield(starting)
            job.on_output = on_output
            if may_stay:
                await job.wait(seconds, until_settled=True)
            else:
                await job.finish(seconds)
        except asyncio.CancelledError:
            await (await starting).stop(INTERRUPT_GRACE)
            raise
        finally:
            self._revert()
        job.on_output = None
        if job.exit_code is None:
            self._numbered.append(job)
            self._unreported.append(job)
            job.id = len(self._numbered)
        elif grant.write and not self.running():
            self._controls.release()
        return job

    def can_layer(self, place: Path) -> bool:
        """Whether commands can get a writable view of a folder, with their writes kept in `place`."""
        return self._launcher.can_layer(place)

    def get(self, id: int | None) -> Job:
        if id is None and len(self._numbered) == 1:
            id = 1
        if id is None or not 1 <= id <= len(self._numbered):
            raise ToolError(f"There is no job {id or 'named'}. {self.listing()}")
        return self._numbered[id - 1]

    def all(self) -> list[JobInfo]:
        return [job.info for job in self._numbered]

    def running(self) -> list[JobInfo]:
        return [info for info in self.all() if info.exit_code is None]

    def listing(self) -> str:
        return "\n".join(map(describe, self.all())) or "There are no jobs."

    def reported(self, job: Job) -> None:
        """Record that the model has seen how `job` stands, so that its end is not announced again."""
        if job.exit_code is not None and job in self._unreported:
            self._unreported.remove(job)

    def host_port(self, port: int) -> int | None:
        """Where this machine reaches what commands know as `port`, if that is the workspace's own server."""
        for job in self._numbered:
            if port in job.ports or port in job.ports.values():
                return job.ports.get(port, port)
        return port if port in self._settings.host_ports else None

    def missed(self, job: Job, output: str, cwd: Path) -> list[Path]:
        """The paths that the job looked for and its sandbox hid, but for those that cannot be asked for."""
        if job.policy is None:
            return []
        paths = missed_paths(job.policy, job.command, output, cwd, self._settings.user_home)
        return [path for path in paths if not self._boundary.is_hidden(path)]

    def blocked_by(self, output: str, grant: Grant) -> str:
        """The flag that would lift what seems to have stopped a failed command."""
        if not grant.sandboxed or self._sandbox.name == "none":
            return ""
        if not grant.network and NO_NETWORK.search(output):
            return "--network"
        # The other back ends refuse files and connections with one and the same error.
        is_refused = self._sandbox.name != "bubblewrap" and NOT_PERMITTED.search(output)
        if not grant.network and (NO_CONNECTION.search(output) or (is_refused and SOCKETS.search(output))):
            return "--host-port"
        if NO_ACCESS.search(output) or is_refused:
            return "--add-dir" if grant.write else "--mode auto"
        return ""

    async def before_step(self, turn: Turn) -> Sequence[str]:
        ended = [job for job in self._unreported if job.exit_code is not None]
        self._unreported = [job for job in self._unreported if job not in ended]
        notes = [f"{describe(job.info)}\n{clip_middle(job.output.take_new(), 2000)}".strip() for job in ended]
        notes += self._report_reverted(turn)
        if self._lost_at_exit:
            self._lost_at_exit = False
            notes.append("The jobs of earlier turns are gone; numbers start at 1 again.")
        return notes

    def restore(self, events: Sequence[Event]) -> None:
        results = [event for event in events if isinstance(event, TurnResult)]
        self._lost_at_exit = bool(results and results[-1].jobs) and not self._numbered

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        self._report_reverted(turn)
        self._controls.release()
        return replace(result, jobs=tuple(self.running()))

    def pinned_notes(self) -> Sequence[str]:
        return ["\n".join(map(describe, running))] if (running := self.running()) else ()

    async def aclose(self) -> None:
        is_needed = self._settings.keep_jobs and bool(self.running())
        await self._launcher.aclose()
        for job in self._numbered:
            job.abandon()
            await job.wait(1)
        self._boundary.close(keep_scratch=is_needed)

    def _revert(self) -> None:
        self._reverted += self._controls.revert()
        self._launcher.tidy()

    def _report_reverted(self, turn: Turn) -> list[str]:
        self._revert()  # a job may have been at work since its call
        texts, self._reverted = [reverted_text(*each) for each in self._reverted], []
        for text in texts:
            turn.emit(Notice(text, "warning"))
        return texts

    async def _start(self, command: str, cwd: Path, grant: Grant, takes_input: bool) -> Job:
        own_ports = [port for job in self._numbered for port in job.host_ports()]
        had_network = self._launcher.has_private_network
        ports = [*self._settings.host_ports, *own_ports]
        process = await self._launcher.spawn(command, cwd, grant, ports, takes_input=takes_input)
        if self._launcher.has_private_network and not had_network:
            for port in own_ports:
                self._launcher.relay(port, "127.0.0.1", inward=True)
        log = self._boundary.scratch / f"output-{next(self._logs)}.log"
        return Job(command, process, Capture(log, self._settings.encodings), self._launcher)


def describe(job: JobInfo) -> str:
    state = "is running" if job.exit_code is None else f"ended with exit code {job.exit_code}"
    command = " ".join(job.command.split())[:120]
    return f"Job {job.id} ({command}) {state}" + (f" at {', '.join(job.urls)}" if job.urls else ".")
