"""A conversation's commands and numbered jobs."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.core.access import Grant
from handrail.core.errors import ToolError
from handrail.core.events import Event, TurnResult
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.reports import JobInfo
from handrail.core.text import clip_middle
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.hosts import HostGate
from handrail.safety.sandbox import Sandbox
from handrail.settings.table import Settings
from handrail.text.hosts import notes as host_notes
from handrail.text.wording import job_line
from handrail.workspace.jobs.guard import Guard
from handrail.workspace.jobs.launcher import Launcher
from handrail.workspace.jobs.networks import Networks
from handrail.workspace.jobs.notes import Notes

if TYPE_CHECKING:
    from handrail.safety.committed import CommittedLines
    from handrail.workspace.jobs.job import Job

INTERRUPT_GRACE = 0.08


class Jobs(Hook):
    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox, hosts: HostGate) -> None:
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._launcher = Launcher(settings, boundary, sandbox)
        self._networks = Networks(hosts, self._launcher, sandbox, settings.environ, self._own_ports)
        self._numbered: list[Job] = []
        self._unreported: list[Job] = []
        self._logs = itertools.count(1)
        self._lost_at_exit = False
        self._guard = Guard(settings, boundary, sandbox.can_guard, self._launcher.tidy)
        self.notes = Notes(settings, boundary, sandbox)

    async def run(
        self,
        command: str,
        cwd: Path,
        grant: Grant,
        seconds: float,
        on_output: Callable[[str], None] | None = None,
        *,
        may_stay: bool = True,
        invocation: Invocation | None = None,
    ) -> "Job":
        """Run a command. What is left after `seconds` gets a number if it `may_stay`, or is stopped."""
        await self._guard.watch(grant)
        starting = asyncio.ensure_future(self._start(command, cwd, grant, may_stay, invocation, on_output))
        try:
            job = await asyncio.shield(starting)
            if may_stay:
                await job.network.wait_patiently(lambda left: job.wait(left, until_settled=True), seconds)
                await job.get_under_way()
            else:
                await job.finish(seconds)
        except asyncio.CancelledError:
            job = await starting
            job.network.attend(None)
            await job.stop(INTERRUPT_GRACE)
            raise
        finally:
            self._guard.revert()
        job.on_output = None
        self._networks.review(job)
        if job.exit_code is None:
            self._numbered.append(job)
            self._unreported.append(job)
            job.id = len(self._numbered)
            if grant.opens_git:
                self._guard.follow(job)
        elif grant.write and not self.running():
            self._guard.release()
        return job

    def prepare(self) -> None:
        """Start the keeper now, so that the first command need not wait for it."""
        self._launcher.keeper.connect()

    def can_layer(self, place: Path) -> bool:
        """Whether commands can get a writable view of a folder, with their writes kept in `place`."""
        return self._launcher.can_layer(place)

    def get(self, id: int | None) -> "Job":
        if id is None and len(self._numbered) == 1:
            id = 1
        if id is None:
            raise ToolError(tr_both("Give the id of a job. {jobs}", jobs=self.listing()))
        if not 1 <= id <= len(self._numbered):
            raise ToolError(tr_both("There is no job {id}. {jobs}", id=id, jobs=self.listing()))
        return self._numbered[id - 1]

    def all(self) -> list[JobInfo]:
        return [job.info for job in self._numbered]

    def running(self) -> list[JobInfo]:
        return [info for info in self.all() if info.exit_code is None]

    def listing(self) -> str:
        return "\n".join(map(job_line, self.all())) or tr_both("There are no jobs.")

    def reported(self, job: "Job") -> None:
        """Record that the model has seen how `job` stands, so that its end is not announced again."""
        if job.exit_code is not None and job in self._unreported:
            self._unreported.remove(job)

    def host_port(self, port: int) -> int | None:
        """Where this machine reaches what commands know as `port`, if that is the workspace's own server."""
        return self._networks.host_port(port)

    def masked(self, command: str, output: bytes) -> bytes:
        """The output of a command that has run, without what git holds of denied files."""
        return self._committed.masked(command, output) if self._settings.deny else output

    def can_read(self, path: Path) -> bool:
        """Whether every command may read the machine's own `path`, and all that is in it."""
        return self._sandbox.name != "none" and self._launcher.plan().shows_whole(path)

    async def begin(self, turn: Turn) -> None:
        self.notes.turn = turn
        self._networks.attend(turn, self._numbered)

    async def before_step(self, turn: Turn) -> Sequence[str]:
        ended = [job for job in self._unreported if job.exit_code is not None]
        self._unreported = [job for job in self._unreported if job not in ended]
        notes = []
        for job in ended:
            output = job.output.take_new()
            lines = [job_line(job.info), clip_middle(output, 2000), *self.notes.on(job, output)]
            notes.append("\n".join(filter(None, lines)))
        for job in self._numbered:
            notes += [f"Job {job.id}: {note}" for note in host_notes(job.network.take_obstacles())]
        notes += self._guard.report(turn)
        if self._lost_at_exit:
            self._lost_at_exit = False
            notes.append("The jobs of earlier turns are gone; numbers start at 1 again.")
        return notes

    def restore(self, events: Sequence[Event]) -> None:
        results = [event for event in events if isinstance(event, TurnResult)]
        self._lost_at_exit = bool(results and results[-1].jobs) and not self._numbered

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        self.notes.turn = None
        self._networks.attend(None, self._numbered)
        self._guard.report(turn)
        self._guard.release()
        return replace(result, jobs=tuple(self.running()))

    def pinned_notes(self) -> Sequence[str]:
        return ["\n".join(map(job_line, running))] if (running := self.running()) else ()

    async def aclose(self) -> None:
        is_needed = self._settings.keep_jobs and bool(self.running())
        self._networks.attend(None, self._numbered)
        if not self._settings.keep_jobs:
            await asyncio.gather(*(job.stop() for job in self._numbered if job.is_orphan))
        await self._launcher.aclose()
        for job in self._numbered:
            job.abandon()
            await job.wait(1)
        await self._guard.aclose()
        self._boundary.close(keep_scratch=is_needed)

    @cached_property
    def _committed(self) -> "CommittedLines":
        from handrail.safety.committed import CommittedLines

        return CommittedLines(self._settings, self._boundary.checkout)

    def _own_ports(self) -> dict[int, int]:
        return {inside: outside for job in self._numbered for inside, outside in job.ports.items()}

    async def _start(
        self,
        command: str,
        cwd: Path,
        grant: Grant,
        takes_input: bool,
        invocation: Invocation | None,
        on_output: Callable[[str], None] | None,
    ) -> "Job":
        from handrail.workspace.jobs.job import Job
        from handrail.workspace.jobs.output import Capture

        mask = None
        if self._settings.deny and self._boundary.git_dirs:
            await asyncio.to_thread(self._committed.refresh)
            mask = partial(self._committed.masked, command)
        on_host = [port for job in self._numbered for port in job.host_ports()]
        network = await self._networks.open(command, grant, invocation, on_host)
        try:
            process = await self._launcher.spawn(
                command, cwd, grant, network.ports, network.proxy_port, takes_input=takes_input
            )
        except BaseException:
            network.close()
            raise
        log = self._boundary.scratch / f"output-{next(self._logs)}.log"
        capture = Capture(log, self._settings.encodings, mask)
        job = Job(command, process, capture, self._launcher.keeper, network)
        job.on_output = on_output  # before the loop runs again, or a quick command's first output is missed
        return job
