"""What the model is told of the sandbox, and that it is told nothing else."""

import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from handrail.safety import findings
from support.project import Project


@pytest.fixture
def project():
    """Away from /tmp, which the sandbox covers."""
    root = Path(tempfile.mkdtemp(dir="/var/tmp"))
    project = Project(root)
    project.env["PATH"] = "/usr/bin:/bin"
    yield project
    shutil.rmtree(root)


@pytest.mark.parametrize(
    "command", ["sh write.sh 2>&1 | tail", "touch ../common/new 2>/dev/null; true", "cd ../common; mkdir new"]
)
async def test_a_refused_write_names_the_access_that_helps(project, tools_with, backend, command):
    folder = project.write("../common/old", "").parent.resolve()
    project.write("write.sh", f"echo x > {folder}/new")
    call = tools_with(sandbox=backend, allow=[f"write({folder})"])

    assert f'access: ["write({folder})"]' in (await call("bash", command=command)).output
    assert "sandbox" not in (await call("bash", command=command, access=[f"write({folder})"])).output
    assert (folder / "new").exists()


@pytest.mark.parametrize(
    "complaint", ["could not connect the two nodes", "out/a.txt: Read-only file system", "Permission denied"]
)
async def test_the_project_s_own_failure_is_not_blamed_on_the_sandbox(
    project, tools_with, backend, complaint
):
    project.write("fail.sh", f"echo '{complaint}'; exit 1")

    assert "sandbox" not in (await tools_with(sandbox=backend)("bash", command="sh fail.sh")).output


async def test_what_a_command_only_mentions_is_not_blamed_on_the_sandbox(project, tools_with, monkeypatch):
    monkeypatch.setattr(findings, "GPU_DEVICES", [project.write("device", "")])
    project.dir = project.home / "code" / "app"
    project.write("src/log", "cuda\nPermission denied (publickey)\n'/var/tmp/x': Read-only file system\n")
    project.write("../sibling/a", "")
    call = tools_with()
    commands = [
        "cat src/log",
        "cd src && ls .. ../src",
        "cd /var/tmp && cd - && touch a 2>/dev/null",
        "pushd /var/tmp; popd; echo 2>/dev/null > a",
        "cat > src/a.js <<'E'\nimport a from '../sibling'\nE",
        "grep -r \"from '../utils'\" src",
        'sh -c "echo Cannot find module \\"\'../utils\'\\""',
        "echo ../sibling >> notes",
        "if false; then touch /var/tmp/x; fi",
        "touch -r /var/tmp a 2>/dev/null",
    ]

    assert [each for each in commands if "sandbox" in (await call("bash", command=each)).output] == []
    assert "code/sibling/a" in (await call("bash", command="cd src; cat ../../sibling/a 2>&-")).output


async def test_git_is_told_the_access_for_a_folder_outside(project, tools_with):
    project.commit()
    project.git("clone", "-q", "--bare", ".", str(remote := project.home / "up.git"))
    project.git("remote", "add", "origin", str(remote))
    call = tools_with()

    assert f"read({remote})" in (await call("bash", command="git fetch")).output
    assert "refuses writes" in (await call("bash", command="git worktree add ../other")).output


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
async def test_what_is_the_sandbox_s_own_is_said_to_be(project, tools_with, backend, monkeypatch):
    monkeypatch.setattr(findings, "GPU_DEVICES", [project.write("device", "")])
    project.write("settings.sh", "git config user.name x")
    project.commit()
    call = tools_with(sandbox=backend)
    told = {
        "ps aux | grep x": "only its own processes",
        "cat /proc/net/tcp": "own ports",
        "echo x > /tmp/report": "/tmp is the sandbox's own",
        "env A=1 echo cuda: False": "has a GPU",
        "sh settings.sh; true": "protects",
        f"env A=1 echo cannot connect to {project.home}/a.sock": "hides the socket",
    }

    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(f"{project.home}/a.sock")
        for command, words in told.items():
            assert words in (await call("bash", command=command)).output


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("(exit 3) | cat", "[exit code 0]\n[A stage of a pipeline failed: the exit codes were 3 | 0.]"),
        (
            "false | cat; echo ${PIPESTATUS[0]}",
            "1\n[exit code 0]\n[A stage of a pipeline failed: the exit codes were 1 | 0.]",
        ),
        (
            "(cd . && sh -c 'exit 3' | cat); echo $?",
            "0\n[exit code 0]\n[A stage of a pipeline failed: the exit codes were 3 | 0.]",
        ),
        (
            "set -eu; a=$(false | cat; echo b); (trap 'echo c' EXIT; echo $a); (exit 2) || echo $?",
            "b\nc\n2\n[exit code 0]\n[A stage of a pipeline failed: the exit codes were 1 | 0.]",
        ),
        ("echo a | grep b | wc -l", "0\n[exit code 0]"),
        ("seq 1000000 | head -1", "1\n[exit code 0]"),
        ("set -eu; echo a | cat; : b; echo $_ ${BASH_ENV-none}", "a\nb none\n[exit code 0]"),
        ("echo | false || echo $?", "1\n[exit code 0]"),
    ],
)
async def test_a_failed_stage_is_told_and_changes_nothing(tools_with, command, output):
    assert (await tools_with()("bash", command=command)).output == output


async def test_the_reading_tools_read_what_a_command_may(project, tools_with, backend):
    log = project.write("../logs/app.log", "the crash").resolve()
    private = project.write("../home/app.log", "the crash").resolve()
    call = tools_with(sandbox=backend)

    assert "the crash" in (await call("grep", pattern="crash", path=str(log.parent))).output
    assert "the crash" in (await call("read", path=str(log))).output
    for path in (private, project.root, "/proc/self/cmdline"):
        assert (await call("grep", pattern="crash", path=str(path))).denied


async def test_the_machine_s_processes_come_with_cpu_and_masked_arguments(call):
    secrets = ["--password", "dummy-one", "--api-key=dummy-two", "mysql://app:dummy-three@db", "-pdummy-four"]
    busy = [sys.executable, "-c", "print(flush=True)\nwhile 1: pass", "--port", "81", *secrets]
    with subprocess.Popen(busy, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            report = (await call("process", action="system")).output
        finally:
            process.kill()

    (line,) = (line for line in report.splitlines() if line.startswith(f"{process.pid} "))
    assert int(line.split()[2]) > 0 and "--port 81" in line and "dummy" not in line
