"""Getting the embedded model, from a stand-in for a hub's mirror."""

import hashlib
import signal
import threading

import pytest

from support.loopback import Loopback, QuietHandler
from support.project import wait_until

MODEL = bytes(range(256)) * 100_000


class Mirror(QuietHandler):
    def do_HEAD(self):
        self.start = int(self.headers.get("range", "bytes=0-")[6:-1])
        self.send_response(206 if self.start else 200)
        self.send_header("etag", hashlib.sha256(MODEL).hexdigest())
        self.send_header("content-length", len(MODEL) - self.start)
        self.send_header("content-range", f"bytes {self.start}-{len(MODEL) - 1}/{len(MODEL)}")
        self.end_headers()

    def do_GET(self):
        if not self.path.endswith(".gguf"):
            return self.send_error(404)
        self.do_HEAD()
        self.server.starts.append(self.start)
        self.wfile.write(self.server.body[self.start :])
        if len(self.server.body) < len(MODEL):
            self.server.released.wait(30)
        return None


@pytest.fixture
def mirror(project):
    with Loopback(Mirror) as mirror:
        mirror.body, mirror.starts, mirror.released = MODEL, [], threading.Event()
        project.env |= {"HF_ENDPOINT": mirror.address, "HF_HUB_OFFLINE": "0"}
        yield mirror
        mirror.released.set()


def test_an_interrupted_download_goes_on_where_it_stopped(project, mirror):
    mirror.body = MODEL[:15_000_000]
    process = project.start("-m", "local", "Hello.")
    wait_until(lambda: any(part.stat().st_size for part in project.state.glob("models/*.parts/*")))
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130

    mirror.body = MODEL
    run = project.handrail("-m", "local", "Hello.")

    assert [bool(start) for start in mirror.starts] == [False, True]
    assert (project.state / "models/SmolLM3-3B.gguf").read_bytes() == MODEL
    assert run.code == 1 and "could not be loaded" in run.stderr  # these bytes are no model


def test_a_damaged_download_is_thrown_away(project, mirror):
    mirror.body = MODEL[::-1]

    assert "arrived damaged" in project.handrail("-m", "local", "Hello.").stderr
    assert not list(project.state.rglob("*.gguf"))


def test_nothing_is_downloaded_unasked(project, mirror):
    run = project.handrail("Hello.")

    assert (run.code, mirror.starts) == (2, []) and "-m local" in run.stderr
