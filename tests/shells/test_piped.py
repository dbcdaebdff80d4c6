import os
import subprocess

import pytest

from support.project import HANDRAIL


@pytest.mark.parametrize(
    "line",
    [
        "(sleep 4; echo walrus) | {} Explain.",
        "(echo early; sleep 7; echo walrus) | {} Explain.",
        "{} Explain. < <(sleep 4; echo walrus)",
    ],
)
def test_a_slow_command_is_waited_for_and_the_user_is_told(project, server, line):
    run = project.finish(project.start("-c", line.format(HANDRAIL), program="bash"))

    assert "walrus" in server.requests[0].text
    assert run.stderr.count("Waiting for the piped input") == 1


def test_what_came_is_used_when_the_caller_never_closes_the_pipe(project, server):
    process = project.start("Explain.", stdin=subprocess.PIPE)
    print("walrus", file=process.stdin, flush=True)

    assert process.wait(30) == 0
    assert "walrus" in server.requests[0].text and "Nothing more came" in process.stderr.read()


def test_a_bystander_that_inherited_the_caller_s_pipe_is_not_waited_for(project, server):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        project.start("60", program="sleep", pass_fds=[writer])

        assert project.start("Hello.", stdin=reader).wait(30) == 0
