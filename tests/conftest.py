import os
import signal

import pytest

from support.project import Project

# A test run started with `&` ignores SIGINT, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_real_settings(tmp_path, monkeypatch):
    """No test may see the developer's keys or touch their state."""
    for name in list(os.environ):
        if name.startswith("HANDRAIL_") or name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HANDRAIL_HOME", str(tmp_path / "home" / "handrail"))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path.resolve())
    yield project
    project.close()


@pytest.fixture
def server(project):
    """A scripted model over HTTP, with the project's command pointed at it."""
    from support.model_server import ModelServer

    with ModelServer() as server:
        project.connect(server.url())
        yield server
