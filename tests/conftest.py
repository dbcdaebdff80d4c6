import os
import signal

import pytest

from handrail.build import build_registry
from handrail.conversation.conversation import Conversation
from handrail.core.approval import nobody
from handrail.core.language import set_language
from handrail.core.messages import ToolCall
from handrail.core.turn import Turn
from handrail.safety.gate import Gate
from support.fakes import ScriptedModel
from support.model_server import ModelServer
from support.project import Project

# A test run started with `&` ignores SIGINT, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_real_settings(tmp_path, monkeypatch):
    """No test may see the developer's keys or language, or touch their state."""
    for name in list(os.environ):
        if (
            name.startswith("HANDRAIL_")
            or name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL"))
            or (name.startswith(("LANG", "LC_")) and os.environ[name].startswith("zh"))
        ):
            monkeypatch.delenv(name)
    set_language("en", {})
    monkeypatch.setenv("HANDRAIL_HOME", str(tmp_path / "home" / "handrail"))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path.resolve())
    yield project
    project.close()


@pytest.fixture
def server(project):
    """A scripted model over HTTP, with the project's command pointed at it."""
    with ModelServer() as server:
        project.connect(server.url())
        yield server


@pytest.fixture
async def tools_with(project):
    """Makes a function that calls the real tools as a model would, under the given settings."""
    registries = []

    def make(user=nobody, **options):
        registries.append(registry := build_registry(project.dir, environ=project.env, **options))
        gate = [hook for hook in registry.hooks if isinstance(hook, Gate)]
        return lambda name, /, **arguments: registry.run(ToolCall("1", name, arguments), Turn(ask=user), gate)

    yield make
    for hook in (hook for registry in registries for hook in registry.hooks):
        await hook.aclose()


@pytest.fixture
def call(tools_with):
    """The real tools, with nothing in their way."""
    return tools_with(mode="full")


@pytest.fixture
def talk(converse):
    """Makes the agent of such a conversation."""
    return lambda *steps, **options: converse(*steps, **options).runtime.agent


@pytest.fixture
async def converse(project):
    """Makes a whole conversation with a model that plays the given steps."""
    conversations = []

    def make(*steps, user=nobody, resume=None, **options):
        settings = project.settings(**{"mode": "full"} | options)
        conversations.append(Conversation(settings, user, resume, llm=ScriptedModel(*steps)))
        return conversations[-1]

    yield make
    for conversation in conversations:
        await conversation.aclose()
