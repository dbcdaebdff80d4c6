"""A scratch project with a scratch home, and the installed command to run in it."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from handrail.settings.load import load_settings

KEY = "sk-test-4f9a27c1d8e3b605"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
NOBODY = 65534
CHECKOUT = Path(__file__).parents[2]
HANDRAIL = Path(sys.executable).with_name("handrail")
SERVE = "python3 -u -m http.server 0 --bind 127.0.0.1"


def get(port):
    """A command that prints the page at a loopback port."""
    return f"python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:{port}\", timeout=5).read())'"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def running(name):
    """The live processes that were started with `exec -a NAME`."""
    return [
        each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[:1] == [str(name)]
    ]


def needs(program):
    """The program's path. Skips the test where it is absent, except in CI, which must have it."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def install(source, folder, python=sys.executable):
    """Installs handrail with no extras in a new environment, and returns its command."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", source], check=True)
    return folder / "bin/handrail"


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str

    def events(self, kind):
        return [
            event for line in self.stdout.split("\n") if line and (event := json.loads(line))["type"] == kind
        ]

    @property
    def result(self):
        return self.events("result")[-1]


class Project:
    def __init__(self, root):
        self.root, self.dir, self.home = root, root / "project", root / "home"
        self.dir.mkdir()
        self.home.mkdir()
        self.state = self.home / "handrail"
        self.processes = []
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "HANDRAIL_HOME": str(self.state),
            "HF_HUB_OFFLINE": "1",
        }

    def settings(self, **options):
        return load_settings(**{"workdir": self.dir, "environ": self.env} | options)

    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.dir / name).read_bytes().decode()

    def shell(self, command):
        done = subprocess.run(
            command, shell=True, cwd=self.dir, env=self.env, capture_output=True, check=True
        )
        return done.stdout.decode()

    def git(self, *arguments, cwd=None):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=cwd or self.dir, env=self.env, capture_output=True, check=True
        )
        return done.stdout.decode()

    def commit(self, cwd=None):
        """Commit everything, making the repository first if there is none."""
        self.git("init", "-q", "-b", "main", cwd=cwd)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-qm", "work", "--allow-empty", cwd=cwd)

    def connect(self, base_url, protocol="openai"):
        """Point the command at a model on loopback."""
        self.env |= {
            "HANDRAIL_BASE_URL": base_url,
            "HANDRAIL_PROTOCOL": protocol,
            "HANDRAIL_MODEL": "scripted",
            "HANDRAIL_API_KEY": KEY,
        }

    def start(self, *arguments, stdin=subprocess.DEVNULL, program=HANDRAIL, **how):
        process = subprocess.Popen(
            [program, *arguments],
            cwd=self.dir,
            env=self.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
            **how,
        )
        self.processes.append(process)
        return process

    def finish(self, process, text=None, timeout=120):
        stdout, stderr = process.communicate(text, timeout=timeout)
        assert "Traceback" not in stderr, stderr
        return Run(process.returncode, stdout, stderr)

    def handrail(self, *arguments, timeout=120):
        return self.finish(self.start(*arguments), timeout=timeout)

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
