"""The real embedded model, behind servers that this project did not write.

No test rests on what the model chooses to say: a call is forced by the server's grammar, or written here.
"""

import asyncio
import os
import subprocess
from pathlib import Path

import platformdirs
import pytest

from handrail.core.events import discard
from handrail.core.messages import ToolResult, UserMessage
from handrail.llm import embedded
from handrail.llm.client import LLMClient
from handrail.settings.load import load_settings
from support.fakes import calls
from support.project import free_port, listens, needs, wait_until

pytestmark = [pytest.mark.embedded, pytest.mark.timeout(900)]
MODELS = platformdirs.user_cache_path("handrail-tests")
"""Kept from run to run, since the download is large."""
QUESTION = UserMessage("Read conf.txt. Which port does it set?")
READ = {
    "name": "read",
    "description": "Read a file.",
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string", "enum": ["conf.txt"]}},
        "required": ["path"],
    },
}


@pytest.fixture(scope="module")
def settings():
    settings = load_settings(model="local", environ=dict(os.environ, HANDRAIL_HOME=str(MODELS)))
    embedded.download(settings)
    return settings


@pytest.fixture(scope="module")
def llama(settings):
    yield (server := asyncio.run(embedded.start(settings, discard)))
    asyncio.run(server.aclose())


async def takes_a_result(llm, asking):
    """The server must accept a call and its result, count them, and reply."""
    result = ToolResult(asking.tool_calls[0].id, "read", True, "port = 8123\n" * 20)

    reply = await llm.chat([QUESTION, asking, result], [READ])

    assert reply.usage.input_tokens > 150 and reply.usage.output_tokens > 0
    await llm.aclose()


@pytest.mark.parametrize(
    ("protocol", "choice"),
    [("openai", "required"), ("anthropic", {"type": "any"}), ("responses", "required")],
)
async def test_a_tool_round_trip_in_each_protocol(project, llama, protocol, choice):
    project.connect(f"{llama.url}/v1", protocol)
    project.env["HANDRAIL_API_KEY"] = llama.key
    forced = {"tool_choice": choice, "temperature": 0, **embedded.ONE_CALL_A_STEP}
    llm = LLMClient(project.settings(extra_body=forced, max_tokens=80))

    asking = await llm.chat([QUESTION], [READ])

    assert [(call.name, call.arguments) for call in asking.tool_calls] == [("read", {"path": "conf.txt"})]
    await takes_a_result(llm, asking)


def test_the_command_starts_the_local_model_and_gets_its_reply(project, settings):
    model = f"local/{embedded.model_file(settings)}"

    run = project.handrail("--json", "-m", model, "--max-steps=1", "--max-tokens=20", "Hello.", timeout=600)

    assert run.result["steps"] == 1 and run.result["usage"]["output_tokens"] > 0, run.stdout


async def test_a_tool_round_trip_through_a_real_ollama(project, settings):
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

            llm = LLMClient(project.settings(model="ollama/small", context_window=6144, max_tokens=40))
            await takes_a_result(llm, calls("read", path="conf.txt"))

            assert "6144" in project.shell("ollama ps")
        finally:
            serving.terminate()
