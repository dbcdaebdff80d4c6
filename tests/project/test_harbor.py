"""The adapter under Harbor's real runner, with a scripted model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from handrail.core.messages import AssistantMessage, Usage
from support.fakes import says, tool_call
from support.project import CHECKOUT, KEY, needs

pytestmark = pytest.mark.timeout(600)
USAGE = Usage(1000, 400, 50)
TASKS = {
    "solved": ("-v: write “好” into $answer, or 'else'", "echo 好 > answer"),
    "unsolved": ("Write the answer, but loop.", "true"),
    "slow": ("Write the answer, and then wait.", "echo 好 > answer; sleep 100"),
}


def model(request):
    name = next(name for name, (text, _) in TASKS.items() if text in request.text)
    if name == "solved" and request.results:
        return says("Written.", usage=USAGE)
    command = f"{TASKS[name][1]}; : {len(request.results)}"
    return AssistantMessage(tool_calls=(tool_call("bash", command=command),), usage=USAGE)


def write_task(project, name, instruction):
    project.write(f"tasks/{name}/task.toml", f"[agent]\ntimeout_sec = {15 if name == 'slow' else 100}\n")
    project.write(f"tasks/{name}/instruction.md", instruction)
    project.write(f"tasks/{name}/environment/README", "An empty project.\n")
    grade = "#!/bin/bash\ngrep -qs 好 /app/answer && r=1 || r=0\necho $r > /logs/verifier/reward.txt\n"
    project.write(f"tasks/{name}/tests/test.sh", grade)


def run_harbor(project, server, tasks, *options):
    """Each task's reward, error, tokens and cost."""
    harbor = Path(needs("harbor")).resolve()
    (tools := project.root / "tools").mkdir()
    shutil.copy(
        needs("uv"), tools
    )  # alone, since a git beside it may need libraries that the task cannot see
    needs("bwrap")
    for name in tasks:
        write_task(project, name, TASKS[name][0])
    server.play(*[model] * 20)
    programs = f"{sys.base_prefix}/bin:{sys.base_prefix}:{tools}"
    variables = {name: value for name, value in os.environ.items() if name.startswith(("UV_", "SSL_CERT_"))}
    variables |= {
        "PATH": os.environ["PATH"],
        "HOME": str(project.home),
        "PYTHONPATH": f"{CHECKOUT}/evals:{CHECKOUT}/src:{CHECKOUT}/tests",
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "DEEPSEEK_API_KEY": KEY,
        "DEEPSEEK_BASE_URL": server.url(),
    }

    done = subprocess.run(
        [
            *(harbor, "run", "-q", "-y", "-p", "tasks", "--job-name", "job", "-a", "harbor_agent:Handrail"),
            *("-m", "deepseek/scripted", "--ak", "profile=minimal", "--ak", "max_steps=3"),
            *("--ae", "HANDRAIL_PRICE=1,10,0.5", *options),
            *("-e", "support.harbor_environment:Bubblewrap", "--ek", f"programs={programs}"),
        ],
        cwd=project.dir,
        env=variables,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = {}
    for path in project.dir.glob("jobs/job/*/result.json"):
        trial = json.loads(path.read_text())
        error = trial["exception_info"] or {}
        assert trial["verifier_result"], error
        spent = trial["agent_result"]
        outcomes[trial["task_name"]] = (
            trial["verifier_result"]["rewards"]["reward"],
            error.get("exception_type"),
            (spent["n_input_tokens"], spent["n_cache_tokens"], spent["n_output_tokens"]),
            pytest.approx(spent["cost_usd"]),
        )
        validator = [harbor.with_name("python"), "-m", "harbor.utils.trajectory_validator"]
        subprocess.run([*validator, path.with_name("agent") / "trajectory.json"], env=variables, check=True)
    return outcomes


def test_harbor_runs_grades_and_bills_handrail(project, server):
    outcomes = run_harbor(project, server, TASKS)

    assert outcomes == {
        "solved": (1, None, (2000, 800, 100), 0.0026),
        "unsolved": (0, None, (3000, 1200, 150), 0.0039),
        "slow": (1, "AgentTimeoutError", (1000, 400, 50), 0.0013),
    }
    assert {tuple(request.tools) for request in server.requests} == {("edit", "bash")}


def test_the_winner_of_several_attempts_is_graded_and_all_are_billed(project, server):
    outcomes = run_harbor(project, server, ["solved"], "--ak", "attempts=2", "--ak", "check=test -s answer")

    assert outcomes == {"solved": (1, None, (4000, 1600, 200), 0.0052)}
