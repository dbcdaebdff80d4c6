"""Opening the network to each of a conversation's commands, as far as it was granted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from handrail.core.access import Grant
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.safety.hosts import HostGate
from handrail.safety.sandbox import Sandbox
from handrail.workspace.jobs.launcher import Launcher

if TYPE_CHECKING:
    from handrail.workspace.jobs.job import Job
    from handrail.workspace.jobs.network import CommandNetwork


class Networks:
    """Opens each command's network. `own_ports` maps the ports that jobs listen on to this machine's."""

    def __init__(
        self,
        gate: HostGate,
        launcher: Launcher,
        sandbox: Sandbox,
        environ: Mapping[str, str],
        own_ports: Callable[[], Mapping[int, int]],
    ) -> None:
        self._gate = gate
        self._launcher = launcher
        self._sandbox = sandbox
        self._environ = environ
        self._own_ports = own_ports
        self._turn: Turn | None = None
        self._ports_in_use: dict[CommandNetwork, list[int]] = {}

    def attend(self, turn: Turn | None, jobs: Iterable["Job"]) -> None:
        """Say in which turn the user can be asked, if in any."""
        self._turn = turn
        for job in jobs:
            job.network.attend(turn)

    def host_port(self, port: int) -> int | None:
        """Where this machine reaches what commands know as `port`, if that is open to them all."""
        own = self._own_ports()
        if port in own or port in own.values():
            return own.get(port, port)
        return port if port in self._gate.open_ports() else None

    async def open(
        self, command: str, grant: Grant, invocation: Invocation | None, on_host: Sequence[int]
    ) -> "CommandNetwork":
        """Open a command's network. `on_host` are the ports that jobs have opened on this machine itself."""
        from handrail.workspace.jobs import direct
        from handrail.workspace.jobs.network import CommandNetwork

        network = CommandNetwork(command, grant, self._gate, self.host_port, self._closed)
        if invocation:
            network.attend(invocation.turn, invocation.call.id)
        else:
            network.attend(self._turn or Turn())
        if grant.sandboxed and not grant.network and self._sandbox.name != "none":
            listener = await self._launcher.listener()
            approved = [address.port for address in grant.hosts if address.is_local]
            ports = self._ports_in_use[network] = [*self._gate.open_ports(), *approved, *on_host]
            self._offer_ports()
            network.is_confined, network.attempts_before = True, direct.attempts(self._launcher.network_pid)
            network.ports = [*ports, network.serve(self._environ, listener)]
        elif self._gate.forbids_any and (
            grant.sandboxed or invocation or self._turn
        ):  # not the user's !command
            network.serve(self._environ)
        return network

    def review(self, job: "Job") -> None:
        """Add what the sandbox did to the connections that a job made by itself, as its call ends."""
        from handrail.workspace.jobs import direct

        network = job.network
        network.attend(self._turn)
        if not (network.is_confined and self._sandbox.closes_ports):
            return
        before, now = network.attempts_before, direct.attempts(self._launcher.network_pid)
        own = {**self._own_ports(), **job.ports}
        made, reachable = now.since(before) if now and before else None, {*network.ports, *own, *own.values()}
        for obstacle in direct.obstacles(made, job.command, job.output.everything, reachable):
            network.report(obstacle)

    def _closed(self, network: "CommandNetwork") -> None:
        self._ports_in_use.pop(network, None)
        self._offer_ports()

    def _offer_ports(self) -> None:
        in_use = (port for ports in self._ports_in_use.values() for port in ports)
        self._launcher.keeper.offer({*self._gate.open_ports(), *in_use})
