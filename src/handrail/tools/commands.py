"""`bash` and `process`."""

import asyncio
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from handrail.core.access import Access, Bash, Connect, Read, Use, Write
from handrail.core.errors import ToolError
from handrail.core.events import ToolOutput
from handrail.core.hosts import Address
from handrail.core.language import join_both, tr_both
from handrail.core.messages import Arguments
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.safety.gate import Gate
from handrail.settings.rules import parse_rule
from handrail.text.wording import job_line
from handrail.workspace.jobs.table import Jobs
from handrail.workspace.paths import Paths

if TYPE_CHECKING:
    from handrail.workspace.jobs.job import Job

LONGEST_WAIT = 3600


class CommandTools:
    def __init__(self, jobs: Jobs, gate: Gate, paths: Paths) -> None:
        self._jobs = jobs
        self._gate = gate
        self._paths = paths

    def tools(self) -> list[Tool]:
        return [
            tool_from(self.bash, self._bash_effect, self._bash_access),
            tool_from(self.process, _process_effect, _process_access),
        ]

    async def bash(
        self,
        invocation: Invocation,
        command: str,
        workdir: str = ".",
        timeout: float = 60,
        network: bool = False,
        unsandboxed: bool = False,
        access: tuple[str, ...] = (),
    ) -> Output:
        """Run a command in a fresh, sandboxed shell. A server, or whatever outlasts timeout (seconds), goes on
        as a job: no need for &. Installs and downloads need no flag: a proxy asks for each host. network (for
        what ignores proxies), unsandboxed (docker, ssh) and access, such as ["write(PATH)", "read(PATH)",
        "host(localhost:PORT)"], need approval."""
        cwd = next(each.cwd for each in invocation.access if isinstance(each, Bash))
        seconds = min(max(timeout, 0.1), LONGEST_WAIT)
        job = await self._jobs.run(
            command, cwd, invocation.grant, seconds, _live(invocation), invocation=invocation
        )
        text, code = job.output.take_new(), job.shell_code
        lines = [text]
        if code:
            lines.append(tr_both("[exit code {code}; ran in {cwd}]", code=code, cwd=cwd))
        elif code == 0:
            lines.append(tr_both("[exit code {exit_code}]", exit_code=0))
        lines += self._jobs.notes.on(job, text)
        if job.id:
            lines.append(_still_running(job))
        return Output("\n".join(filter(None, lines)), ok=not code, exit_code=code)

    async def process(
        self,
        invocation: Invocation,
        action: Literal["list", "logs", "wait", "send", "stop", "system"],
        id: int | None = None,
        input: str = "",
    ) -> Output:
        """Manage jobs: list, logs (new output), wait (up to 60 s), send (a line of input; none closes it),
        stop. system lists the machine's processes and listening ports."""
        if action == "list":
            return Output(self._jobs.listing(), pending=bool(self._jobs.running()))
        if action == "system":
            from handrail.workspace.jobs.processes import machine_report

            return Output(await asyncio.to_thread(machine_report))
        job = self._jobs.get(id)
        if action == "stop":
            await job.stop()
        elif action == "send":
            job.send(input)
        job.on_output = _live(invocation)
        try:
            await job.wait({"wait": 60, "send": 1}.get(action, 0.05))
        finally:
            job.on_output = None
        self._jobs.reported(job)
        text = job.output.take_new()
        state = tr_both("[{note}]", note=job_line(job.info))
        return Output(
            "\n".join([text or tr_both("(no new output)"), state, *self._jobs.notes.on(job, text)]),
            ok=action != "wait" or not job.exit_code,
            pending=job.exit_code is None,
            exit_code=job.exit_code,
        )

    def _bash_access(
        self,
        command: str,
        workdir: str,
        network: bool,
        unsandboxed: bool,
        access: tuple[str, ...],
        **_: object,
    ) -> list[Access]:
        from handrail.safety.shell import parse

        cwd = self._paths.resolve(workdir)
        if not cwd.is_dir():
            raise ToolError(
                tr_both(
                    "workdir {workdir} is not a folder. It starts at {root}.",
                    workdir=workdir,
                    root=self._paths.root,
                )
            )
        if "apply_patch" in command and any(part.words[0] == "apply_patch" for part in parse(command).parts):
            # What follows it would test or commit files that were never patched.
            raise ToolError(
                tr_both(
                    "Nothing was run. Send apply_patch alone, and the other commands in a call of their own."
                )
            )
        return [*map(self._requested, access), Bash(command, cwd, network, unsandboxed)]

    def _requested(self, text: str) -> Access:
        """The access that one rule in `bash`'s argument asks for."""
        try:
            kind, pattern, _ = parse_rule(text)
        except ValueError:
            kind, pattern = "", None
        if kind not in ("read", "write", "host") or not pattern:
            raise ToolError(
                tr_both("access takes write(PATH), read(PATH) and host(NAME), not {text!r}.", text=text)
            )
        if kind == "host":
            address = Address.parse(pattern)
            if address.is_local and not address.port:
                raise ToolError(
                    tr_both("In access, name a port of this machine, as in host(localhost:8080).")
                )
            return Connect(address)
        path = self._paths.resolve(re.sub(r"/\*\*?$", "/", pattern))
        if not path.exists():
            raise ToolError(
                tr_both(
                    "{pattern} does not exist. In access, name the folder that is to hold it.",
                    pattern=pattern,
                )
            )
        return Read(path) if kind == "read" else Write(path)

    def _bash_effect(self, arguments: Arguments) -> Effect:
        from handrail.safety.reading import only_reads
        from handrail.safety.shell import parse

        command = arguments.get("command")
        reads = isinstance(command, str) and only_reads(parse(command)) and not arguments.get("access")
        return Effect.READ if reads or self._gate.mode == "read-only" else Effect.WRITE


def _process_access(action: str, **_: object) -> list[Access]:
    return [Use("process", writes=action == "send")]


def _process_effect(arguments: Arguments) -> Effect:
    return Effect.WRITE if arguments.get("action") in ("wait", "send", "stop") else Effect.READ


def _live(invocation: Invocation) -> Callable[[str], None]:
    return lambda text: invocation.emit(ToolOutput(invocation.call.id, text))


def _still_running(job: "Job") -> str:
    if job.awaits_input:
        return tr_both(
            "[Job {id} is waiting for input. Use process to send it some, or to stop it.]", id=job.id
        )
    if not job.ports:
        return tr_both("[Still running as job {id}. Use process for more.]", id=job.id)
    moves = [
        tr_both(" The user opens port {inside} as {host}.", inside=inside, host=host)
        for inside, host in job.ports.items()
        if inside != host
    ]
    urls = ", ".join(f"http://localhost:{port}" for port in job.ports)
    return tr_both(
        "[Still running as job {id}, at {urls}.{moved} Use process for more.]",
        id=job.id,
        urls=urls,
        moved=join_both("", moves),
    )
