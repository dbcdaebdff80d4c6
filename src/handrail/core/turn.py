"""The running tally of one turn."""

from msgspec import Struct, field

from handrail.core.approval import Ask, nobody
from handrail.core.events import (
    Charged,
    CheckRun,
    Decision,
    Emit,
    Event,
    FileChange,
    JobInfo,
    Status,
    TurnResult,
    discard,
)
from handrail.core.messages import AssistantMessage, Usage


class Spending(Struct):
    """`cost_usd` turns None once anything was spent at an unknown price."""

    usage: Usage = Usage()
    cost_usd: float | None = 0.0

    def count(self, event: Event) -> None:
        if isinstance(event, AssistantMessage | Charged):
            self.usage += event.usage
            unknown = self.cost_usd is None or event.cost_usd is None
            self.cost_usd = None if unknown else (self.cost_usd or 0) + (event.cost_usd or 0)


class Turn(Struct):
    """One user message and all that follows. Hooks fill in the fields from `changes` on."""

    text: str
    emit: Emit = discard
    ask: Ask = nobody
    steps: int = 0
    answer: str = ""
    spending: Spending = field(default_factory=Spending)
    denied: list[Decision] = []
    changes: list[FileChange] = []
    checks: list[CheckRun] = []
    jobs: list[JobInfo] = []
    suggested_check: str = ""

    def count(self, event: Event) -> None:
        self.spending.count(event)
        if isinstance(event, AssistantMessage):
            self.steps += 1
        elif isinstance(event, Decision) and not event.allowed:
            self.denied.append(event)

    def result(self, status: Status, error: str | None) -> TurnResult:
        return TurnResult(
            status,
            self.answer,
            error,
            changed_files=tuple(change.path for change in self.changes),
            checks=tuple(self.checks),
            denied=tuple(self.denied),
            usage=self.spending.usage,
            cost_usd=self.spending.cost_usd,
            steps=self.steps,
            changes=tuple(self.changes),
            jobs=tuple(self.jobs),
            suggested_check=self.suggested_check,
        )
