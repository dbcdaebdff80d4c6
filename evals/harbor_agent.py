"""handrail as an agent for Harbor, the runner of Terminal-Bench and SWE-bench. See docs/performance.md."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

from handrail.core.events import EXIT_CODES
from handrail.settings.providers import PROVIDERS

CHECKOUT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "scripts/hatch_build.py")
PREFIX = "/installed-agent"
HANDRAIL = f"{PREFIX}/bin/handrail"
STATE = {"HANDRAIL_HOME": "/tmp/handrail-state"}
INSTALL = f"""
    export UV_UNMANAGED_INSTALL={PREFIX}/uv UV_PYTHON_INSTALL_DIR={PREFIX}/python UV_TOOL_DIR={PREFIX}/tools
    export UV_TOOL_BIN_DIR={PREFIX}/bin PATH="$PATH:{PREFIX}/uv"
    command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | sh
    uv tool install --quiet --compile-bytecode --python '>=3.11' {PREFIX}/source
"""
GRADED = "|".join(str(EXIT_CODES[status]) for status in ("limit", "checks_failed", "unproven"))
"""These endings are the agent's own result, which Harbor is to grade and not to count as an error."""


class Options(InstalledAgentOptions):
    profile: Annotated[str | None, Cli("--profile")] = Field(None, description="full, compact or minimal.")
    attempts: Annotated[int | None, Cli("--attempts")] = Field(None, ge=1, description="Attempts at a task.")
    check: Annotated[str | None, Cli("--check")] = Field(None, description="A command, or auto.")
    reasoning_effort: Annotated[str | None, Cli("--effort")] = Field(None, description="How hard to reason.")
    max_steps: Annotated[int, Cli("--max-steps")] = Field(500, ge=1, description="Model requests in a task.")
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(None, gt=0, description="Dollars in a task.")


class Handrail(BaseInstalledAgent):
    """Installs this checkout in the task's container, and runs it there with no sandbox of its own."""

    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    options_model = Options

    @staticmethod
    def name() -> str:
        return "handrail"

    def get_version_command(self) -> str:
        return f"{HANDRAIL} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(CHECKOUT / "src", f"{folder}/src", ignore=shutil.ignore_patterns("__pycache__"))
            Path(folder, "scripts").mkdir()
            for name in SOURCES:
                shutil.copy(CHECKOUT / name, f"{folder}/{name}")
            await environment.upload_dir(folder, f"{PREFIX}/source")
        await self.exec_as_root(environment, INSTALL)

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        logs = self.environment_logs_dir
        # Many tasks are graded against a server that the agent started, so jobs are kept.
        command = [HANDRAIL, "--print", "--mode", "full", "--keep-jobs", "--model", self.model_name or ""]
        try:
            await self.exec_as_agent(
                environment,
                f"{shlex.join(command)} {self.build_cli_flags()} -- {shlex.quote(instruction)} </dev/null 2>&1"
                f" | tee {logs}/handrail.txt || case $? in {GRADED}) ;; *) exit 1 ;; esac",
                env=STATE | self._model_variables(),
            )
        finally:  # also when Harbor's time is up
            export = (
                f"{HANDRAIL} log --atif >{logs}/draft.json && mv {logs}/draft.json {logs}/trajectory.json"
            )
            await environment.exec(export, env=STATE)

    def populate_context_post_run(self, context: AgentContext) -> None:
        path = self.logs_dir / "trajectory.json"
        if not path.exists():
            return
        totals = json.loads(path.read_bytes())["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals["total_cost_usd"]

    def _model_variables(self) -> dict[str, str]:
        """The key and address of the model's own provider. No other key enters the container."""
        provider = PROVIDERS.get((self.model_name or "").partition("/")[0])
        names = (*provider.key_variables, provider.url_variable) if provider else ()
        return {name: value for name in names if (value := self._get_env(name))}
