"""A read-only sub-agent with a fresh context, for questions that take a lot of reading."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.core.access import Access, Use
from handrail.core.agent import Agent
from handrail.core.budget import Budget, BudgetedModel
from handrail.core.errors import ToolError
from handrail.core.events import Decision, Event, ToolOutput, ToolStarted, TurnResult
from handrail.core.language import tr_both
from handrail.core.messages import AssistantMessage, UserMessage
from handrail.core.model import Model
from handrail.core.text import clip_middle
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from

if TYPE_CHECKING:
    from handrail.knowledge.sub_agents import SubAgent

AT_ONCE = 4
PLAIN_AGENTS = ("", "general-purpose", "explore", "plan")
"""What models that know Claude Code call the sub-agent that has no file."""
MAX_REPORT_CHARACTERS = 8000
BRIEF = (
    "Another agent gave you this task. You can only read, and cannot ask it anything. It sees nothing but "
    "your last message: make that a short report of what you found, with paths and line numbers."
)


class TaskTool:
    def __init__(
        self,
        make_agent: "Callable[[Model, SubAgent | None], Agent]",
        llm: Callable[[], Model],
        budget: Budget,
        named: "Mapping[str, SubAgent]",
    ) -> None:
        """`make_agent` gives a new read-only agent for a model, and `llm` the model now in use."""
        self._make_agent = make_agent
        self._llm = llm
        self._named = named
        self._budget = budget
        self._places = asyncio.Semaphore(AT_ONCE)

    def tools(self) -> list[Tool]:
        tool = tool_from(self.task, Effect.READ, self._access)
        if not self._named:
            return [tool.hiding("agent")]
        lines = [f"\n- {each.name}: {each.description}" for each in self._named.values()]
        tool.schema["description"] += f" agent may name one of these, all read-only:{''.join(lines)}"
        return [tool]

    def _access(self, agent: str, **_: object) -> list[Access]:
        named = self._named.get(agent.casefold())
        if self._named and not named and agent.lower() not in PLAIN_AGENTS:
            raise ToolError(
                tr_both(
                    "There is no agent named {agent}. Leave it out, or use: {names}.",
                    agent=agent,
                    names=", ".join(self._named),
                )
            )
        return [Use("task", writes=False, target=named.name if named else agent)]

    async def task(self, invocation: Invocation, prompt: str, agent: str = "") -> Output:
        """Have a read-only sub-agent explore and report back briefly. It sees only the prompt.
        Several calls run at once."""
        if not prompt.strip():
            raise ToolError(tr_both("The prompt is empty. Say what the sub-agent should find out."))
        last_words = ""
        llm = BudgetedModel(self._llm(), self._budget, invocation.turn)
        async with self._places, self._make_agent(llm, self._named.get(agent.casefold())) as worker:
            worker.approve = lambda question: invocation.turn.ask(
                replace(question, call_id=invocation.call.id)
            )
            async with contextlib.aclosing(worker.stream(UserMessage(prompt, notes=(BRIEF,)))) as events:
                async for event in events:
                    _pass_on(event, invocation)
                    if isinstance(event, AssistantMessage):
                        last_words = event.text or last_words
                    elif isinstance(event, TurnResult):
                        result = event
        if result.status == "done":
            return Output(clip_middle(result.answer, MAX_REPORT_CHARACTERS))
        reason = tr_both("The sub-agent did not finish. {error}", error=result.error or "")
        report = f"{reason}\n{last_words}".strip()
        return Output(clip_middle(report, MAX_REPORT_CHARACTERS), ok=False)


def _pass_on(event: Event, invocation: Invocation) -> None:
    """Show the main turn the progress, and what was allowed or denied."""
    match event:
        case ToolStarted(call):
            invocation.emit(ToolOutput(invocation.call.id, f"{call.title}\n"))
        case Decision():
            invocation.emit(replace(event, id=invocation.call.id))
