"""A conversation with a model that has tools: turns in, events out."""

import asyncio
import atexit
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from typing import Self

from msgspec.structs import replace

from handrail.core.advice import advice_in
from handrail.core.approval import Answer, Approve, Question, nobody
from handrail.core.blocking import BackgroundLoop
from handrail.core.context import ContextManager, Prefix
from handrail.core.errors import HandrailError, TurnFailed, TurnStopped, explained
from handrail.core.events import Event, Notice, TurnResult
from handrail.core.history import History
from handrail.core.hooks import Hook
from handrail.core.language import tr, tr_both
from handrail.core.limits import Limits, LoopGuard
from handrail.core.loop import Loop
from handrail.core.masking import masked_event, masked_history
from handrail.core.messages import AssistantMessage, Image, Message, UserMessage
from handrail.core.model import Model
from handrail.core.recall import Recall, Searchable
from handrail.core.registry import ToolRegistry
from handrail.core.text import encodable
from handrail.core.turn import Turn


class Agent:
    """A model with tools, and the history of what was said.

    `run` does one turn and blocks; `stream` does one and yields its events. Without `context` the history is never
    compacted, and without `approve` every question is answered no. Close it, or use it in `with`, to stop its jobs.
    """

    def __init__(
        self,
        llm: Model,
        tools: ToolRegistry | None = None,
        system_prompt: str = "",
        *,
        context: ContextManager | None = None,
        memory: Searchable | None = None,
        approve: Approve = nobody,
        max_steps: int = 100,
        max_cost: float | None = None,
        hooks: Iterable[Hook] = (),
    ) -> None:
        self.llm = llm
        self.tools = tools or ToolRegistry()
        self.system_prompt = system_prompt
        self.context = context
        self.approve = approve
        recall = [Recall(memory)] if memory is not None else []
        self.limits = Limits(max_steps, max_cost)
        self._hooks = [self.limits, LoopGuard(), *hooks, *self.tools.hooks, *recall]
        self._history = History()
        self._queued: deque[UserMessage] = deque()
        self._working: asyncio.Task[object] | None = None
        self.is_busy = False
        self._background: BackgroundLoop | None = None

    @property
    def messages(self) -> Sequence[Message]:
        return self._history.messages

    @property
    def prefix(self) -> Prefix:
        return Prefix(self.system_prompt, self.tools.to_schemas())

    def run(self, task: str, images: Sequence[Image] = ()) -> str:
        """Do one turn and return the answer, or raise `TurnFailed`. Call it again to go on."""

        async def finish() -> TurnResult:
            (result,) = [event async for event in self.stream(task, images) if isinstance(event, TurnResult)]
            return result

        if self._background is None:
            self._background = BackgroundLoop()
            atexit.register(self.close)
        result = self._background.run(finish(), self.interrupt)
        if result.status != "done":
            raise TurnFailed(result)
        return result.answer

    def stream(self, task: str | UserMessage, images: Sequence[Image] = ()) -> AsyncGenerator[Event, None]:
        """Do one turn, yielding its events. The last is always a `TurnResult`."""
        if not all(isinstance(image, Image) for image in images):
            raise HandrailError(tr_both('A picture is given as Image("image/png", its_bytes).'))
        opening = task if isinstance(task, UserMessage) else UserMessage(encodable(task), tuple(images))
        return self._events(opening.text, lambda loop: loop.run(opening))

    def perform(
        self,
        opening: UserMessage,
        work: Callable[[Turn], Awaitable[None]],
        report: Callable[[TurnResult], TurnResult],
        id: str = "",
    ) -> AsyncGenerator[Event, None]:
        """Do one turn with `work` in the model's place. `report` has the last word on its result."""

        async def run(loop: Loop) -> None:
            loop.turn.id, loop.turn.is_delegated = id or loop.turn.id, True
            await loop.begin(opening, with_notes=False)
            await work(loop.turn)

        return self._events(opening.text, run, report)

    def compact(self, focus: str = "") -> AsyncGenerator[Event, None]:
        """Summarise the history now, with most room for `focus`. It reports like a turn."""
        context = self.context or ContextManager(self.llm)

        async def summarise(loop: Loop) -> None:
            if not await loop.compact(context, summarise=True, focus=self.tools.redact(focus)):
                loop.turn.emit(Notice(tr("A summary would be no shorter, so nothing was changed.")))

        return self._events("", summarise)

    @property
    def queued(self) -> Sequence[UserMessage]:
        return self._queued

    @property
    def context_used(self) -> float:
        """The share of the window that the next request would take."""
        if self.context is None:
            return 0
        return self.context.size(self.messages, self.prefix) / self.context.window

    def record(self, event: Event) -> None:
        """Show the hooks an event that does not come from a turn, such as a command of the user's."""
        self._observe(masked_event(event, self.tools.redact))

    def queue(self, message: UserMessage) -> None:
        """Say something to the running turn; the model gets it with its next step."""
        self._queued.append(message)

    def take_queued(self) -> list[UserMessage]:
        """Take back what the turn ended without reading."""
        return [self._queued.popleft() for _ in range(len(self._queued))]

    def interrupt(self) -> None:
        """Stop the stream, an open question and running tools. The turn ends as `interrupted`."""
        if self._working and not self._working.cancelling():
            self._working.cancel()

    def restore(self, events: Sequence[Event]) -> None:
        """Replace the history, and the hooks' state, with those of stored events."""
        self._history = History()
        for event in events:
            self._history.apply(event)
        self._history.messages = masked_history(self._history.messages, self.tools.redact)
        for hook in self._hooks:
            hook.restore(events)

    def _observe(self, event: Event) -> list[Notice]:
        """Show the event to every hook, and return a warning for each that raised."""
        warnings = []
        for hook in self._hooks:
            try:
                hook.observe(event)
            except Exception as error:
                warnings.append(Notice(explained(error), "warning"))
        return warnings

    async def _events(
        self,
        text: str,
        work: Callable[[Loop], Awaitable[object]],
        report: Callable[[TurnResult], TurnResult] = lambda result: result,
    ) -> AsyncGenerator[Event, None]:
        if self.is_busy:
            raise HandrailError(
                tr_both("A turn is already running. Read its stream to the end, or aclose() it.")
            )
        self.is_busy = True
        events: asyncio.Queue[Event] = asyncio.Queue()
        one_question = asyncio.Lock()

        def emit(event: Event) -> None:
            event = masked_event(event, self.tools.redact)
            self._history.apply(event)
            turn.count(event)
            for notice in self._observe(event):
                events.put_nowait(notice)
            events.put_nowait(event)

        async def ask(question: Question) -> Answer:
            async with one_question:
                await events.join()  # the user sees what led to a question before the question
                answer = await self.approve(question)
                return answer if isinstance(answer, Answer) else Answer(bool(answer))

        self.tools.redact.refresh()
        turn = Turn(self.tools.redact(text), emit, ask)
        loop = Loop(
            self.llm,
            self.tools,
            self.system_prompt,
            self._history,
            self._hooks,
            self.context,
            self._queued,
            turn,
        )
        self._working = asyncio.ensure_future(work(loop))
        ending = asyncio.create_task(self._end(turn, self._working, report))
        try:
            while True:
                yield (event := await events.get())
                events.task_done()
                if isinstance(event, TurnResult):
                    return
        finally:
            self.interrupt()
            await asyncio.shield(ending)

    async def _end(
        self, turn: Turn, working: asyncio.Task[object], report: Callable[[TurnResult], TurnResult]
    ) -> None:
        """Answer open calls and emit the result. It has a task of its own, so no interrupt cuts it short."""
        await asyncio.wait([working])
        for missing in self._history.missing_results():
            turn.emit(missing)
        if working.cancelled() and turn.partial_answer.strip():
            turn.emit(AssistantMessage(turn.partial_answer, stop="stopped", cost_usd=0))
        result = _result(turn, working)
        for hook in self._hooks:
            try:
                result = await hook.end(turn, result)
            except (Exception, asyncio.CancelledError) as error:
                turn.emit(Notice(explained(error), "warning"))
        try:
            result = report(result)
        except Exception as error:
            turn.emit(Notice(explained(error), "warning"))
        self.is_busy = False
        turn.emit(result)

    async def aclose(self) -> None:
        """Stop the jobs and close the connections."""
        async with contextlib.AsyncExitStack() as closing:
            closing.push_async_callback(self.llm.aclose)
            for hook in self._hooks:
                closing.push_async_callback(hook.aclose)

    def close(self) -> None:
        atexit.unregister(self.close)
        background, self._background = self._background or BackgroundLoop(), None
        background.run(self.aclose())
        background.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _result(turn: Turn, working: asyncio.Task[object]) -> TurnResult:
    if working.cancelled():
        return turn.result("interrupted", None)
    if (error := working.exception()) is None:
        return turn.result("done", None)
    status = error.status if isinstance(error, TurnStopped) else "failed"
    return replace(turn.result(status, explained(error)), advice=advice_in(error))
