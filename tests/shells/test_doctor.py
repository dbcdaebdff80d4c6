import pytest

from support.fakes import calls
from support.project import needs


@pytest.fixture
def doctor(project, server):
    def doctor(*flags):
        server.play(calls("ping", word="hello"))
        return project.handrail("doctor", *flags)

    return doctor


def break_program(project, name):
    project.write(f"../bin/{name}", f"#!/bin/sh\necho {name} is broken >&2; exit 3\n").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"


def test_doctor_fails_when_commands_do(project, doctor):
    healthy = doctor("--sandbox", "none")
    break_program(project, "bash")
    sick = doctor("--sandbox", "none")

    assert healthy.code == 0 and "✓ commands" in healthy.stdout
    assert sick.code == 1 and "✗ commands" in sick.stdout and "bash is broken" in sick.stdout


def test_doctor_takes_the_steps_that_the_sandbox_s_probe_does_not(project, doctor):
    needs("bwrap")
    break_program(project, "nsenter")

    run = doctor("--sandbox", "bubblewrap")

    assert run.code == 1 and "✓ sandbox: bubblewrap" in run.stdout and "nsenter is broken" in run.stdout


def test_doctor_tries_the_sandbox_that_is_set(project, doctor):
    break_program(project, "bwrap")

    run = doctor("--sandbox", "bubblewrap")

    assert run.code == 1 and "✗ sandbox" in run.stdout and "✓ model" in run.stdout
