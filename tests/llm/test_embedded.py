"""The real embedded model, behind servers that this project did not write. The tests go by calls and outcomes."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import platformdirs
import pytest

from handrail.core.events import discard
from handrail.llm import embedded
from handrail.settings.load import load_settings
from support.project import free_port, listens, needs, wait_until

pytestmark = [pytest.mark.embedded, pytest.mark.timeout(900)]
MODELS = platformdirs.user_cache_path("handrail-tests")
"""Kept from run to run, since the download is large."""


@pytest.fixture(scope="module")
def settings():
    settings = load_settings(model="local", environ=dict(os.environ, HANDRAIL_HOME=str(MODELS)))
    embedded.download(settings)
    return settings


@pytest.fixture(scope="module")
def llama(settings):
    yield (server := asyncio.run(embedded.start(settings, discard)))
    asyncio.run(server.aclose())


def reads_a_file(project, *options):
    project.write("conf.txt", "port = 8123\n")

    run = project.handrail(
        "--json", "--prompt-size", "compact", *options, "Read conf.txt. Which port does it set?", timeout=600
    )

    assert run.code == 0, run.stderr
    assert any("8123" in result["output"] for result in run.events("tool_result")), run.stdout
    assert "8123" in run.result["answer"]


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_a_tool_round_trip_in_each_protocol(project, llama, protocol):
    project.connect(f"{llama.url}/v1", protocol)
    project.env["HANDRAIL_API_KEY"] = llama.key

    reads_a_file(project, "--extra-body", json.dumps(embedded.ONE_CALL_A_STEP))


def test_the_local_model_counts_a_log_s_errors(project, settings):
    project.write("app.log", "INFO fine\nERROR broken\nINFO fine\n" * 137)

    run = project.handrail(
        "-m",
        f"local/{embedded.model_file(settings)}",
        "How many lines of app.log contain ERROR?",
        timeout=600,
    )

    assert "137" in run.stdout


def test_a_tool_round_trip_through_a_real_ollama(project, settings):
    ollama, port = needs("ollama"), free_port()
    project.env |= {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    recipe = Path(__file__).with_name("smollm3.Modelfile").read_text()
    project.write("../Modelfile", f"FROM {embedded.model_file(settings)}\n{recipe}")
    with (
        (project.root / "ollama.log").open("w") as log,
        subprocess.Popen([ollama, "serve"], env=project.env, stdout=log, stderr=log) as serving,
    ):
        try:
            wait_until(lambda: listens(port))
            project.shell("ollama create small -f ../Modelfile")

            reads_a_file(project, "-m", "ollama/small", "--context-window", "6144")

            assert "6144" in project.shell("ollama ps")
        finally:
            serving.terminate()
