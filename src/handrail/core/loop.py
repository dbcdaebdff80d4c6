"""The loop: ask the model, run its calls, append the results, repeat."""

import asyncio
import itertools
from collections import deque
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.advice import Advice, Remedy
from handrail.core.context import ContextManager, Prefix
from handrail.core.errors import ContextOverflow, MessageRefused, TurnStopped
from handrail.core.events import Notice, ToolStarted, TurnStarted
from handrail.core.history import History
from handrail.core.hooks import Hook
from handrail.core.language import tr, tr_both
from handrail.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from handrail.core.model import Model
from handrail.core.registry import ToolRegistry
from handrail.core.tools import Effect
from handrail.core.turn import Turn

MAX_CONTINUATIONS = 3
MAX_OVERFLOWS = 3
GO_ON = "The output limit cut your answer off. Go on from exactly where it stopped."
REFUSED = "[A message was withheld by a hook.]"
SAY_SOMETHING = "Your reply was empty. Call a tool, or answer the user."


class Loop(Struct, dict=True):
    """One turn's work. It reports through `turn.emit`, which also feeds `history`."""

    model: Model
    tools: ToolRegistry
    system_prompt: str
    history: History
    hooks: Sequence[Hook]
    context: ContextManager | None
    queued: deque[UserMessage]
    turn: Turn

    @cached_property
    def prefix(self) -> Prefix:
        """Read at the first request, once the hooks have had their chance to add tools."""
        redact = self.tools.redact
        return Prefix(redact(self.system_prompt), redact.throughout(self.tools.to_schemas()))

    async def run(self, opening: UserMessage) -> None:
        """Returns when the task is done; any other end is an exception."""
        await self.begin(opening)
        await self._deliver_queued()
        cut_off: list[str] = []
        was_empty = False
        while True:
            reply = await self._ask()
            remark = None
            if reply.stop == "refused":
                reason = reply.text or tr_both("it gave no reason.")
                raise TurnStopped("failed", tr_both("The model refused: {text}", text=reason))
            if reply.is_empty:
                if was_empty:
                    raise TurnStopped("failed", _why_empty(reply))
                remark = SAY_SOMETHING
            elif reply.tool_calls:
                cut_off.clear()
                await self._run_calls(reply.tool_calls)
            elif reply.stop == "cut_off":
                remark = self._continue(cut_off, reply.text)
            else:
                self.turn.answer = "".join([*cut_off, reply.text]).strip()
                cut_off.clear()
                if not self.queued and (remark := await self._objection()) is None:
                    return
            was_empty = reply.is_empty
            await self._tell(remark)

    async def begin(self, opening: UserMessage, with_notes: bool = True) -> None:
        self.turn.emit(TurnStarted(self.turn.id))
        notes: list[str] = []
        try:
            for hook in self.hooks:
                await hook.begin(self.turn)
            opening = await self._vetted(opening)
            if with_notes:
                notes = await self._notes()
        except MessageRefused:
            opening = UserMessage(REFUSED, id=opening.id)
            raise
        finally:  # the user's words are kept even when the turn stops here
            self.turn.emit(replace(opening, notes=(*notes, *opening.notes)))

    async def _vetted(self, message: UserMessage) -> UserMessage:
        for hook in self.hooks:
            message = await hook.before_message(self.turn, message)
        return message

    async def _notes(self) -> list[str]:
        return [note for hook in self.hooks for note in await hook.before_step(self.turn)]

    async def _tell(self, remark: str | None) -> None:
        notes = await self._notes()
        if remark:
            notes.append(remark)
        if notes:
            self.turn.emit(UserMessage(notes=tuple(notes)))
        await self._deliver_queued()

    async def _deliver_queued(self) -> None:
        while self.queued:
            try:
                message = await self._vetted(self.queued[0])  # it stays queued, in case the turn is stopped
            except MessageRefused as refusal:
                self.turn.emit(Notice(str(refusal), "warning"))
                message = UserMessage(REFUSED, id=self.queued[0].id)
            self.queued.popleft()
            self.turn.emit(message)

    async def _ask(self) -> AssistantMessage:
        context, emit = self.context, self.turn.emit
        if context and context.should_compress(self.history.messages, self.prefix):
            await self.compact(context)
        for overflows in itertools.count(1):
            try:
                messages, prefix = self.history.messages, self.prefix
                reply = await self.model.chat(messages, prefix.tools, system=prefix.system, emit=emit)
                break
            except ContextOverflow as overflow:
                if context is None or overflows > MAX_OVERFLOWS:
                    raise
                context.learn_window(overflow.limit, self.history.messages, self.prefix)
                if not await self.compact(context):
                    raise
        if context:
            context.measure(self.history.messages, reply.usage)
        emit(reply)
        return reply

    async def compact(self, context: ContextManager, *, summarise: bool = False, focus: str = "") -> bool:
        """Whether the history got shorter."""
        messages = self.history.messages
        pinned_notes = [note for hook in self.hooks for note in hook.pinned_notes()]
        await context.compress(
            messages, self.prefix, keep=pinned_notes, emit=self.turn.emit, summarise=summarise, focus=focus
        )
        return self.history.messages is not messages

    def _continue(self, cut_off: list[str], text: str) -> str:
        cut_off.append(text)
        self.turn.answer = "".join(cut_off)
        if len(cut_off) > MAX_CONTINUATIONS:
            cause = tr_both("The answer is incomplete: the output limit cut it off.")
            raise TurnStopped(
                "limit", Advice(cause, tr_both("--max-tokens raises it."), (Remedy("max_tokens"),))
            )
        self.turn.emit(Notice(tr("The output limit cut the answer off; asking for the rest.")))
        return GO_ON

    async def _objection(self) -> str | None:
        for hook in self.hooks:
            if objection := await hook.before_finish(self.turn):
                return objection
        return None

    async def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        for effect, group in itertools.groupby(map(self.tools.normalise, calls), self.tools.effect_of):
            batch = list(group)
            if effect is Effect.READ and len(batch) > 1:
                async with asyncio.TaskGroup() as together:
                    for task in [together.create_task(self._run_call(call)) for call in batch]:
                        self.turn.emit(await task)
            else:
                for call in batch:
                    self.turn.emit(await self._run_call(call))

    async def _run_call(self, call: ToolCall) -> ToolResult:
        self.turn.emit(ToolStarted(call))
        result = await self.tools.run(call, self.turn, self.hooks)
        return self.context.fit(result) if self.context else result


def _why_empty(reply: AssistantMessage) -> str | Advice:
    if reply.stop == "cut_off":
        return Advice(
            tr_both("The model used its whole output limit before it answered."),
            tr_both("Raise --max-tokens or lower --effort."),
            (Remedy("max_tokens"), Remedy("effort")),
        )
    return tr_both("The model gave an empty reply twice running. Try again, or try another model.")
