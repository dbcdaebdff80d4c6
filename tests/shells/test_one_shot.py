import subprocess
import sys

import pytest

from support.fakes import calls, says
from support.model_server import Fails
from support.project import KEY, PNG


def test_the_answer_goes_to_stdout_and_all_else_to_stderr(project, server):
    project.write("utils.py", "")
    server.play(calls("read", path="utils.py"), says("It is empty."))

    run = project.handrail("What", "is", "in", "it?")

    assert (run.code, run.stdout) == (0, "It is empty.\n")
    assert "⏺ read(utils.py)\n" in run.stderr


def test_json_has_the_promised_events(project, server):
    server.play(calls("write", path="a", content="x"))

    run = project.handrail("--json", "-o", "../answer", "--check", "true", "Write.")

    assert set(run.events("start")[0]) >= {"conversation", "model", "workspace", "mode", "sandbox"}
    assert run.events("assistant")[0]["tool_calls"][0]["arguments"] == {"path": "a", "content": "x"}
    assert (run.result["status"], run.result["changed_files"], run.result["cost_usd"]) == (
        "done",
        ["a"],
        None,
    )
    assert project.read("../answer") == "done\n"


def test_piped_text_and_pictures_are_attached(project, server):
    project.write("a.png", PNG)

    project.finish(project.start("--image", "a.png", "Explain.", stdin=subprocess.PIPE), "错误 in the log")

    assert "错误 in the log" in server.requests[0].text and "image/png" in server.requests[0].text


def test_a_pipe_that_stays_silent_is_not_waited_for(project, server):
    process = project.start("Hello.", stdin=subprocess.PIPE)

    assert process.wait(30) == 0
    assert "Nothing came on stdin" in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "step", "code"),
    [
        (["Go."], Fails(401, f"Wrong key {KEY}"), 1),
        (["undo", "the", "migration"], None, 2),
        (["--mode", "yolo", "Go."], None, 2),
        (["--max-cost", "1", "Go."], None, 2),
        (["-o", "missing/answer", "Go."], None, 2),
        ([], None, 2),
        (["--max-steps", "1", "Go."], calls("list_dir"), 3),
        (["--", "undo", "the", "migration"], says("No."), 0),
    ],
)
def test_exit_codes(project, server, arguments, step, code):
    server.play(step)

    run = project.handrail(*arguments)

    assert (run.code, len(server.requests)) == (code, int(step is not None))
    assert KEY not in run.stdout + run.stderr


def test_doctor_shows_origins_masks_the_key_and_tries_a_call(project, server):
    server.play(calls("ping", word="hello"), says("I have no tools."))

    healthy, sick = project.handrail("doctor"), project.handrail("doctor")

    assert (healthy.code, sick.code) == (0, 1)
    assert 'model = "scripted"  (HANDRAIL_MODEL)' in healthy.stdout and KEY not in healthy.stdout
    assert "--protocol text" in sick.stdout


def test_native_windows_is_pointed_to_wsl_before_anything_posix_is_imported(project):
    code = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; import handrail.shells.cli as cli; cli.main()"

    run = project.finish(project.start("-c", code, program=sys.executable))

    assert "WSL" in run.stderr and run.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "arguments", [["/api returns 500"], ["--", "/undo"], ["--", "!touch a"], ["![shot](a.png)"]]
)
def test_a_task_that_only_looks_like_a_command_goes_to_the_model(project, server, arguments):
    assert project.handrail(*arguments).stdout == "done\n"


def test_what_is_piped_in_is_never_a_command(project, server):
    assert project.finish(project.start(stdin=subprocess.PIPE), "!touch a").stdout == "done\n"
    assert not (project.dir / "a").exists()


def test_with_nobody_present_an_own_command_stays_in_the_sandbox(project, server):
    run = project.handrail(f"!touch inside {project.home}/outside")

    assert run.code == 1
    assert (project.dir / "inside").exists() and not (project.home / "outside").exists()


def test_a_mistyped_command_is_named(project, server):
    assert "/fxi is no command or skill" in project.handrail("/fxi 123").stderr
