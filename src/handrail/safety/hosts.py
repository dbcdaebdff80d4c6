"""The part of the gate that decides which hosts may be reached."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from handrail.core.events import Decision
from handrail.core.hosts import LOCALHOST, Address, Obstacle
from handrail.core.turn import Turn
from handrail.safety.decider import Decider
from handrail.text import hosts as wording


class HostGate:
    def __init__(self, decider: Decider, ports: Sequence[int]) -> None:
        self._decider = decider
        self._allow, self._deny = decider.allow, decider.deny
        self._ports = ports
        self._asking: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._refused: dict[tuple[str, Address], Obstacle] = {}

    @property
    def forbids_any(self) -> bool:
        return bool(self._deny.hosts())

    def forbids(self, address: Address) -> str | None:
        """The deny rule that names the address."""
        return self._deny.match_host(address)

    def allows(self, address: Address) -> str | None:
        """The allow rule that names the address. In read-only mode, only a port of this machine can have one."""
        if self._decider.mode() == "read-only" and not address.is_local:
            return None
        return self._allow.match_host(address)

    def open_ports(self) -> list[int]:
        """The ports of this machine that every command may reach."""
        named = [each.port for each in self._allow.hosts() if each.is_local and each.port]
        return [port for port in (*self._ports, *named) if not self.forbids(Address(LOCALHOST, port))]

    async def decide(
        self, address: Address, command: str, turn: Turn | None, call_id: str, *, is_waiting: bool
    ) -> Obstacle | None:
        """Settle by the rules, the mode or a question whether `command` may reach the address.

        If the command `is_waiting`, it has connected already. It is then asked about the whole host, and the
        answer stands: a yes for the conversation, and a no for the turn.
        """
        subject = address.whole if is_waiting or address.is_local else address
        if rule := self.forbids(address):
            return Obstacle("rule", subject, rule)
        if self.allows(address) or (address.is_local and address.port in self._ports):
            return None
        if self._decider.mode() == "read-only" and not address.is_local:
            return Obstacle("read_only", subject)
        if turn is None:
            return Obstacle("between_turns", subject)
        question = wording.question(subject, command, call_id, is_waiting=is_waiting)
        async with self._asking[subject]:  # commands that run together share one answer
            if self.allows(address):
                return None
            if is_waiting and (turn.id, subject) in self._refused:
                return self._refused[turn.id, subject]
            answer = await turn.ask(question)
        if not answer.allowed:
            obstacle = Obstacle("declined" if answer.by_user else "unattended", subject, answer.advice)
            self._refused[turn.id, subject] = obstacle
            return obstacle
        if is_waiting:
            self._allow.add([subject.rule])
        self._decider.remember([subject.rule], answer)
        turn.emit(Decision(call_id, question.title, True, "user", subject.rule))
        return None
