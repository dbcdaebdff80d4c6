"""A conversation's updates, folded into the items of a page."""

from handrail.conversation.updates import Progress, Shown, Update, lines_of
from handrail.core.events import (
    AttemptChanged,
    AttemptInfo,
    CheckRun,
    Decision,
    OwnCommand,
    Queued,
    ReasoningDelta,
    Retrying,
    TakenBack,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
    TurnStarted,
    Undone,
)
from handrail.core.history import NO_RESULT
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.core.text import continued
from handrail.shells.web.items import (
    Attempts,
    Call,
    Checks,
    Item,
    Moved,
    Output,
    Receipt,
    Remarks,
    Reply,
    Said,
)
from handrail.shells.web.offers import Offers
from handrail.text.lines import Line

LIVE_CHARACTERS = 4000
LIVE_LINES = 15


class Transcript:
    """`revision` counts the changes, so that each tab can ask for those that it has not seen."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.offers = Offers()
        self.revision = 0
        self._changed_at: dict[int, int] = {}
        self.turn = ""
        self._attempts: int | None = None
        self._reply: int | None = None
        self._own_command: int | None = None
        self._calls: dict[str, int] = {}

    def changed_since(self, revision: int) -> set[int]:
        if revision == self.revision:
            return set()
        return {index for index, at in self._changed_at.items() if at > revision}

    def apply(self, update: Update) -> None:
        self.offers.apply(update)
        match update:
            case TextDelta() | ReasoningDelta() | AssistantMessage():
                self._apply_to_reply(update)
            case ToolStarted(call):
                self._calls[call.id] = self._put(Call(call))
            case ToolOutput() | ToolResult() | Decision() if update.id in self._calls:
                self._apply_to_call(update)
            case Progress() | OwnCommand():
                self._apply_to_own_command(update)
            case AttemptChanged(attempt):
                self._apply_to_attempts(attempt)
            case TurnStarted(id):
                self._end_turn()
                self.turn = id
            case Retrying() if self._reply is not None:
                self._put(Remarks(lines_of(update)), self._reply)
                self._reply = None
            case TurnResult():
                self._add_receipt(update)
            case _ if item := self._item_of(update):
                self._put(item)

    def _item_of(self, update: Update) -> Item | None:
        match update:
            case UserMessage() if update.text or update.images:
                return Said(update, self.turn)
            case Shown(checks=checks) if checks:
                return Checks(checks)
            case Shown(lines, diffs):
                return Output(lines, diffs)
            case Undone() | TakenBack():
                return Moved(update)
            case CheckRun(passed=False):
                return Checks([update])
            case Queued():
                return None  # the page draws the queue itself, for as long as it waits
        return Remarks(remarks) if (remarks := lines_of(update)) else None

    def _put(self, item: Item, index: int | None = None) -> int:
        """Add an item, or replace the one at `index`."""
        if index is None:
            index = len(self.items)
        self.items[index : index + 1] = [item]
        self.revision += 1
        self._changed_at[index] = self.revision
        return index

    def _add_receipt(self, result: TurnResult) -> None:
        if result.attempts:
            self._put(Attempts(self.turn, result.attempts, result), self._attempts)
        self._end_turn()
        self._put(Receipt(result, self.turn))

    def _end_turn(self) -> None:
        """No call outlives its turn, even if a kill left it with no result."""
        for id, index in list(self._calls.items()):
            if isinstance(call := self.items[index], Call) and call.result is None:
                self._apply_to_call(ToolResult(id, call.call.name, False, NO_RESULT))
        self._calls, self._reply, self._attempts = {}, None, None

    def _apply_to_attempts(self, attempt: AttemptInfo) -> None:
        so_far = Attempts(self.turn, ()) if self._attempts is None else self.items[self._attempts]
        assert isinstance(so_far, Attempts)
        latest = {each.number: each for each in (*so_far.attempts, attempt)}
        self._attempts = self._put(
            Attempts(self.turn, [latest[key] for key in sorted(latest)]), self._attempts
        )

    def _apply_to_reply(self, event: TextDelta | ReasoningDelta | AssistantMessage) -> None:
        if isinstance(event, AssistantMessage):
            if event.text or event.reasoning or self._reply is not None:
                self._put(Reply(event.text, event.reasoning), self._reply)
            self._reply = None
            return
        reply = Reply() if self._reply is None else self.items[self._reply]
        assert isinstance(reply, Reply)
        if isinstance(event, TextDelta):
            reply.text += event.text
        else:
            reply.reasoning += event.text
        self._reply = self._put(reply, self._reply)

    def _apply_to_call(self, event: ToolOutput | ToolResult | Decision) -> None:
        call = self.items[index := self._calls[event.id]]
        assert isinstance(call, Call)
        if isinstance(event, ToolOutput):
            call.live = "\n".join(
                continued(call.live, event.text)[-LIVE_CHARACTERS:].split("\n")[-LIVE_LINES:]
            )
        elif isinstance(event, ToolResult):
            call.result = event
        elif call.decision is None or call.decision.allowed:
            call.decision = event
        self._put(call, index)

    def _apply_to_own_command(self, update: Progress | OwnCommand) -> None:
        if isinstance(update, OwnCommand):
            self._put(Output(lines_of(update), command=f"!{update.command}"), self._own_command)
            self._own_command = None
            return
        so_far = Output([Line("")]) if self._own_command is None else self.items[self._own_command]
        assert isinstance(so_far, Output)
        tail = continued(so_far.lines[0].text, update.text)[-LIVE_CHARACTERS:]
        self._own_command = self._put(Output([Line(tail)]), self._own_command)
