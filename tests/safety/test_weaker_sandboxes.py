"""What stands in for bubblewrap where it cannot run."""

import sys
from pathlib import Path

import pytest

from handrail.safety.sandbox.obstacles import obstacles
from handrail.text.sandbox import bubblewrap_steps
from support.fakes import calls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these back ends are Linux's")


@pytest.mark.parametrize(
    ("command", "is_asked"),
    [
        ("chmod +x run.sh", False),
        ("chmod -R a+rX ~", True),
        ("cd .. && chown 1 home", True),
        ("chmod 777 link", True),
        ("chmod 777 $(cat list)", True),
        ("find ~ -exec chmod 777 {} +", True),
        ("cat list | xargs chmod 777", True),
    ],
)
async def test_on_landlock_a_change_of_mode_outside_is_asked_about(project, tools_with, command, is_asked):
    import landlockpy

    if not landlockpy.supported():
        pytest.skip("this kernel has no Landlock")
    project.write("run.sh", "")
    (project.dir / "link").symlink_to(project.write("../home/key", ""))

    result = await tools_with(sandbox="landlock")("bash", command=command)

    assert result.denied == is_asked, result.output


def test_ubuntu_s_block_is_answered_with_a_profile_for_bubblewrap(project):
    project.write("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")
    project.write("proc/sys/user/max_user_namespaces", "9000\n")
    project.env["PATH"] = str(project.dir)

    install, write, load = bubblewrap_steps(obstacles(project.settings(), project.dir), Path("/opt/bwrap"))

    assert (
        "install bubblewrap" in install and "profile bwrap /opt/bwrap" in write and "apparmor_parser" in load
    )


def test_doctor_prints_the_steps(project, server):
    server.play(calls("ping", word="hello"))
    project.env["PATH"] = str(project.home)

    assert "\n    sudo apt install bubblewrap" in project.handrail("doctor").stdout


def test_the_model_is_told_when_landlock_keeps_it_from_its_own_new_file(project, server, backend):
    project.write("secrets/key", "x")
    server.play(calls("bash", command="echo hi > made; cat made"))

    project.handrail("--sandbox", backend, "--deny", "read(secrets/**)", "Go.")

    (told,) = server.requests[-1].results
    assert ("what it has just made" in told, told.startswith("hi")) == (
        backend == "landlock",
        backend != "landlock",
    )
