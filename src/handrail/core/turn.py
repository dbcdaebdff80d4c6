"""The running tally of one turn."""

import os

from msgspec import Struct, field

from handrail.core.approval import Ask, nobody
from handrail.core.events import (
    Charged,
    Decision,
    Emit,
    Event,
    Retrying,
    Status,
    TextDelta,
    TurnResult,
    discard,
)
from handrail.core.messages import AssistantMessage, Usage


def new_id() -> str:
    return os.urandom(6).hex()


class Spending(Struct):
    """`cost_usd` turns None once anything was spent at an unknown price."""

    usage: Usage = Usage()
    cost_usd: float | None = 0.0

    def count(self, event: Event) -> None:
        if not isinstance(event, AssistantMessage | Charged):
            return
        self.usage += event.usage
        if self.cost_usd is None or event.cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd += event.cost_usd


class Turn(Struct):
    """One user message and all that follows from it."""

    text: str = ""
    emit: Emit = discard
    ask: Ask = nobody
    id: str = field(default_factory=new_id)
    steps: int = 0
    answer: str = ""
    spending: Spending = field(default_factory=Spending)
    denied: list[Decision] = []
    is_delegated: bool = False
    """Its work is done elsewhere, and comes back with a checkpoint of its own."""
    _deltas: list[str] = []

    @property
    def partial_answer(self) -> str:
        """What has streamed of a reply that is not yet whole."""
        return "".join(self._deltas)

    def count(self, event: Event) -> None:
        self.spending.count(event)
        if isinstance(event, TextDelta):
            self._deltas.append(event.text)
        elif isinstance(event, Retrying):
            self._deltas.clear()
        elif isinstance(event, AssistantMessage):
            self._deltas.clear()
            self.steps += 1
        elif isinstance(event, Decision) and not event.allowed:
            self.denied.append(event)

    def result(self, status: Status, error: str | None) -> TurnResult:
        return TurnResult(
            status,
            self.answer,
            error,
            denied=tuple(self.denied),
            usage=self.spending.usage,
            cost_usd=self.spending.cost_usd,
            steps=self.steps,
        )
