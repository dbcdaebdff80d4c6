"""The one way in which commands start: in the sandbox, with a clean environment, through the keeper."""

import asyncio
import os
import socket
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from handrail.core.access import Grant
from handrail.safety.boundary import Boundary
from handrail.safety.environment import SHIMS, command_environment, own_program, project_programs
from handrail.safety.policy import Policy
from handrail.safety.proxy.variables import with_proxy
from handrail.safety.sandbox import Confined, Sandbox
from handrail.settings.table import Settings
from handrail.workspace.jobs.keeper_client import Exit, KeeperClient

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
    "npm_config_update_notifier": "false",  # or even `npm test` asks for a host
}
LONGEST_ARGUMENT = 100_000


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
        self._planner: Planner | None = None
        self.keeper = KeeperClient(boundary, settings.keep_jobs)
        self.network_pid: int | None = None
        """A process in the commands' own network, once they have one."""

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
        self.keeper.connect()
        policy, confined = None, Confined(argv)
        has_sandbox = self._sandbox.name != "none"
        if has_sandbox and (grant.sandboxed or (self._settings.deny and not grant.passes_rules)):
            policy, confined = await asyncio.to_thread(self._confine, self.plan(), argv, cwd, grant, ports)
        if not (has_sandbox and grant.sandboxed) and (copy := self._settings.copy) and copy.layered:
            from handrail.workspace.worktrees.dependencies import unshare

            await asyncio.to_thread(unshare, copy)
        self.keeper.connect()  # the keeper may have gone meanwhile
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
        try:
            pid = await self.keeper.spawn(confined.argv, cwd, variables, to_close)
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
            self.keeper.exit_of(pid),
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

    async def listener(self) -> socket.socket:
        """A listening socket on the localhost of commands that have no network."""
        if not self.keeper.has_private_network and self._sandbox.can_mount:
            self.network_pid = await asyncio.to_thread(self._sandbox.open_network, self.plan().folder)
        self.keeper.connect()
        if netns := self._sandbox.netns_socket():
            listener = await self.keeper.socket_in(netns)
        else:
            listener = socket.socket()
        listener.bind(("127.0.0.1", 0))
        listener.listen(socket.SOMAXCONN)
        return listener

    async def aclose(self) -> None:
        await self.keeper.aclose()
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
            path = os.pathsep.join([*map(str, project_programs(root, cwd)), path])
        if any(os.access(f"{folder}/rg", os.X_OK) for folder in path.split(os.pathsep)):
            path = os.pathsep.join([str(SHIMS), path])
        variables["PATH"] = path
        return variables
