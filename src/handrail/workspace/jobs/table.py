"""A conversation's commands and numbered jobs."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.core.access import Grant
from handrail.core.errors import ToolError
from handrail.core.events import Event, Notice, TurnResult
from handrail.core.hooks import Hook
from handrail.core.language import tr, tr_both
from handrail.core.reports import JobInfo
from handrail.core.text import clip_middle
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.controls import Controls, Reverted
from handrail.safety.hosts import HostGate
from handrail.safety.sandbox import Sandbox
from handrail.settings.table import Settings
from handrail.text.hosts import notes as host_notes
from handrail.text.sandbox import (
    MOST_NOTES,
    Finding,
    exemption,
    finding_notes,
    pipeline_note,
    reverted_text,
    rule_notice,
    set_aside_text,
)
from handrail.text.wording import job_line
from handrail.workspace.jobs.launcher import Launcher
from handrail.workspace.jobs.networks import Networks

if TYPE_CHECKING:
    from handrail.safety.committed import CommittedLines
    from handrail.safety.findings import Inquiry
    from handrail.safety.new_paths import NewPaths, SetAside
    from handrail.workspace.jobs.job import Job

INTERRUPT_GRACE = 0.08
GUARD_SECONDS = 0.1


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
        self._controls = Controls(settings, boundary, sandbox.can_guard)
        self._reverted: list[Reverted] = []
        self._set_aside: list[SetAside] = []
        self._told_aside: set[Path] = set()
        """A cache is made again by every run, and the user is told once."""
        self._named_rules: set[str] = set()
        """The deny rules of which a result has told the model."""
        self._met_rules: set[tuple[str, str]] = set()
        """Those that stopped a command or may have, each with its finding's kind. The user is told once."""
        self._turn: Turn | None = None
        self._guards: dict[Job, asyncio.Task[None]] = {}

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
    ) -> Job:
        """Run a command. What is left after `seconds` gets a number if it `may_stay`, or is stopped."""
        if not grant.sandboxed:
            self._revert()
            self._release_controls()
            if self._settings.deny and not grant.passes_rules:
                await asyncio.to_thread(self._controls.watch_rules)
        elif grant.write:
            await asyncio.to_thread(self._controls.watch, grant.opens_git, grant.writes)
        if self._settings.deny and grant.write and not grant.passes_rules:
            self._move_new_paths()
            await asyncio.to_thread(self._new_paths.watch, grant.writes)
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
            self._revert()
        job.on_output = None
        self._networks.review(job)
        if job.exit_code is None:
            self._numbered.append(job)
            self._unreported.append(job)
            job.id = len(self._numbered)
            if grant.opens_git:
                self._guards[job] = asyncio.create_task(self._guard(job))
        elif grant.write and not self.running():
            self._release_controls()
        return job

    def prepare(self) -> None:
        """Start the keeper now, so that the first command need not wait for it."""
        self._launcher.keeper.connect()

    def can_layer(self, place: Path) -> bool:
        """Whether commands can get a writable view of a folder, with their writes kept in `place`."""
        return self._launcher.can_layer(place)

    def get(self, id: int | None) -> Job:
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

    def reported(self, job: Job) -> None:
        """Record that the model has seen how `job` stands, so that its end is not announced again."""
        if job.exit_code is not None and job in self._unreported:
            self._unreported.remove(job)

    def host_port(self, port: int) -> int | None:
        """Where this machine reaches what commands know as `port`, if that is the workspace's own server."""
        return self._networks.host_port(port)

    def notes(self, job: Job, output: str) -> list[str]:
        """What the job's new output does not tell: the stages that failed, and what the sandbox did."""
        from handrail.safety.findings import found_nothing

        failed = [codes for codes in job.take_failed_pipelines() if not found_nothing(job.command, codes)]
        notes = [*map(pipeline_note, failed), *host_notes(job.network.take_obstacles())]
        if inquiry := self._inquiry(job):
            findings = [each for each in inquiry.findings(job.command, output) if each not in job.told]
            self._meet_rules(findings)
            if (failed or job.shell_code) and not any(each.rule for each in findings):
                unnamed = inquiry.rules_in_the_way(job.command)
                unnamed = [each for each in unnamed if each.rule not in self._named_rules]
                # A refused write names its path, but a file that cannot be read passes for missing.
                self._meet_rules([each for each in unnamed if each.rule.lower().startswith("read")])
                findings += unnamed
            job.told.update(findings)
            self._named_rules.update(each.rule for each in findings[:MOST_NOTES])
            notes += finding_notes(findings)
        return notes

    def refusals(self, job: Job, output: str) -> list[Finding]:
        """The sandbox's refusals of which the job complained."""
        inquiry = self._inquiry(job)
        findings = inquiry.refusals(job.command, output) if inquiry else []
        self._meet_rules(findings)
        return findings

    def kept_from(self, job: Job, output: str) -> list[str]:
        """The paths and hosts that the job wanted and the sandbox refused it."""
        inquiry = self._inquiry(job)
        findings = inquiry.findings(job.command, output) if inquiry else []
        self._meet_rules(findings)
        paths = [each.path for each in findings if each.kind != "tmp"]
        hosts = [each.address for each in job.network.take_obstacles() if each.cause != "unreachable"]
        return list(map(str, filter(None, [*paths, *hosts])))

    def masked(self, command: str, output: bytes) -> bytes:
        """The output of a command that has run, without what git holds of denied files."""
        return self._committed.masked(command, output) if self._settings.deny else output

    def can_read(self, path: Path) -> bool:
        """Whether every command may read the machine's own `path`, and all that is in it."""
        return self._sandbox.name != "none" and self._launcher.plan().shows_whole(path)

    async def begin(self, turn: Turn) -> None:
        self._turn = turn
        self._networks.attend(turn, self._numbered)

    async def before_step(self, turn: Turn) -> Sequence[str]:
        ended = [job for job in self._unreported if job.exit_code is not None]
        self._unreported = [job for job in self._unreported if job not in ended]
        notes = []
        for job in ended:
            output = job.output.take_new()
            lines = [job_line(job.info), clip_middle(output, 2000), *self.notes(job, output)]
            notes.append("\n".join(filter(None, lines)))
        for job in self._numbered:
            notes += [f"Job {job.id}: {note}" for note in host_notes(job.network.take_obstacles())]
        notes += self._report_reverted(turn)
        if self._lost_at_exit:
            self._lost_at_exit = False
            notes.append("The jobs of earlier turns are gone; numbers start at 1 again.")
        return notes

    def restore(self, events: Sequence[Event]) -> None:
        results = [event for event in events if isinstance(event, TurnResult)]
        self._lost_at_exit = bool(results and results[-1].jobs) and not self._numbered

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        self._turn = None
        self._networks.attend(None, self._numbered)
        self._report_reverted(turn)
        self._release_controls()
        return replace(result, jobs=tuple(self.running()))

    def pinned_notes(self) -> Sequence[str]:
        return ["\n".join(map(job_line, running))] if (running := self.running()) else ()

    async def aclose(self) -> None:
        is_needed = self._settings.keep_jobs and bool(self.running())
        self._networks.attend(None, self._numbered)
        await self._launcher.aclose()
        for job in self._numbered:
            job.abandon()
            await job.wait(1)
        await asyncio.gather(*self._guards.values())
        self._boundary.close(keep_scratch=is_needed)

    @cached_property
    def _committed(self) -> CommittedLines:
        from handrail.safety.committed import CommittedLines

        return CommittedLines(self._settings, self._boundary.checkout)

    @cached_property
    def _new_paths(self) -> NewPaths:
        from handrail.safety.new_paths import NewPaths

        return NewPaths(self._settings, self._boundary)

    def _inquiry(self, job: Job) -> Inquiry | None:
        from handrail.safety.findings import Inquiry

        if job.policy is None:
            return None
        return Inquiry(self._settings, self._boundary, self._sandbox, job.policy, job.grant, job.cwd)

    def _meet_rules(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            if self._turn and finding.rule and (finding.rule, finding.kind) not in self._met_rules:
                self._met_rules.add((finding.rule, finding.kind))
                self._turn.emit(Notice.advising(rule_notice(finding), "info"))

    async def _guard(self, job: Job) -> None:
        """Keep watch, between turns too, for as long as a job could change git's config."""
        while not job.is_over:
            await job.wait(GUARD_SECONDS)
            self._reverted += self._controls.revert()
        del self._guards[job]

    def _release_controls(self) -> None:
        if not self._guards:
            self._controls.release()
        if self._settings.deny:
            self._new_paths.release()

    def _revert(self) -> None:
        self._reverted += self._controls.revert()
        self._move_new_paths()
        self._launcher.tidy()

    def _move_new_paths(self) -> None:
        if self._settings.deny:
            self._set_aside += self._new_paths.set_aside()

    def _report_reverted(self, turn: Turn) -> list[str]:
        self._revert()  # a job may have been at work since its call
        texts, self._reverted = [reverted_text(*each) for each in self._reverted], []
        for text in texts:
            turn.emit(Notice(text, "warning"))
        moved, self._set_aside = self._set_aside, []
        for each in moved:
            texts.append(text := set_aside_text(*each))
            if each.path not in self._told_aside:
                self._told_aside.add(each.path)
                turn.emit(Notice.advising(exemption(tr(text), each.rule), "warning"))
        return texts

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
    ) -> Job:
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
