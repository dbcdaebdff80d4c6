"""The one place where the parts are put together."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.core.advice import Advice, Remedy
from handrail.core.agent import Agent
from handrail.core.approval import Approve, nobody
from handrail.core.budget import Budget
from handrail.core.context import ContextManager
from handrail.core.errors import SettingsError
from handrail.core.events import Started
from handrail.core.hooks import Hook
from handrail.core.language import tr
from handrail.core.model import Model
from handrail.core.registry import ToolRegistry
from handrail.core.secrets import Secret
from handrail.core.text import encodable
from handrail.core.tools import Effect
from handrail.knowledge.environment import EnvironmentNote
from handrail.knowledge.instructions import Instructions
from handrail.knowledge.memory import Memory
from handrail.knowledge.skills import Skills
from handrail.knowledge.user_actions import UserActions
from handrail.llm.catalog import EFFORTS
from handrail.llm.client import LLMClient
from handrail.project.journal import Journal
from handrail.project.journals import Journals
from handrail.safety.mode_note import ModeNote
from handrail.safety.secrets import redactor_for
from handrail.settings.load import load_settings
from handrail.settings.table import Effort, Settings
from handrail.settings.trust import require_known_versions
from handrail.tools.browser import BrowserTool, find_chromium
from handrail.tools.command_hints import CommandHints
from handrail.tools.commands import CommandTools
from handrail.tools.fetch import FetchTool
from handrail.tools.files import FileTools
from handrail.tools.plan import PlanTool
from handrail.tools.profiles import PROFILES, Profile, choose_profile
from handrail.tools.remember import remember_tool
from handrail.tools.search import SearchTools
from handrail.tools.task import TaskTool
from handrail.workspace.checkpoints.recorder import Recorder
from handrail.workspace.checks.hook import Checks
from handrail.workspace.workspace import Workspace

if TYPE_CHECKING:
    from handrail.knowledge.sub_agents import SubAgent

SUB_AGENT_STEPS = 40
DEFAULT_WINDOW = 200_000


class Runtime:
    """An agent, with the parts that its conversation works with."""

    def __init__(
        self,
        settings: Settings,
        approve: Approve = nobody,
        journal: Path | None = None,
        llm: Model | None = None,
        picked_model: str = "",
    ) -> None:
        llm = llm or make_client(settings)
        is_small = isinstance(llm, LLMClient) and llm.is_small
        profile = choose_profile(settings.prompt_size, getattr(llm, "name", ""), is_small)
        self._settings = settings
        self._root = settings.workspace_dir.name
        self.picked_model = picked_model
        self.picked_effort = ""
        self._budget = Budget(settings.max_cost)
        self.workspace = workspace = Workspace(settings)
        gate = workspace.gate
        self.memory = Memory(settings=settings)
        self.skills = Skills(settings, workspace.boundary, gate.hides_content)
        instructions, plan = Instructions(settings, gate.hides_content), PlanTool()
        tools = coding_tools(settings, workspace, self._window, profile, lambda: self.journal.path.stem)
        self.redact = tools.redact
        self.journal = Journal(journal or Journals(settings.project_dir).new(), self.redact)
        if profile.only is None:
            tasks = TaskTool(self._sub_agent, lambda: self.agent.llm, self._budget, self.skills.sub_agents())
            for tool in (*plan.tools(), remember_tool(self.memory, self.redact), *tasks.tools()):
                tools.add(tool)
        environment = EnvironmentNote(settings, gate.hides_name)
        hooks = [self.journal, environment, instructions, self.skills, plan, UserActions(settings)]
        if settings.copy:
            from handrail.workspace.worktrees.hook import InCopy

            hooks.append(InCopy(settings.copy, workspace))
        if settings.mcp_servers:
            from handrail.tools.mcp.offer import McpTools

            hooks.append(McpTools(settings, tools))
        prompts = (profile.prompt, instructions.prompt(), self.skills.prompt())
        self.agent = Agent(
            llm,
            tools,
            "\n\n".join(filter(None, prompts)),
            memory=self.memory,
            approve=approve,
            max_steps=settings.max_steps,
            max_cost=settings.max_cost,
            hooks=hooks,
        )
        self._use(llm)
        self.journal.observe(self.started)

    @property
    def started(self) -> Started:
        mode, model = self.workspace.gate.chosen_mode, getattr(self.agent.llm, "name", "")
        sandbox = "none" if mode == "full" else self.workspace.sandbox.name
        folder = encodable(str(self._settings.workdir))
        return Started(
            self.journal.path.stem,
            model,
            folder,
            mode,
            sandbox,
            self.picked_model,
            encodable(self._root),
            self.picked_effort,
            self.workspace.gate.is_planning,
            self._settings.worktree,
        )

    async def switch_model(self, settings: Settings) -> None:
        """Use another model, keeping the prompt and tools."""
        old = self.agent.llm
        self._use(make_client(settings))
        self.picked_model = settings.model
        self.pick_effort(self.picked_effort)
        await old.aclose()

    def set_limits(self, settings: Settings) -> None:
        """Take the limits and the checks from these settings, from the next turn on."""
        self.agent.limits.max_steps = settings.max_steps
        self.agent.limits.max_cost = self._budget.max_cost = settings.max_cost
        for hook in self.agent.tools.hooks:
            if isinstance(hook, Checks):
                hook.use(settings)

    @property
    def effort(self) -> Effort | None:
        """The effort in force. None is the model's own default."""
        if not self.picked_effort:
            return self._settings.effort
        return next((level for level in EFFORTS if level == self.picked_effort), None)

    def pick_effort(self, name: str) -> None:
        """Use this effort with every model from now on. With no name it is the one in the settings."""
        self.picked_effort = name
        if isinstance(self.agent.llm, LLMClient):
            self.agent.llm.set_effort(self.effort)

    def _use(self, llm: Model) -> None:
        self.agent.llm, self.agent.context = llm, ContextManager(llm)
        if isinstance(llm, LLMClient):
            self.redact.add([Secret("HANDRAIL_API_KEY", llm.endpoint.key)])

    def _window(self) -> int:
        return self.agent.llm.context_window

    def _sub_agent(self, llm: Model, named: "SubAgent | None") -> Agent:
        settings, paths = self._settings, self.workspace.paths
        files = FileTools(paths, settings.encodings, self._window).tools()
        files += SearchTools(settings, paths, self.workspace.gate).tools()
        reading = (
            tool for tool in files if tool.effect is Effect.READ and (not named or tool.name in named.tools)
        )
        guards = [
            hook for hook in self.agent.tools.hooks if hook is self.workspace.gate or hook.guards_sub_agents
        ]
        tools = ToolRegistry(reading, guards, redact=self.redact)
        prompt, steps = self.agent.system_prompt, SUB_AGENT_STEPS
        if named:
            prompt, steps = f"{prompt}\n\n# Your role\n\n{named.prompt}", named.max_steps or steps
        return Agent(llm, tools, prompt, context=ContextManager(llm), max_steps=steps)


def coding_tools(
    settings: Settings,
    workspace: Workspace,
    window: Callable[[], int],
    profile: Profile = PROFILES["full"],
    conversation: Callable[[], str] = str,
) -> ToolRegistry:
    """The tools that work on the workspace, with the hooks that guard, check and record them."""
    gate, jobs = workspace.gate, workspace.jobs
    recorder = Recorder(settings, gate, jobs, workspace.boundary.is_scratch, conversation)
    hooks: list[Hook] = [
        ModeNote(gate, settings.network),
        Checks(settings, workspace, recorder),  # before the gate, to see the writes that it refuses
        gate,  # a hook that amends a call comes before it, so that the gate decides on what will run
        recorder,  # after the gate, since waiting for approval is not writing; after the checks, which read it
        jobs,  # hooks close in reverse, and jobs must stop before the last checkpoint
    ]
    files = FileTools(workspace.paths, settings.encodings, window, profile.is_guided)
    hooks += [files.seen, CommandHints(workspace.paths, gate.hides_name)]
    if profile.is_guided:
        from handrail.tools.small_models import SmallModelNudge

        hooks.insert(0, SmallModelNudge())
    tools = files.tools() + SearchTools(settings, workspace.paths, gate).tools()
    tools += CommandTools(jobs, gate, workspace.paths).tools() + FetchTool(settings, jobs, gate).tools()
    if profile.only is None and (chromium := find_chromium(settings)):
        browser = BrowserTool(settings, chromium, jobs, gate)
        tools += browser.tools()
        hooks.append(browser)
    if settings.hook_commands:
        from handrail.workspace import user_hooks

        hooks = user_hooks.around(hooks, user_hooks.Runner(settings, workspace, recorder, conversation))
    return ToolRegistry(profile.select(tools), hooks, gate, redactor_for(settings))


def enter_worktree(settings: Settings, name: str | None = None, *, may_make: bool = True) -> Settings:
    """The same choices in the worktree that they name, or in `name`, where "" is the project's own folder."""
    if not (name or settings.worktree):
        return settings
    from handrail.workspace.worktrees.places import in_worktree

    return in_worktree(settings, settings.worktree if name is None else name, may_make)


def make_client(settings: Settings) -> LLMClient:
    llm = LLMClient(settings)
    if settings.max_cost is not None and not llm.price_known:
        cause = tr("A limit on cost needs the price of {name}, which is unknown.", name=llm.name)
        how = tr("Give it with --price IN,OUT, or leave out --max-cost.")
        raise SettingsError(Advice(cause, how, (Remedy("price"),)))
    return llm


def build_registry(workdir: str | os.PathLike[str] | None = None, **settings: Any) -> ToolRegistry:
    """The coding tools, confined to `workdir`."""
    loaded = enter_worktree(load_settings(workdir, **settings))
    require_known_versions(loaded)
    return coding_tools(loaded, Workspace(loaded), lambda: DEFAULT_WINDOW)


def build_agent(*, approve: Approve = nobody, **settings: Any) -> Agent:
    """The agent that every shell uses. It takes `workdir`, `config`, `trust` and any setting by name."""
    loaded = enter_worktree(load_settings(**settings))
    if approve is nobody:
        require_known_versions(loaded)
    return Runtime(loaded, approve).agent
