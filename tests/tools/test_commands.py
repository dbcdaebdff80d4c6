import re
import signal

import pytest

from handrail.safety.environment import own_program
from handrail.safety.sidecar import Sidecar
from support.fakes import calls, run_turn
from support.project import HANDRAIL, SERVE, get, running, wait_until

MODES = pytest.mark.parametrize("mode", ["full", "auto"])


async def test_the_model_sees_the_output_the_code_and_the_folder(project, call):
    project.write("app/x", "")

    result = await call("bash", command="echo out; echo err >&2; cd app", workdir="app")

    assert not result.ok
    assert result.output.startswith("out\nerr\n")
    assert result.output.endswith(f"[exit code 1; ran in {project.dir}/app]")


async def test_each_call_starts_fresh_with_the_project_s_programs_first(project, call):
    project.write(".venv/bin/python", "#!/bin/sh\necho own\n").chmod(0o755)
    await call("bash", command="cd /; export LEFT=over")

    assert (await call("bash", command="python; pwd; echo $LEFT.")).output.split()[:3] == [
        "own",
        str(project.dir),
        ".",
    ]


async def test_colours_and_redraws_are_removed(call):
    result = await call("bash", command=r"printf '\033[31mred\033[0m\n10%%\r50%%\r100%%\n'")

    assert result.output == "red\n100%\n[exit code 0]"


async def test_long_output_keeps_its_head_and_tail_and_the_rest_can_be_read(tools_with):
    call = tools_with()
    output = (await call("bash", command="seq 200000")).output

    assert len(output) < 18_000 and output.startswith("1\n2\n") and "\n200000\n" in output
    rest = await call("read", path=re.search(r"/\S+\.log", output)[0], offset=100_000, limit=1)
    assert rest.output.startswith("100000\t100000")


@pytest.mark.parametrize("command", ["read -r word < /dev/tty", "git commit --allow-empty"])
async def test_nothing_waits_for_a_terminal_or_an_editor(project, call, command):
    project.commit()

    assert "[exit code" in (await call("bash", command=command)).output


@MODES
@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("rg walrus", "zoo.py:walrus"),
        ("rg walrus | cat", "zoo.py:walrus"),
        ("sh -c 'rg walrus --type py'", "zoo.py:walrus"),
        ('python3 -c \'import subprocess; subprocess.run(["rg", "walrus"])\'', "zoo.py:walrus"),
        ("echo piped walrus | rg walrus", "piped walrus"),
        ("rg walrus < zoo.py", "walrus"),
    ],
)
async def test_rg_searches_the_folder_unless_it_is_given_input(project, tools_with, mode, command, found):
    project.env["PATH"] += f":{HANDRAIL.parent}"
    project.write("zoo.py", "walrus\n")

    result = await tools_with(mode=mode)("bash", command=command, timeout=10)

    assert result.output == f"{found}\n[exit code 0]"


def test_a_check_has_no_input_to_wait_for_or_to_search(project, server):
    server.play(calls("write", path="zoo.py", content="walrus"))
    rg = own_program("rg", project.settings())

    run = project.handrail("--json", "--mode", "full", "--check", f"cat && {rg} -q walrus", "Go.")

    assert run.result["checks"][0]["passed"]


async def test_a_command_has_a_session_of_its_own_and_no_terminal(call):
    code = "import os; print(os.getsid(0) == os.getpid(), os.isatty(0))"

    assert (await call("bash", command=f"exec python3 -c '{code}'")).output.startswith("True False")


async def test_a_keeper_that_dies_says_why_and_is_replaced(call):
    result = await call("bash", command="kill -9 $PPID")

    assert not result.ok and "keeper process has gone (it was ended by signal 9" in result.output
    assert (await call("bash", command="echo again")).output.startswith("again")


def test_a_job_whose_keeper_died_still_ends_with_handrail(project, server):
    name = project.root / "sleeper"
    server.play(calls("bash", command=f"sleep 0.5; kill -9 $PPID; exec -a {name} sleep 30", timeout=5))

    run = project.handrail("--mode", "full", "Go.")

    assert "was stopped" in run.stderr and not running(name)


def test_a_sidecar_that_fails_gives_python_s_own_error():
    sidecar = Sidecar(["-c", "raise OSError('no luck')"])

    assert sidecar.socket.recv(1) == b""
    assert sidecar.cause_of_death() == "OSError: no luck"
    sidecar.close()


@MODES
async def test_a_server_becomes_a_job_that_can_be_reached_read_and_stopped(project, tools_with, mode):
    call = tools_with(mode=mode)
    project.write("index.html", "hello")

    port = re.search(r"job 1, at http://localhost:(\d+)", (await call("bash", command=SERVE)).output)[1]

    assert "hello" in (await call("fetch", url=f"localhost:{port}")).output
    assert "hello" in (await call("bash", command=get(port))).output
    assert "GET /" in (await call("process", action="logs", id=1)).output
    assert port in (await call("process", action="list")).output
    assert port in (await call("process", action="system")).output
    assert "ended" in (await call("process", action="stop", id=1)).output
    assert not (await call("bash", command=get(port))).ok


@MODES
async def test_a_slow_command_goes_on_and_takes_input(tools_with, mode):
    call = tools_with(mode=mode)

    assert "ob 1" in (await call("bash", command="read -r name; echo hello $name", timeout=0.3)).output
    sent, waited = await call("process", action="send", input="you"), await call("process", action="wait")

    assert "hello you" in sent.output + waited.output
    assert "exit code 0" in waited.output


@MODES
async def test_stop_ends_a_whole_tree_even_if_it_ignores_term(project, tools_with, mode):
    call = tools_with(mode=mode)
    command = f"(trap '' TERM; exec -a {project.root} sleep 300) & echo started"

    assert "job 1" in (await call("bash", command=command)).output
    wait_until(lambda: running(project.root))
    await call("process", action="stop", id=1)

    wait_until(lambda: not running(project.root))


async def test_the_model_is_told_when_a_job_dies(talk):
    agent = talk(
        calls("bash", command="until [ -e go ]; do sleep .02; done; echo crashed; exit 7", timeout=0.1),
        calls("bash", command="touch go; sleep 1"),
    )

    await run_turn(agent)

    assert any("exit code 7" in note and "crashed" in note for note in agent.llm.notes)


@MODES
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_handrail(project, server, mode, number, code):
    server.play(calls("bash", command=f"setsid bash -c 'exec -a {project.root} sleep 300' & sleep 300"))
    process = project.start("--mode", mode, "Run it.")
    wait_until(lambda: running(project.root))

    process.send_signal(number)

    assert project.finish(process).code == code
    wait_until(lambda: not running(project.root))


@MODES
def test_a_server_is_stopped_at_exit_unless_it_is_kept(project, server, mode):
    project.write("index.html", "hello")
    server.play(calls("bash", command=SERVE))
    assert "was stopped" in project.handrail("--mode", mode, "Serve.").stderr

    server.play(
        calls("bash", command=f"bash -c 'exec -a {project.root} sleep 60' & {SERVE} & wait -n; kill 0")
    )
    kept = project.handrail("--mode", mode, "--keep-jobs", "Serve.")
    try:
        assert "hello" in project.shell(get(re.search(r"Left running: \S+:(\d+)", kept.stderr)[1]))
    finally:
        running(project.root)[0].kill()
