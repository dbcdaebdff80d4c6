"""Each back end for real, through the installed command, on scratch folders and loopback servers."""

import ctypes
import os
import re
import shutil
import socket
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from handrail.safety.environment import own_program
from support.fakes import calls
from support.project import CHECKOUT, KEY, NOBODY, SERVE, Project, get, install, needs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these back ends are Linux's")
CONNECT = "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {}), 5)'"


@pytest.fixture
def project():
    """Not under /tmp, which the sandbox covers with a folder of its own."""
    root = Path(tempfile.mkdtemp(dir="/var/tmp"))
    project = Project(root)
    project.env["PATH"] = f"/usr/bin:{project.env['PATH']}"
    yield project
    project.close()
    shutil.rmtree(root)


def landlock_version():
    """Asks the kernel itself, so that a fault in the library or in the probe fails tests and skips none."""
    create_ruleset, version_flag = 444, 1
    return max(ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), version_flag), 0)


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    if request.param == "bubblewrap":
        needs("bwrap")
    elif landlock_version() < 2:
        pytest.skip("this kernel has no Landlock")
    return request.param


@pytest.fixture(scope="module")
def ordinary_user():
    """How root starts handrail as nobody. Root's own Python may lie where nobody can read it."""
    if os.getuid() != 0:
        pytest.skip("this user is an ordinary one")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        python = Path(sys.executable).resolve()
        if not all(parent.stat().st_mode & stat.S_IXOTH for parent in python.parents):
            python = needs("/usr/bin/python3")
        program = install(CHECKOUT, Path(folder), python)
        yield {"program": program, "user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture(params=["this user", "an ordinary user"])
def run(request, project, server, backend):
    """Runs each step in the sandbox, and returns the results. A string is a command."""

    def run(*steps, flags=()):
        server.play(*(calls("bash", command=step) if isinstance(step, str) else step for step in steps))
        if how:
            project.shell(f"chown -R {NOBODY}:{NOBODY} {project.root}")
        done = project.finish(project.start("--json", "--sandbox", backend, *flags, "Go.", **how))
        assert done.events("start")[0]["sandbox"] == backend, done.stderr
        return done.events("tool_result")

    how = {} if request.param == "this user" else request.getfixturevalue("ordinary_user")
    return run


def passed(results):
    return [result["ok"] for result in results]


def test_only_the_workspace_its_helpers_and_caches_are_writable(project, run):
    for name in ("../outside/x", "../added/x", "../home/.npm/x", "../home/.cargo/bin/x"):
        project.write(name, "")
    allowed = ["touch a", "touch ../added/a", "touch ~/.npm/a", "touch $TMPDIR/a", "test -e $TMPDIR/a"]
    refused = [
        "touch ../outside/a",
        "touch ~/.bashrc",
        "touch ~/.cargo/bin/a",
        "touch ~/handrail/config.toml",
    ]

    results = run(*allowed, *refused, flags=["--add-dir", "../added"])

    assert passed(results) == [True] * len(allowed) + [False] * len(refused)
    assert f"write({project.root}/outside" in results[len(allowed)]["output"]
    assert not (project.home / ".npm/a").exists()


def test_rg_searches_the_folder_and_a_prompt_still_gets_its_answer(project, run):
    project.write("zoo.py", "walrus")
    project.write("../bin/rg", own_program("rg", project.settings()).read_bytes()).chmod(0o755)
    project.env["PATH"] += f":{project.root}/bin"

    found, asking, *rest = run(
        "rg walrus",
        "read -r name; echo hello $name",
        calls("process", action="send", input="you"),
        calls("process", action="wait"),
    )

    assert found["output"].startswith("zoo.py:walrus")
    assert "waiting for input" in asking["output"]
    assert "hello you" in "".join(result["output"] for result in rest)


def test_a_check_runs_and_can_fail(project, server, backend):
    server.play(calls("write", path="a", content="x"))

    run = project.handrail("--json", "--sandbox", backend, "--check", "test -e a", "--check", "exit 3", "Go.")

    assert [check["passed"] for check in run.result["checks"]] == [True, False]


def test_the_home_folder_is_absent_until_it_is_opened(project, run):
    names = [".ssh/id_ed25519", "handrail/config.toml", ".cache/app/login", "Documents/notes"]
    for name in names:
        project.write(f"../home/{name}", "# hunter2")
    reads = [f"python3 -c 'print(open(\"{project.home}/{name}\").read())'" for name in names]

    closed = run(*reads, f"ls -aR ~ {project.home}")
    opened = run(*reads[:2], "cat ~/Documents/notes", flags=["--read-dir", "~"])

    assert not any("hunter2" in result["output"] for result in closed)
    assert "Documents" not in closed[-1]["output"]
    assert ["hunter2" in result["output"] for result in opened] == [False, False, True]


def test_the_key_cannot_be_read_from_handrail_s_own_process(project, run):
    (result,) = run(
        lambda _: calls("bash", command=f"grep -c {KEY[:7]} /proc/{project.processes[-1].pid}/environ")
    )

    assert not result["ok"] and re.search("Permission denied|No such file", result["output"])


def test_read_only_mode_lets_any_command_read_and_none_write(project, run):
    project.write("a", "text")

    results = run(
        "python3 -c 'open(\"a\").read()'", 'python3 -c \'open("a", "w")\'', flags=["--mode", "read-only"]
    )

    assert (passed(results), project.read("a")) == ([True, False], "text")


def test_the_network_is_off_but_for_named_ports_and_own_servers(project, run):
    project.write("index.html", "hello")

    def fetch_own(request):
        return calls("bash", command=get(re.search(r"localhost:(\d+)", request.results[-1])[1]))

    with socket.create_server(("127.0.0.1", 0)) as closed, socket.create_server(("127.0.0.1", 0)) as named:
        ports = [server.getsockname()[1] for server in (closed, named)]
        results = run(*map(CONNECT.format, ports), SERVE, fetch_own, flags=["--host-port", str(ports[1])])
        opened = run(CONNECT.format(ports[0]), flags=["--network"])

    assert passed(results + opened) == [False, True, True, True, True]
    assert f"host(localhost:{ports[0]})" in results[0]["output"]
    assert "hello" in results[3]["output"]


def test_the_machine_s_processes_and_sockets_are_out_of_reach(project, run, backend):
    """An older Landlock confines neither, and its back end says so."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as service:
        service.bind(address := f"{folder}/socket")
        service.listen()
        project.shell(f"chmod -R 777 {folder}")
        connect = f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'"
        project.shell(connect)

        results = run(connect, lambda _: calls("bash", command=f"kill -0 {project.processes[-1].pid}"))

    if backend == "landlock":
        assert passed(results) == [landlock_version() < 9, landlock_version() < 6]
    else:
        assert passed(results) == [False, False]


def test_commits_work_from_a_subfolder_and_a_worktree(project, run):
    project.write("sub/a", "")
    project.commit()
    project.git("worktree", "add", "-q", "../tree")
    commit = "touch b && git add b && git -c user.name=t -c user.email=t@example.invalid commit -qm b"

    assert passed(run(commit, flags=["-C", "sub"]) + run(commit, flags=["-C", "../tree"])) == [True, True]


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
def test_git_hooks_and_config_cannot_be_changed(project, run):
    project.write("nested/a", "")
    project.commit(project.dir / "nested")
    project.commit()
    rename = 'python3 -c \'import os; os.rename(".git", "old")\''

    results = run("touch .git/hooks/pre-commit", "echo x >> .git/config", "touch nested/.git/hooks/x", rename)

    assert passed(results) == [False] * 4


@pytest.mark.skipif(os.getuid() != 0, reason="only root can write to another user's folder")
@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
def test_root_can_work_in_another_user_s_folder(project, server, backend):
    os.chown(project.dir, NOBODY, NOBODY)
    server.play(calls("bash", command="touch a"), calls("bash", command="touch ../a"))

    assert passed(project.handrail("--json", "Go.").events("tool_result")) == [True, False]


def test_an_approved_command_runs_outside(project, run):
    command = "touch ../outside"
    step = calls("bash", command=command, unsandboxed=True)

    assert passed(run(step) + run(step, flags=["--allow", f"unsandboxed({command})"])) == [False, True]
    assert (project.root / "outside").exists()
