"""One attempt: an agent that goes on from the conversation's history, in a copy of the workspace."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from handrail.build import Runtime
from handrail.conversation.attempts.kept import Kept
from handrail.conversation.attempts.moving import point_at_source
from handrail.conversation.attempts.verdict import state_of, tried_to_write
from handrail.core.advice import advice_in
from handrail.core.errors import explained
from handrail.core.events import (
    AttemptChanged,
    AttemptInfo,
    Emit,
    Event,
    Notice,
    Retrying,
    ToolStarted,
    Transient,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.core.turn import Spending, new_id
from handrail.settings.table import Settings
from handrail.text import attempts as says
from handrail.text.lines import joined
from handrail.text.wording import remarks
from handrail.text.worktrees import not_in_place
from handrail.workspace.copy import State
from handrail.workspace.worktrees.work import Work
from handrail.workspace.worktrees.worktree import Worktree


class Attempt:
    """`info` says how it stands, and each change to that goes to `emit`."""

    work: Work
    state: State
    """What it changed, and its files, once it has ended."""

    def __init__(self, number: int, model: str, settings: Settings, emit: Emit) -> None:
        self.info = AttemptInfo(number, model, id=new_id())
        self.kept = Kept(settings, self.info.id)
        self.events: list[Event] = []
        self.copy: Worktree | None = None
        self.runtime: Runtime | None = None
        self.tried_to_write = False
        self.changed_outside: list[str] = []
        """What it was allowed to change outside its copy, which stays changed."""
        self._settings = settings
        self._emit = emit
        self._spending = Spending()
        self._is_stopped = False

    @property
    def number(self) -> int:
        return self.info.number

    @property
    def is_proven(self) -> bool:
        return self.info.state == "passed" and bool(self.info.changes)

    def update(self, **fields: Any) -> None:
        earlier, self.info = self.info, replace(self.info, **fields)
        if self.info != earlier:
            self._emit(AttemptChanged(self.info))

    async def run(
        self,
        copy: Worktree,
        start: State,
        make_runtime: Callable[[], Runtime],
        messages: Sequence[UserMessage],
    ) -> None:
        """Do the task, and keep what came of it. Whatever goes wrong ends only this attempt."""
        self.copy = copy
        if self._is_stopped:
            return
        try:
            self.runtime = make_runtime()
            if self.number == 1 and self.runtime.started.sandbox == "none":  # once is enough
                self._emit(Notice(not_in_place(is_confined=False), "warning"))
            self.update(state="running")
            result = await self._turn(self.runtime, messages)
            jobs = self.runtime.workspace.jobs
            await asyncio.gather(*(jobs.get(job.id).stop() for job in jobs.running()))
            await asyncio.to_thread(self._keep, copy, start)
        except Exception as error:
            self.update(state="failed", activity="", error=explained(error), advice=advice_in(error))
            return
        self.changed_outside = list(filter(os.path.isabs, result.changed_files))
        changes = () if result.changed_nothing else tuple(self.work.file_changes())
        self.tried_to_write = bool(changes) or (
            self._settings.mode != "read-only"
            and tried_to_write(self.events, [copy.path, self._settings.workdir])
        )
        self.update(
            state=state_of(result, changes, self.tried_to_write, self._settings.check_is_required),
            activity="",
            answer=self._as_given(result.answer),
            error=result.error,
            advice=result.advice,
            changes=changes,
            checks=tuple(replace(each, command=self._as_given(each.command)) for each in result.checks),
            usage=result.usage,
            cost_usd=result.cost_usd,
        )

    def stop(self) -> None:
        self._is_stopped = True
        if self.runtime:
            self.runtime.agent.interrupt()

    async def aclose(self) -> None:
        try:
            if self.runtime:
                await self.runtime.agent.aclose()
        finally:
            if self.copy:
                await asyncio.to_thread(self.copy.remove)

    async def _turn(self, runtime: Runtime, messages: Sequence[UserMessage]) -> TurnResult:
        opening, *others = messages
        for message in others:
            runtime.agent.queue(message)
        async with contextlib.aclosing(runtime.agent.stream(opening)) as events:
            async for event in events:
                if not isinstance(event, Transient):
                    self.events.append(event)
                    self._follow(event)
        assert isinstance(event, TurnResult)
        return event

    def _keep(self, copy: Worktree, start: State) -> None:
        self.work = copy.work(state := copy.state())
        self.state = state.with_versions(moved := point_at_source(self.work, copy))
        # Its proof holds only for what was checked, and commits do not come back with the files.
        self.kept.save(self.work, None if moved or copy.has_own_commits(state) else start)

    def _as_given(self, text: str) -> str:
        """The text with the workspace's path in place of the copy's."""
        assert self.copy
        return text.replace(str(self.copy.path), str(self._settings.workdir))

    def _follow(self, event: Event) -> None:
        self._spending.count(event)
        match event:
            case AssistantMessage():  # the next change of activity reports it
                usage, cost = self._spending.usage, self._spending.cost_usd
                self.info = replace(self.info, steps=self.info.steps + 1, usage=usage, cost_usd=cost)
            case ToolStarted(call):
                self.update(activity=call.title)
            case ToolResult():
                self.update(activity="")
            case Notice(text, "warning"):
                self._emit(Notice(says.from_attempt(self.number, text), "warning"))
            case Notice() | Retrying():
                self.update(activity=joined(remarks(event)))
