"""One turn's limit on cost, shared by the sub-agents or attempts that it runs at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from handrail.core.events import Charged, Emit, Event, discard
from handrail.core.limits import check_cost
from handrail.core.messages import AssistantMessage, Message, ToolSchema
from handrail.core.model import Model
from handrail.core.turn import Turn


class Budget:
    """Lets requests run together only while the limit has room for those under way."""

    def __init__(self, max_cost: float | None, purpose: str = "task") -> None:
        self._purpose = purpose
        self.max_cost = max_cost
        self._under_way = 0
        self._dearest: float | None = None
        self._changed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def request(self, turn: Turn) -> AsyncIterator[None]:
        """Wait for room, or raise `TurnStopped` when the limit is reached."""
        while self._under_way and not self._has_room(turn):
            self._changed.clear()
            await self._changed.wait()
        check_cost(turn, self.max_cost)
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._changed.set()

    def charge(self, turn: Turn, reply: AssistantMessage) -> None:
        self._dearest = max(self._dearest or 0, reply.cost_usd or 0)
        turn.emit(Charged(self._purpose, reply.usage, reply.cost_usd))

    def _has_room(self, turn: Turn) -> bool:
        spent = turn.spending.cost_usd
        if self.max_cost is None or spent is None:
            return True
        if self._dearest is None and not turn.steps:
            return False  # only a first reply tells what a request costs
        estimate = self._dearest or spent / max(turn.steps, 1)
        return spent + self._under_way * estimate < self.max_cost


class BudgetedModel:
    """A turn's model as a sub-agent or an attempt uses it: paid for by that turn, and never closed."""

    def __init__(self, llm: Model, budget: Budget, turn: Turn) -> None:
        self.context_window = llm.context_window
        self.name = getattr(llm, "name", "")
        self._llm = llm
        self._budget = budget
        self._turn = turn

    async def chat(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSchema] = (),
        *,
        system: str = "",
        emit: Emit = discard,
    ) -> AssistantMessage:
        def pass_on(event: Event) -> None:
            if isinstance(event, Charged):  # a reply that was thrown away
                self._turn.emit(event)
            emit(event)

        async with self._budget.request(self._turn):
            reply = await self._llm.chat(messages, tools, system=system, emit=pass_on)
            self._budget.charge(self._turn, reply)
        return reply

    async def aclose(self) -> None:
        pass
