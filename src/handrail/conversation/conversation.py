"""One conversation, the same behind every shell. It only routes: features are hooks and commands."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec.structs import replace

from handrail.build import Runtime, enter_worktree
from handrail.conversation.attachments import fit_notes
from handrail.conversation.inbox import Inbox, Typed, is_command, is_message, is_own_command
from handrail.conversation.opening import open_runtime
from handrail.conversation.own_command import run_own_command
from handrail.conversation.picks import Changes, Picks
from handrail.conversation.planning import settle_plan
from handrail.conversation.questions import Questions
from handrail.conversation.resuming import find_journal
from handrail.conversation.updates import Failed, Shown, State, Update
from handrail.core.approval import Answer, Approve, Question, nobody
from handrail.core.errors import HandrailError
from handrail.core.events import Event, Notice, Queued, Started, TurnResult, Withdrawn
from handrail.core.language import tr, tr_both
from handrail.core.messages import Image, UserMessage
from handrail.core.model import Model
from handrail.core.text import encodable
from handrail.core.turn import new_id
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.settings.load import load_settings
from handrail.settings.table import Mode, Settings
from handrail.settings.temporary import start_clearing
from handrail.settings.trust import require_known_versions
from handrail.text.lines import Line
from handrail.text.privacy import MESSAGE_MASKED

if TYPE_CHECKING:
    from handrail.workspace.jobs.job import Job

T = TypeVar("T")
Subscriber = Callable[[Update], None]


class Conversation:
    """Owns the running turn, what waits behind it, and the open question. Shells submit, subscribe and draw.

    `resume` is a stored conversation's id, or "" for the folder's last; `fork` goes on in a copy of it. A question
    goes to `approve`; with None it stays open until `answer`. `kept` is for a shell that opens it a second
    time in one run; see `resumed`.
    """

    settings: Settings
    runtime: Runtime
    warnings: list[Notice]

    def __init__(
        self,
        settings: Settings,
        approve: Approve | None = nobody,
        resume: str | None = None,
        *,
        fork: bool = False,
        kept: Changes | None = None,
        llm: Model | None = None,
    ) -> None:
        self.is_attended = approve is not nobody
        if not self.is_attended:
            require_known_versions(settings)
        self.navigate: Callable[[str | None], Conversation] | None = None
        """Set by a shell that opens other conversations beside this one, not in its place. None asks for a new one."""
        self.next_attempts = 0
        """How many attempts the next message gets, if not as many as the settings say."""
        self.given = settings = enter_worktree(settings)
        """The settings before any choice that was made inside the conversation."""
        self._llm = llm
        self._subscribers: list[Subscriber] = []
        self._questions = Questions(approve, self.publish)
        self.inbox = Inbox()
        self._tasks: set[asyncio.Task[None]] = set()
        self._worker: asyncio.Task[None] | None = None
        self._stoppable: asyncio.Task[Any] | None = None
        self._is_in_turn = self._is_closing = False
        path = None if resume is None else find_journal(settings, resume)
        if path and fork:
            path = Journals(settings.project_dir).fork(path)
        self.open(settings, path, kept=kept)
        if (copies := settings.home / "copies").exists():  # killed attempts leave secrets there
            start_clearing(copies)

    @property
    def id(self) -> str:
        return self.runtime.journal.path.stem

    @property
    def started(self) -> Started:
        return self.runtime.started

    @property
    def picks(self) -> Picks:
        started, changed = self.started, self.runtime.journal.changed or {}
        model, effort = started.picked_model, started.picked_effort
        return Picks(self.settings.mode, started.worktree, model, effort, started.planning, changed)

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    @property
    def state(self) -> State:
        agent, started = self.runtime.agent, self.runtime.started
        queued = (*self.inbox.held, *agent.queued, *self.inbox.messages)
        return State(
            self.id,
            started.model,
            started.mode,
            self.is_busy,
            self._questions.open,
            tuple(message.text for message in queued),
            tuple(self.runtime.workspace.jobs.all()),
            self.spending.cost_usd,
            agent.context_used,
            effort=self.runtime.effort or "",
            planning=started.planning,
            attempts=self.next_attempts or self.settings.attempts,
        )

    def redact(self, text: str) -> str:
        """Return the text with its secrets masked, as a shell may store it."""
        self.runtime.redact.refresh()
        return self.runtime.redact(text)

    def stored(self) -> Stored:
        """Read the journal: the history to draw, and the turns so far."""
        return Stored(self.runtime.journal.path)

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Have every update passed to `subscriber`, until the returned function is called."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    def submit(self, text: str, images: Sequence[Image] = (), notes: Sequence[str] = ()) -> None:
        """Take what the user typed: a message with its @mentions, a /command or a !command. It never blocks."""
        text = encodable(text)
        if not (text.strip() or images or notes):
            self.publish(Failed(HandrailError(tr("The message is empty."))))
            return
        if is_message(text) and not self._names_a_skill(text):
            self.send(UserMessage(text, tuple(images), tuple(notes)), mentions=True)
            return
        from handrail.conversation.commands import runs_at_once

        typed = Typed(text, tuple(images), tuple(notes))
        if self.is_busy and is_command(text) and runs_at_once(text):
            self._spawn(self._reporting(self._command(typed), text))
        else:
            self.inbox.waiting.append(typed)
            self._wake()

    def send(self, message: UserMessage, *, mentions: bool = False, first: bool = False) -> None:
        """Give the model a message that is never a command: now, at its next step, or after what waits.

        A command that starts a turn sends it `first`, since all that waits was typed later.
        """
        workspace, agent = self.runtime.workspace, self.runtime.agent
        if self.redact(message.text) != message.text:
            self.record(Notice(tr(MESSAGE_MASKED), "warning"))
        if mentions and ("@" in message.text or "＠" in message.text):
            from handrail.conversation.mentions import attach_mentions

            message = attach_mentions(message, workspace, self.settings.encodings, self.record)
        message = fit_notes(message, agent.llm.context_window, workspace)
        if first:
            self.inbox.put_back([message])
            self._wake()
            return
        if self.is_busy:
            message = replace(message, id=new_id())
            self.record(Queued(message))
        if self._is_in_turn and not self.inbox.waiting:
            agent.queue(message)
        else:
            self.inbox.waiting.append(message)
            self._wake()

    def send_held(self) -> None:
        """Send the messages that were still queued when the conversation last closed."""
        self.inbox.put_back(self.inbox.take_messages())
        self._wake()

    def answer(self, id: str, answer: Answer) -> None:
        """Settle the open question, which `Asked` and `state` name."""
        self._questions.answer(id, answer)

    def interrupt(self) -> None:
        """Stop the turn, the open question or the user's command, and give back what waits."""
        self._withdraw()
        self.runtime.agent.interrupt()
        if self._stoppable:
            self._stoppable.cancel()

    def set_mode(self, mode: Mode) -> None:
        """Change the mode, from the next call on. That ends planning."""
        self.settings = replace(self.settings, mode=mode)
        self.runtime.workspace.gate.chosen_mode = mode
        self.set_planning(False)

    def set_planning(self, is_planning: bool) -> None:
        """While planning, nothing can be changed, and each answer is offered as a plan to carry out."""
        self.runtime.workspace.gate.is_planning = is_planning
        self.record(self.runtime.started)

    def set_effort(self, name: str) -> None:
        """Change how hard the model reasons, from its next request on."""
        self.runtime.pick_effort(name)
        self.record(self.runtime.started)

    def job(self, id: int) -> "Job":
        return self.runtime.workspace.jobs.get(id)

    def rewind(self, turns: int = 1, *, words: bool = True, files: bool = True) -> None:
        """Take back the last turns' words, files or both, as /rewind does."""
        if words and files:
            self.submit(f"/rewind {turns}")
        elif words or files:
            self.submit(f"/rewind {turns} {'--chat' if words else '--files'}")

    def fork(self) -> None:
        """Go on in a copy of this conversation, as /fork does."""
        self.submit("/fork")

    def attempt_diffs(self, number: int) -> dict[str, str]:
        """Each file's diff for one attempt of the last turn that had several. It blocks."""
        from handrail.conversation.attempts.others import attempt_diffs

        return attempt_diffs(self, number)

    def apply_attempt(self, number: int) -> None:
        """Put another of the last turn's attempts in the winner's place, as /attempts apply does."""
        self.submit(f"/attempts apply {number}")

    async def idle(self) -> None:
        """Wait until all that was submitted is done."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def aclose(self) -> None:
        """Stop the turn and the jobs. Queued messages stay in the journal."""
        self._is_closing = True
        self.interrupt()
        await self.idle()
        await self.runtime.agent.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # What commands work with

    def publish(self, update: Update) -> None:
        for subscriber in list(self._subscribers):
            subscriber(update)

    async def ask(self, question: Question) -> Answer:
        return await self._questions.ask(question)

    async def confirm(self, question: Question) -> bool:
        """Ask for a command. An interrupt counts as a no."""
        answer = await self.until_interrupted(self.ask(question))
        return bool(answer and answer.allowed)

    def show(self, *lines: str | Line, diffs: Iterable[str] = ()) -> None:
        if lines:
            self.publish(Shown(tuple(Line(line) if isinstance(line, str) else line for line in lines)))
        if diffs := tuple(diffs):
            self.publish(Shown(diffs=diffs))

    def record(self, event: Event) -> None:
        """Journal and publish an event that happens outside the agent's loop."""
        self.runtime.agent.record(event)
        self.publish(event)

    def open(
        self, given: Settings, path: Path | None, picks: Picks | None = None, kept: Changes | None = None
    ) -> None:
        """Put a runtime for that journal in the present one's place, which the caller has to close."""
        opened = open_runtime(given, path, self._questions.ask, self._llm, picks, kept)
        self.settings, self.runtime, self.warnings = opened.settings, opened.runtime, opened.warnings
        self.spending = opened.stored.spending
        self.inbox.held = list(opened.stored.queued.values())

    async def follow(self, events: AsyncGenerator[Event, None]) -> TurnResult:
        """Publish a turn's events, and return its result."""
        async with contextlib.aclosing(events):
            async for event in events:
                self.spending.count(event)
                self.publish(event)
                await asyncio.sleep(0)  # a shell reads its input even while a fast model streams
        assert isinstance(event, TurnResult)
        return event

    async def until_interrupted(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Await work that `interrupt` cancels. Returns None if it did."""
        self._stoppable = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._stoppable = None
        return None if task.cancelled() else task.result()

    def _names_a_skill(self, text: str) -> bool:
        """Whether the text starts a command such as `/spec.plan`, which could as well be a path."""
        return text.startswith("/") and bool(self.runtime.skills.find(text.split()[0][1:]))

    def _wake(self) -> None:
        self._questions.pass_over_plan()
        if self._worker is None:
            self._worker = self._spawn(self._work())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _work(self) -> None:
        try:
            while self.inbox.waiting and not self._is_closing:
                if isinstance(item := self.inbox.waiting[0], UserMessage):
                    await self._reporting(self._turn())
                else:
                    self.inbox.waiting.popleft()
                    await self._reporting(self._command(item), item.text)
        finally:
            self._worker = None

    async def _reporting(self, work: Coroutine[Any, Any, None], command: str = "") -> None:
        try:
            await work
        except Exception as error:
            self.publish(Failed(error, command))

    async def _command(self, typed: Typed) -> None:
        from handrail.conversation.commands import run_command

        if not is_own_command(typed.text):
            await run_command(self, typed)
        else:
            await self.until_interrupted(run_own_command(self, typed))

    async def _turn(self) -> None:
        agent = self.runtime.agent
        opening, *others = self.inbox.take_messages()
        count = 1  # a plan is made once, and the attempts are for carrying it out
        if not self.started.planning:
            count, self.next_attempts = self.next_attempts or self.settings.attempts, 0
        if count > 1:
            from handrail.conversation.attempts.contest import run_attempts

            if (await run_attempts(self, [opening, *others], count)).status in ("failed", "limit"):
                self._withdraw()
            return
        for message in others:
            agent.queue(message)
        self._is_in_turn = True
        try:
            result = await self.follow(agent.stream(opening))
        finally:
            self._is_in_turn = False
            self.inbox.put_back(agent.take_queued())
        if result.status == "limit" and result.steps >= self.settings.max_steps and self.is_attended:
            answer = await self.until_interrupted(
                self.ask(Question(tr("Go on?"), tr("the step limit was reached")))
            )
            if answer and (answer.allowed or answer.advice):
                self.inbox.put_back([UserMessage(answer.advice or tr_both("Go on."))])
                return
        if result.status in ("failed", "limit"):
            self._withdraw()
        if result.status == "done" and self.started.planning and self.is_attended and not self.inbox.waiting:
            await self.until_interrupted(self._offer_plan(result.answer))

    async def _offer_plan(self, plan: str) -> None:
        is_approved, reply = await settle_plan(plan, self.started.mode, self.ask)
        if is_approved:
            self.set_planning(False)
        if reply:
            self.inbox.put_back([reply])

    def _withdraw(self) -> None:
        if self._is_closing:
            return
        self.inbox.put_back(self.runtime.agent.take_queued())
        unsent = [
            UserMessage(item.text) if isinstance(item, Typed) else item for item in self.inbox.take_all()
        ]
        if unsent:
            self.record(Withdrawn(tuple(unsent)))


def open_conversation(
    *, approve: Approve | None = nobody, resume: str | None = None, fork: bool = False, **settings: Any
) -> Conversation:
    """The conversation that every shell uses. It takes `workdir`, `config`, `trust` and any setting by name."""
    return Conversation(load_settings(**settings), approve, resume, fork=fork)
