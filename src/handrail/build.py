"""The one place where the parts are put together."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handrail.core.agent import Agent
from handrail.core.approval import Approve, nobody
from handrail.core.context import ContextManager
from handrail.core.errors import SettingsError
from handrail.core.events import Emit, Started, discard
from handrail.core.messages import AssistantMessage, Message, ToolSchema
from handrail.core.model import Model
from handrail.core.text import Redactor, encodable
from handrail.core.tools import Effect, Tool, ToolRegistry
from handrail.journal import Journal, Journals
from handrail.knowledge.instructions import Instructions
from handrail.knowledge.memory import Memory
from handrail.knowledge.skills import Skills
from handrail.knowledge.surroundings import Surroundings
from handrail.llm.client import LLMClient
from handrail.safety.boundary import Boundary
from handrail.safety.guard import Guard
from handrail.safety.sandbox import choose_sandbox
from handrail.settings.load import load_settings
from handrail.settings.table import Settings
from handrail.tools.browser import BrowserTool, find_chromium
from handrail.tools.commands import CommandTools
from handrail.tools.compact import COMPACT_PROMPT, Persistence, compact
from handrail.tools.fetch import FetchTool
from handrail.tools.files import FileTools
from handrail.tools.plan import PlanTool
from handrail.tools.prompts import FULL_PROMPT
from handrail.tools.remember import RememberTool
from handrail.tools.search import SearchTools
from handrail.tools.task import TaskTool
from handrail.workspace.checkpoints.recorder import Recorder
from handrail.workspace.checks import Checks
from handrail.workspace.jobs.table import Jobs
from handrail.workspace.paths import Paths

SUB_AGENT_STEPS = 40


class Workbench:
    """The workspace and its tools. It needs no model."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.window = 200_000
        self.boundary = boundary = Boundary(settings)
        self.sandbox = choose_sandbox(settings, boundary)
        self.guard = Guard(settings, boundary, self.sandbox)
        self.jobs = Jobs(settings, boundary, self.sandbox)
        self.paths = Paths(settings, boundary, self.sandbox.private_tmp)

    def file_tools(self, small: bool = False) -> list[Tool]:
        files = FileTools(self.paths, self.guard, self.settings.encodings, lambda: self.window, small)
        return files.tools() + SearchTools(self.settings, self.paths, self.guard).tools()

    def registry(self, small: bool = False) -> ToolRegistry:
        settings, guard, jobs = self.settings, self.guard, self.jobs
        recorder = Recorder(settings, jobs.may_write)
        tools = self.file_tools(small) + CommandTools(jobs, guard, self.paths).tools()
        hooks = [guard, jobs, Checks(settings, recorder, jobs, guard), recorder]
        if small:
            return ToolRegistry(compact(tools), guard.gate, [Persistence(), *hooks])
        tools += FetchTool(settings, jobs, guard).tools()
        if chromium := find_chromium(settings):
            browser = BrowserTool(settings, chromium, jobs, guard)
            tools, hooks = tools + browser.tools(), [*hooks, browser]
        return ToolRegistry(tools, guard.gate, hooks)


class Assembly:
    """An agent, with the parts of it that a shell needs to reach."""

    def __init__(
        self,
        settings: Settings,
        approve: Approve = nobody,
        journal: Path | None = None,
        llm: Model | None = None,
    ) -> None:
        llm = llm or _client(settings)
        small = settings.prompt_size == "compact" or (
            settings.prompt_size == "auto" and isinstance(llm, LLMClient) and llm.is_small
        )
        self.bench = bench = Workbench(settings)
        self.memory = Memory(settings=settings)
        self.skills = Skills(settings, bench.boundary, bench.guard.conceals)
        self.redact = Redactor(settings.api_key)
        self.journal = Journal(journal or Journals(settings.project_dir).new(), self.redact)
        instructions, plan, tools = (
            Instructions(settings, bench.guard.conceals),
            PlanTool(),
            bench.registry(small),
        )
        if not small:
            for tool in (
                *plan.tools(),
                *RememberTool(self.memory).tools(),
                *TaskTool(self._sub_agent).tools(),
            ):
                tools.add(tool)
        if settings.mcp_servers:
            from handrail.tools.mcp import McpTools

            tools.hooks.append(McpTools(settings, tools, bench.guard))
        prompts = (COMPACT_PROMPT if small else FULL_PROMPT, instructions.prompt(), self.skills.prompt())
        self.agent = Agent(
            llm,
            tools,
            "\n\n".join(filter(None, prompts)),
            memory=self.memory,
            approve=approve,
            max_steps=settings.max_steps,
            max_cost=settings.max_cost,
            hooks=[
                self.journal,
                Surroundings(settings, bench.guard.hides_name if small else None),
                instructions,
                self.skills,
                plan,
            ],
        )
        self._use(llm)

    @property
    def started(self) -> Started:
        bench, model = self.bench, getattr(self.agent.llm, "name", "")
        sandbox = "none" if bench.guard.mode == "full" else bench.sandbox.name
        return Started(
            self.journal.path.stem, model, encodable(str(bench.paths.root)), bench.guard.mode, sandbox
        )

    async def switch_model(self, settings: Settings) -> None:
        """The prompt and the tools stay as they are."""
        old = self.agent.llm
        self._use(_client(settings))
        await old.aclose()

    def _use(self, llm: Model) -> None:
        self.agent.llm, self.agent.context = llm, ContextManager(llm)
        self.bench.window = llm.context_window
        if isinstance(llm, LLMClient):
            self.redact.add(llm.endpoint.key)
        self.journal.observe(self.started)

    def _sub_agent(self) -> Agent:
        llm = _Borrowed(self.agent.llm)
        tools = ToolRegistry(tool for tool in self.bench.file_tools() if tool.effect is Effect.READ)
        limits: dict[str, Any] = {"max_steps": SUB_AGENT_STEPS, "max_cost": self.bench.settings.max_cost}
        return Agent(llm, tools, self.agent.system_prompt, context=ContextManager(llm), **limits)


class _Borrowed:
    """The main agent's model, which a sub-agent must not close."""

    def __init__(self, llm: Model) -> None:
        self._llm = llm
        self.context_window = llm.context_window

    async def chat(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSchema] = (),
        *,
        system: str = "",
        emit: Emit = discard,
    ) -> AssistantMessage:
        return await self._llm.chat(messages, tools, system=system, emit=emit)

    async def aclose(self) -> None:
        pass


def _client(settings: Settings) -> LLMClient:
    llm = LLMClient(settings)
    if settings.max_cost is not None and not llm.price_known:
        raise SettingsError(
            f"--max-cost needs the price of {llm.name}, which is unknown. Give it with --price IN,OUT."
        )
    return llm


def build_registry(workdir: str | os.PathLike[str] | None = None, **settings: Any) -> ToolRegistry:
    """The coding tools, confined to `workdir`."""
    return Workbench(load_settings(workdir, **settings)).registry()


def build_agent(*, approve: Approve = nobody, **settings: Any) -> Agent:
    """The agent that every shell uses. It takes `workdir`, `config`, `trust` and any setting by name."""
    return Assembly(load_settings(**settings), approve).agent
