"""The one way in which commands start: in the sandbox, with a clean environment, through the keeper."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import sys
from collections import deque
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from handrail.core.access import Grant
from handrail.core.errors import ToolError
from handrail.safety.boundary import Boundary
from handrail.safety.environment import SHIMS, command_environment, own_program
from handrail.safety.policy import Policy
from handrail.safety.proxy.variables import with_proxy
from handrail.safety.sandbox import Confined, Sandbox
from handrail.safety.sidecar import Sidecar
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.safety.planner import Planner

MARK = "HANDRAIL_COMMAND"
"""A variable by which a command's processes are known even after they have left its session."""
NOBODY_IS_WATCHING = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    **dict.fromkeys(("NO_COLOR", "PYTHONUNBUFFERED"), "1"),
    "TERM": "dumb",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "BROWSER": "none",
}
LONGEST_ARGUMENT = 100_000
PROJECT_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")


class Exit(NamedTuple):
    code: int
    problem: str = ""
    """Why the real code is unknown."""


class Process(NamedTuple):
    pid: int
    stdin: int | None
    output: int
    exited: asyncio.Future[Exit]
    mark: str
    private_network: bool
    policy: Policy | None
    cwd: Path
    grant: Grant
    pipelines: Path
    """Where the shell logs the exit codes of pipelines with a stage that failed."""


class Launcher:
    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox) -> None:
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._keeper: Sidecar | None = None
        self._planner: Planner | None = None
        self._answers: deque[asyncio.Future[Any]] = deque()
        self._exits: dict[int, asyncio.Future[Exit]] = {}
        self._unread = b""
        self._starting: asyncio.Future[int] | None = None
        self.has_private_network = False
        self.network_pid: int | None = None
        """A process in the commands' own network, once they have one."""
        self._offered: set[int] = set()
        self.idle = asyncio.Event()
        """Set while the keeper has no children at all."""

    @property
    def keeper_pid(self) -> int:
        return self._keeper.process.pid if self._keeper else 0

    async def spawn(
        self,
        command: str,
        cwd: Path,
        grant: Grant,
        ports: Collection[int],
        proxy: int | None,
        *,
        takes_input: bool = True,
    ) -> Process:
        """Start a command that may reach `ports` of this machine, and is sent to the proxy on the port `proxy`."""
        argv, mark = self._shell_words(command), os.urandom(6).hex()
        self._connect()
        policy, confined = None, Confined(argv)
        has_sandbox = self._sandbox.name != "none"
        if has_sandbox and (grant.sandboxed or (self._settings.deny and not grant.passes_rules)):
            policy, confined = await asyncio.to_thread(self._confine, self.plan(), argv, cwd, grant, ports)
        if not (has_sandbox and grant.sandboxed) and (copy := self._settings.copy) and copy.layered:
            from handrail.workspace.worktrees.dependencies import unshare

            await asyncio.to_thread(unshare, copy)
        self._connect()  # the keeper may have gone meanwhile
        # Not a terminal: vitest would watch, and npx, rm and git revert would ask, with nobody there.
        their_stdin, stdin = os.pipe() if takes_input else (os.open(os.devnull, os.O_RDONLY), None)
        output, their_output = os.pipe()
        to_close = [their_stdin, their_output, os.dup(output)]
        if confined.ruleset is not None:
            to_close.append(confined.ruleset)
        variables = self._environment(cwd, grant)
        if policy:
            variables |= policy.variables
        if proxy:
            variables = with_proxy(variables, proxy)
        variables |= {MARK: mark, "HANDRAIL_STDIN": str(os.fstat(their_stdin).st_ino)}
        pipelines = self._boundary.scratch / f"pipelines-{mark}"
        if "|" in command and takes_input:
            variables["HANDRAIL_BASH_ENV"] = variables.get("BASH_ENV", "")
            variables |= {"BASH_ENV": str(SHIMS / "pipelines.bash"), "HANDRAIL_PIPELINES": str(pipelines)}
        order = {"do": "spawn", "argv": confined.argv, "cwd": str(cwd), "env": variables}
        self.idle.clear()
        try:
            self._starting = self._order(order, to_close)
            pid = await self._starting
        except BaseException:
            to_close.append(output)
            if stdin is not None:
                to_close.append(stdin)
            raise
        finally:
            for descriptor in to_close:
                os.close(descriptor)
        return Process(
            pid,
            stdin,
            output,
            self._exit_of(pid),
            mark,
            confined.private_network,
            policy,
            cwd,
            grant,
            pipelines,
        )

    def can_layer(self, place: Path) -> bool:
        return self._sandbox.can_layer(place, self.plan().folder)

    def tidy(self) -> None:
        """Leave the workspace as the user's own tools expect it."""
        if self._planner:
            self._planner.tidy()

    def forget(self, process: Process) -> None:
        self._exits.pop(process.pid, None)
        if self._keeper:
            self._order({"do": "forget", "pid": process.pid})

    async def listener(self) -> socket.socket:
        """A listening socket on the localhost of commands that have no network."""
        if not self.has_private_network and self._sandbox.can_mount:
            self.network_pid = await asyncio.to_thread(self._sandbox.open_network, self.plan().folder)
        self._connect()
        if not (netns := self._sandbox.netns_socket()):
            return socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        if not self.has_private_network:
            self.has_private_network, self._offered = True, set()
            self._order({"do": "netns"}, [netns.fileno()])
        ours, theirs = socket.socketpair()
        with ours, theirs:
            await self._order({"do": "socket"}, [theirs.fileno()])
            listener = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        listener.set_inheritable(False)
        listener.bind(("127.0.0.1", 0))
        listener.listen(socket.SOMAXCONN)
        return listener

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
        return self._order({"do": "relay", "port": port, "address": address, "inward": inward})

    def unrelay(self, port: int, *, inward: bool) -> None:
        if self._keeper:
            self._order({"do": "unrelay", "port": port, "inward": inward})

    async def aclose(self) -> None:
        if keeper := self._keeper:
            self._disconnect("the conversation has ended")
            if self._settings.keep_jobs:
                keeper.detach()
            while keeper.process.poll() is None:
                await asyncio.sleep(0.002)
        self._sandbox.close()
        if planner := self._planner:
            self._planner = None
            planner.tidy()
            planner.folder.release()

    def plan(self) -> "Planner":
        if self._planner is None:
            from handrail.safety.planner import Planner

            self._planner = Planner(self._settings, self._boundary, self._sandbox.can_mount)
        return self._planner

    def _confine(
        self, planner: "Planner", argv: list[str], cwd: Path, grant: Grant, ports: Collection[int]
    ) -> tuple[Policy | None, Confined]:
        policy = planner.policy(grant, cwd, ports) if grant.sandboxed else planner.rules_alone(grant)
        if policy is None:
            return None, Confined(argv)
        confined = self._sandbox.confine(argv, cwd, policy, planner.folder)
        return replace(policy, variables=policy.variables | confined.variables), confined

    def _shell_words(self, command: str) -> list[str]:
        if len(data := command.encode()) < LONGEST_ARGUMENT:
            return [self._shell, "-c", command]
        (script := self._boundary.scratch / f"command-{os.urandom(4).hex()}.sh").write_bytes(data)
        return [self._shell, str(script)]

    @cached_property
    def _shell(self) -> str:
        return str(own_program("bash", self._settings) or "/bin/sh")

    @cached_property
    def _variables(self) -> dict[str, str]:
        variables = command_environment(self._settings) | NOBODY_IS_WATCHING
        return variables | {"TMPDIR": str(self._boundary.temporary)}

    def _environment(self, cwd: Path, grant: Grant) -> dict[str, str]:
        variables, root = dict(self._variables), self._boundary.root
        if grant.stand_in and cwd.is_relative_to(grant.stand_in.path):
            root = grant.stand_in.path
        path = variables.get("PATH", os.defpath)
        # Otherwise `ls`, or the `git` that gets the user's credentials, is trusted to be the system's.
        if grant.sandboxed or (grant.write and not grant.as_user):
            folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)]
            own = [f"{folder}/{name}" for folder in folders for name in PROJECT_PROGRAMS]
            path = os.pathsep.join([*filter(os.path.isdir, own), path])
        if shutil.which("rg", path=path):
            path = os.pathsep.join([str(SHIMS), path])
        variables["PATH"] = path
        return variables

    def _connect(self) -> None:
        if self._keeper is None:
            script = str(Path(__file__).with_name("keeper.py"))
            if self._settings.keep_jobs:  # the scratch folder is in use for as long as the jobs live
                keeper = Sidecar([script, "keep"], pass_fds=[self._boundary.scratch_folder.lock])
            else:
                keeper = Sidecar([script, "end"])
            self._keeper = keeper
            asyncio.get_running_loop().add_reader(keeper.socket, self._listen, keeper)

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

    def _order(self, order: dict[str, Any], descriptors: Sequence[int] = ()) -> asyncio.Future[Any]:
        assert self._keeper
        data, answer = json.dumps(order).encode(), asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())  # few are awaited
        self._answers.append(answer)
        with contextlib.suppress(ConnectionError):  # the reader will see that the keeper has gone
            socket.send_fds(self._keeper.socket, [b"%8d" % len(data)], descriptors)
            self._keeper.socket.sendall(data)
        return answer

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
                if not (exited := self._exit_of(report["exited"])).done():
                    exited.set_result(Exit(report["code"]))
            elif "idle" in report:
                is_starting = self._starting is not None and not self._starting.done()
                # Only on Linux do a command's orphans become the keeper's children.
                if report["idle"] and sys.platform == "linux" and not is_starting:
                    self.idle.set()
                else:
                    self.idle.clear()
            else:
                self._answer(report)

    def _answer(self, report: dict[str, Any]) -> None:
        if (answer := self._answers.popleft()).cancelled():
            return
        if "error" in report:
            answer.set_exception(ToolError(f"The command could not be started: {report['error']}."))
        else:
            answer.set_result(report["answer"])

    def _exit_of(self, pid: int) -> asyncio.Future[Exit]:
        return self._exits.setdefault(pid, asyncio.get_running_loop().create_future())
