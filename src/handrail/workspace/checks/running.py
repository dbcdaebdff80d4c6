"""Running a check: in the workspace, or on another state of it in a copy. Results are remembered by state."""

import asyncio
import contextlib
import hashlib
import re
import shlex
import threading
import time
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from handrail.core.access import Grant
from handrail.core.advice import Remedy
from handrail.core.errors import HandrailError
from handrail.core.language import tr_both, tr_later
from handrail.core.reports import Gap
from handrail.core.text import clip_middle
from handrail.settings.storage import private_dir, write_private
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.text import hosts
from handrail.text.remedies import flags
from handrail.text.sandbox import finding_remedies
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.checks.definition import Definition
from handrail.workspace.checks.dependencies import install_stamps
from handrail.workspace.checks.logs import save_log
from handrail.workspace.checks.probe import Probe
from handrail.workspace.checks.reports import NO_TESTS, Case
from handrail.workspace.copy import Copy, State
from handrail.workspace.textfile import start_of
from handrail.workspace.workspace import Workspace

OUTPUT_CHARACTERS = 8000
LOG_BYTES = 2_000_000
REMEMBERED_SECONDS = 3600
"""Past this, what no state records, such as a database or the date, may well have changed."""
STRAYED = tr_later(
    "[The check loaded code from the original project, not from this copy, so it proves nothing.]"
)


class CannotCompare(HandrailError):
    def __init__(self, gap: Gap) -> None:
        super().__init__(gap)
        self.gap: Gap = gap


class Run(Struct, frozen=True):
    """One run of a check. `cases` is None for an unknown runner."""

    passed: bool
    cases: list[Case] | None = None
    found_no_tests: bool = False
    timed_out: bool = False
    blocked: str = ""
    output: str = ""
    log: str = ""
    remedies: tuple[Remedy, ...] = ()

    @property
    def outcomes(self) -> dict[str, str]:
        return {case.name: case.outcome for case in self.cases or ()}

    def named(self, outcome: str) -> list[str]:
        return [case.name for case in self.cases or () if case.outcome == outcome]


class Runner:
    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        self.objects = Store(settings).objects
        self._settings = settings
        self._root = settings.workdir
        self._seconds = settings.check_timeout
        self._junit = settings.junit
        self._memory = settings.workspace_dir / "checks"
        self._workspace = workspace

    @property
    def copies_stand_in(self) -> bool:
        """Whether a copy appears at the workspace's own path."""
        return self._workspace.gate.standing_grant().sandboxed and self._workspace.sandbox.can_mount

    async def here(self, command: str) -> Run:
        return await self._run(command, self._root, self._workspace.gate.standing_grant(), keeps_log=True)

    async def in_copy(self, command: str, state: State, keeps_log: bool = False) -> Run:
        grant, folder = self._workspace.gate.standing_grant(), TemporaryFolder()
        copy, stopping = Copy(self._root, folder.path), threading.Event()

        def heartbeat() -> None:
            if stopping.is_set():
                raise CheckpointError(tr_both("the turn was stopped"))

        def fill() -> Grant:
            can_layer = self.copies_stand_in and self._workspace.jobs.can_layer(folder.path)
            stand_in = copy.fill(self.objects, state, self.copies_stand_in, can_layer, heartbeat)
            return replace(grant, stand_in=stand_in, read_only=())

        filling = asyncio.ensure_future(asyncio.to_thread(fill))
        try:
            grant = await asyncio.shield(filling)
            return await self._run(
                command, self._root if self.copies_stand_in else copy.path, grant, keeps_log
            )
        except (CheckpointError, OSError) as error:
            raise CannotCompare("no_copy") from error
        finally:
            stopping.set()
            await asyncio.gather(filling, return_exceptions=True)
            threading.Thread(target=folder.remove, daemon=False).start()  # slower than making it was

    def recall(self, command: str, state: State) -> Run | None:
        with contextlib.suppress(OSError, ValueError):
            if _is_recent(file := self._file_for(command, state)):
                return msgspec.json.decode(file.read_bytes(), type=Run)
        return None

    def remember(self, command: str, state: State, run: Run) -> None:
        if run.timed_out or run.blocked:
            return
        with contextlib.suppress(OSError, ValueError):
            for file in private_dir(self._memory).iterdir():
                if not _is_recent(file):
                    file.unlink()
            write_private(self._file_for(command, state), msgspec.json.encode(replace(run, output="")))

    def _file_for(self, command: str, state: State) -> Path:
        grant = self._workspace.gate.standing_grant()
        stamps = install_stamps(self._root, state.dependencies)
        key = (command, state.id, stamps, self._junit, grant.write, grant.network, grant.sandboxed)
        return self._memory / hashlib.sha256(ascii(key).encode()).hexdigest()

    def _originals(self, cwd: Path) -> str:
        """The folders, one a line, of which `cwd` is a copy that the sandbox does not show in their place."""
        copy = None if self.copies_stand_in else self._settings.copy
        folders = (*(copy.originals if copy else ()), self._root)
        return "\n".join(str(folder) for folder in folders if not cwd.is_relative_to(folder))

    async def _run(self, command: str, cwd: Path, grant: Grant, keeps_log: bool) -> Run:
        jobs, probe = self._workspace.jobs, Probe(self._workspace.boundary.scratch / "check")
        files = grant.stand_in.path if grant.stand_in else self._root
        definition = Definition(command, lambda path: start_of(files / path)).text
        moved = re.sub(rf"{re.escape(str(self._root))}(?![\w.-])", lambda _: str(cwd), command)
        script = probe.wrap(moved, definition, self._junit)
        if originals := self._originals(cwd):
            places = f"HANDRAIL_ORIGINAL={shlex.quote(originals)} HANDRAIL_COPY={shlex.quote(str(cwd))}"
            root = shlex.quote(str(self._root))
            script = f'export {places}; PATH=${{PATH//{root}/"$HANDRAIL_COPY"}}; {script}'
        job = await jobs.run(script, cwd, grant, self._seconds, may_stay=False)
        output, log = probe.tidy(job.output.everything()), ""
        cases = await asyncio.to_thread(probe.cases, cwd, job.output.everything(), job.exit_code == 0)
        if is_long := len(output) > OUTPUT_CHARACTERS:
            output = clip_middle(output, OUTPUT_CHARACTERS)
        if keeps_log and (is_long or cases):
            whole = await asyncio.to_thread(job.output.whole, LOG_BYTES) if is_long else ""
            log = await asyncio.to_thread(save_log, self._settings, whole, cases or [])
        if probe.has_strayed and grant.stand_in:
            raise CannotCompare("unfaithful")
        if probe.has_strayed:
            return Run(False, output=f"{output}\n{tr_both(STRAYED)}", log=log)
        if job.timed_out:
            output += "\n" + tr_both(
                "[Stopped after {seconds:g} s (--check-timeout).]", seconds=self._seconds
            )
            longer = Remedy("check_timeout", f"{2 * self._seconds:g}")
            return Run(False, timed_out=True, output=output, log=log, remedies=(longer,))
        outcomes = {case.outcome for case in cases or ()}
        # A script can swallow the exit code, but not the report.
        passed = job.exit_code == 0 and "failed" not in outcomes
        is_empty = cases is not None and outcomes <= {"skipped"}
        found_no_tests = is_empty and (
            job.exit_code in (0, 5) or (job.exit_code == 1 and bool(NO_TESTS.search(output)))
        )
        remedies: tuple[Remedy, ...] = ()
        if not passed:
            obstacles = job.network.take_obstacles()
            remedies = hosts.remedies(obstacles) or finding_remedies(jobs.notes.refusals(job, output))
            output = "\n".join([output, *hosts.notes(obstacles)])
        return Run(passed, cases, found_no_tests, False, flags(remedies), output, log, remedies)


def _is_recent(file: Path) -> bool:
    return time.time() - file.stat().st_mtime < REMEMBERED_SECONDS
