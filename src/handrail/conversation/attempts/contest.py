"""One turn that is done as several attempts."""

import asyncio
import functools
import threading
from collections.abc import Sequence

from msgspec.structs import replace

from handrail.build import Runtime
from handrail.conversation.attempts.adoption import Adoption
from handrail.conversation.attempts.attempt import Attempt
from handrail.conversation.attempts.crossing import best_by_tests
from handrail.conversation.attempts.judge import judge
from handrail.conversation.attempts.kept import drop_oldest
from handrail.conversation.attempts.models import Models
from handrail.conversation.attempts.verdict import SURVIVING, status_without_winner
from handrail.conversation.conversation import Conversation
from handrail.conversation.custom import hand_on
from handrail.conversation.updates import Update
from handrail.core.approval import Answer, Question
from handrail.core.blocking import uninterrupted
from handrail.core.budget import Budget, BudgetedModel
from handrail.core.context import ContextManager
from handrail.core.errors import HandrailError, TurnStopped
from handrail.core.events import AttemptChanged, Briefed, Choice, Decision, Event, Notice, Started, TurnResult
from handrail.core.language import tr
from handrail.core.messages import UserMessage
from handrail.core.reports import Remainder
from handrail.core.turn import Turn
from handrail.text import attempts as says
from handrail.text.undo import in_worktree
from handrail.text.wording import one_line
from handrail.text.worktrees import commits_refused
from handrail.workspace.worktrees.source import Source
from handrail.workspace.worktrees.worktree import Worktree


async def run_attempts(conversation: Conversation, messages: Sequence[UserMessage], count: int) -> TurnResult:
    """Do the turn that these messages start `count` times, and make the best attempt the conversation's."""
    agent = conversation.runtime.agent
    async with Models(conversation, count) as models:
        contest = Contest(conversation, messages, models)
        result = await conversation.follow(agent.perform(messages[0], contest.run, contest.report))
    agent.restore(conversation.stored().events)
    return result


class Contest:
    _turn: Turn
    _past: list[Event]

    def __init__(self, conversation: Conversation, messages: Sequence[UserMessage], models: Models) -> None:
        self._conversation = conversation
        self._settings = conversation.settings
        self._mode = conversation.runtime.workspace.gate.mode
        self._messages = messages
        self._models = models
        self._budget = Budget(self._settings.max_cost, "attempt")
        self._attempts: list[Attempt] = []
        self._adoption: Adoption | None = None
        self._stopping = threading.Event()
        self._asking = asyncio.Lock()
        self._answers: dict[object, Answer] = {}

    async def run(self, turn: Turn) -> None:
        self._turn = turn
        # Each attempt gets the last event, the task, as its own, with what hooks have said of it.
        self._past = self._conversation.stored().events[:-1]
        task = self._conversation.runtime.agent.messages[-1]
        assert isinstance(task, UserMessage)
        self._messages = [replace(self._messages[0], notes=task.notes), *self._messages[1:]]
        for number, name in enumerate(self._models.names, 1):
            self._attempts.append(attempt := Attempt(number, name, self._settings, turn.emit))
            turn.emit(AttemptChanged(attempt.info))
        if self._settings.add_dirs:
            turn.emit(
                Notice(tr("Attempts can only read the folders that were added to the workspace."), "warning")
            )
        unsubscribe = self._conversation.subscribe(self._follow_mode)
        try:
            await self._run_attempts()
            await uninterrupted(self._adopt(await self._choose()))
        finally:
            unsubscribe()
            if self._adoption is None:
                self._close_history()
            await uninterrupted(self._clear_up())
        if self._adoption:
            await self._adoption.conclude(turn)

    def report(self, result: TurnResult) -> TurnResult:
        attempts = tuple(replace(each.info, activity="") for each in self._attempts)
        outside = dict.fromkeys(path for each in self._attempts for path in each.changed_outside)
        remainders = tuple(Remainder("uncovered", path) for path in outside)
        steps = sum(each.steps for each in attempts)
        result = replace(result, attempts=attempts, steps=steps, remainders=remainders)
        return self._adoption.report(result) if self._adoption else result

    async def _run_attempts(self) -> None:
        working = asyncio.ensure_future(self._copy_and_run())
        try:
            await asyncio.shield(working)
        except asyncio.CancelledError:  # they are asked to stop, so that what each has done is kept
            self._stopping.set()
            for attempt in self._attempts:
                attempt.stop()
            await asyncio.gather(working, return_exceptions=True)
            raise
        finally:
            for attempt in self._attempts:
                if attempt.info.state == "waiting":
                    attempt.update(state="skipped")

    async def _copy_and_run(self) -> None:
        source = await asyncio.to_thread(Source, self._settings, self._raise_if_stopping)
        try:
            await self._run_copies(source)
        finally:
            if any(each.started.sandbox == "none" for each in self._runtimes()):
                await self._report_strays(source)

    async def _report_strays(self, source: Source) -> None:
        """Without a sandbox, a script that names the workspace can change it."""
        try:
            record = await asyncio.to_thread(source.keep_strays, " ".join(self._turn.text[:200].split()))
        except HandrailError as error:
            self._turn.emit(Notice(str(error), "warning"))
            return
        if record:
            text = tr(
                "These files changed in the workspace itself while the attempts ran with no sandbox: {paths}. If "
                "that was not you, `handrail checkpoints restore {id}` brings back what they held.",
                paths=one_line(", ".join(each.path for each in record.file_changes()), 300),
                id=in_worktree(record.id, self._settings.worktree),
            )
            self._turn.emit(Notice(text, "warning"))

    async def _run_copies(self, source: Source) -> None:
        groups = [[each] for each in self._attempts] if self._settings.attempts_in_turn else [self._attempts]
        for group in groups:
            self._raise_if_stopping()
            copies = await asyncio.to_thread(source.temporary, len(group), self._raise_if_stopping)
            async with asyncio.TaskGroup() as together:
                for attempt, copy in zip(group, copies, strict=True):
                    make_runtime = functools.partial(self._runtime, attempt, copy)
                    together.create_task(attempt.run(copy, source.state, make_runtime, self._messages))
            if any(each.is_proven for each in group):
                return

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise TurnStopped("interrupted", "")

    def _runtime(self, attempt: Attempt, copy: Worktree) -> Runtime:
        own, llm = self._conversation.runtime, self._models.of(attempt.number)
        # Other folders are not copied, so what a losing attempt wrote there would stay.
        read_dirs = (*copy.settings.read_dirs, *copy.settings.add_dirs)
        settings = replace(
            copy.settings, mode=self._mode, keep_jobs=False, add_dirs=(), read_dirs=read_dirs, is_attempt=True
        )
        runtime = Runtime(settings, functools.partial(self._ask, attempt.number), attempt.kept.journal, llm)
        runtime.redact.add(own.redact.known)
        runtime.agent.llm = budgeted = BudgetedModel(llm, self._budget, self._turn)
        runtime.agent.context = ContextManager(budgeted)
        runtime.agent.restore(self._past)
        hand_on(own, runtime)
        return runtime

    def _runtimes(self) -> list[Runtime]:
        return [each.runtime for each in self._attempts if each.runtime]

    def _follow_mode(self, update: Update) -> None:
        """A change of mode reaches the attempts, but for one to `full`: their copies count on the sandbox."""
        mode = self._conversation.runtime.workspace.gate.mode
        if isinstance(update, Started) and mode != "full":
            self._mode = mode
            for runtime in self._runtimes():
                runtime.workspace.gate.chosen_mode = mode

    async def _ask(self, number: int, question: Question) -> Answer:
        """An answer holds for all attempts if it is "always", or if the question is about no one call."""
        async with self._asking:
            if answer := self._answers.get(question.always) or self._answers.get(question):
                return answer
            title = says.from_attempt(number, question.title)
            answer = await self._turn.ask(replace(question, title=title, call_id="", attempt=number))
            if answer.always and question.always:
                self._answers[question.always] = answer
            elif not (question.call_id or question.always):
                self._answers[question] = answer
            return answer

    async def _choose(self) -> Choice:
        left = [each for each in self._attempts if each.info.state in SURVIVING]
        if any(each.tried_to_write for each in self._attempts):
            for attempt in left:
                if not attempt.info.changes:
                    attempt.update(state="unchanged")
            left = [each for each in left if each.info.changes]
        if not left:
            attempts = [each.info for each in self._attempts]
            raise TurnStopped(status_without_winner(attempts), says.none_passed(attempts))
        if self._settings.attempts_in_turn and left[-1].is_proven:
            return Choice(left[-1].number, "first")
        if len(left) == 1:
            return Choice(left[0].number, "only")
        if len(left := await best_by_tests(left)) == 1:
            return Choice(left[0].number, "tests")
        self._turn.emit(Notice(tr("Comparing the {count} attempts that are left.", count=len(left))))
        runtime = self._conversation.runtime
        for each in self._runtimes():
            each.redact.refresh()
            runtime.redact.add(each.redact.known)
        llm = BudgetedModel(runtime.agent.llm, self._budget, self._turn)
        said = runtime.redact.throughout([*self._past, *self._messages])
        return await judge(left, said, llm, runtime.redact)

    async def _adopt(self, choice: Choice) -> None:
        turn, winner = self._turn, self._attempts[choice.winner - 1]
        adoption = Adoption(self._conversation, winner.info, winner.events, choice)
        await asyncio.to_thread(adoption.apply, turn.text, turn.id)
        self._adoption = adoption
        adoption.replay(turn)
        assert winner.copy
        try:
            commits = await asyncio.to_thread(winner.copy.bring_commits, f"handrail/attempt-{winner.info.id}")
        except HandrailError as error:
            turn.emit(Notice(str(error), "warning"))
            return
        if commits.branch:
            turn.emit(Notice(says.commits_kept(commits.branch), "warning"))
        for text in commits_refused(commits.damage):
            turn.emit(Notice(text, "warning"))

    def _close_history(self) -> None:
        """With no winner the user's words still count, and a denial may be why none passed."""
        events = [event for attempt in self._attempts for event in attempt.events]
        first = next((each.events for each in self._attempts if each.events), ())
        if said := [event for event in first if isinstance(event, UserMessage)]:
            self._turn.emit(Briefed(said[0].notes))
            for message in said[1 : len(self._messages)]:
                self._turn.emit(message)
        denied = {
            event.action: event for event in events if isinstance(event, Decision) and not event.allowed
        }
        for decision in denied.values():
            self._turn.emit(decision)

    async def _clear_up(self) -> None:
        await asyncio.gather(*(each.aclose() for each in self._attempts), return_exceptions=True)
        await asyncio.to_thread(drop_oldest, self._settings)
