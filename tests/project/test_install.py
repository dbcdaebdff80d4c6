import os
import subprocess
import sys
import zipfile

import pytest

from support.fakes import calls
from support.project import CHECKOUT, install, needs

pytestmark = pytest.mark.timeout(400)


def uv(*arguments, **variables):
    command = [needs("uv"), *arguments, "--quiet", "--python", sys.executable]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def from_a_wheel(folder):
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", "-q", "--no-deps", "-w", folder, CHECKOUT], check=True)
    wheel = next(folder.glob("*.whl"))
    assert {"handrail/py.typed", "handrail/locale/zh_CN/text.po", "handrail/shells/web/static/app.js"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    return install(wheel, folder / "venv")


def from_git(folder):
    return install(f"git+{CHECKOUT.as_uri()}", folder / "venv")


def as_a_uv_tool(folder):
    uv("tool", "install", CHECKOUT, UV_TOOL_DIR=str(folder / "tools"), UV_TOOL_BIN_DIR=str(folder / "bin"))
    return folder / "bin/handrail"


@pytest.mark.parametrize("way", [from_a_wheel, from_git, as_a_uv_tool])
def test_a_plain_install_brings_rg_and_runs_a_task_from_another_folder(project, server, way):
    program = way(project.root)
    project.env["PATH"] = f"/usr/bin:/bin:{program.resolve().parent}"
    project.write("a.txt", "needle")
    server.play(calls("grep", pattern="needle"), calls("bash", command="rg needle"))

    task = project.finish(project.start("--mode", "full", "Search.", program=program))
    web = project.finish(project.start("web", program=program))

    assert program.resolve().with_name("rg").exists()
    assert (task.code, server.requests[-1].results) == (0, ["a.txt:1:needle", "a.txt:needle\n[exit code 0]"])
    assert web.code and 'pip install ".[web]"' in web.stderr


def test_a_build_on_musl_resolves_there_from_wheels_alone(project):
    """The build runs on this machine's Python, which is made to report musl."""
    project.write("sitecustomize.py", "import platform; platform.libc_ver = lambda: ('musl', '1.2')")
    uv("build", "--wheel", "--out-dir", project.dir, CHECKOUT, PYTHONPATH=str(project.dir))
    wanted = project.write("requirements.in", str(next(project.dir.glob("*.whl"))))

    found = uv("pip", "compile", "--only-binary=:all:", "--python-platform=x86_64-unknown-linux-musl", wanted)

    assert "msgspec" in found and "ripgrep" not in found
