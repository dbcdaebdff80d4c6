import subprocess
import sys
import zipfile

import pytest

from support.fakes import calls
from support.project import CHECKOUT, install


@pytest.mark.timeout(400)
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_plain_install_runs_a_task_from_another_folder(project, server, way):
    source = f"git+{CHECKOUT.as_uri()}"
    if way == "wheel":
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", project.root, CHECKOUT],
            check=True,
        )
        source = next(project.root.glob("*.whl"))
        assert {"handrail/py.typed", "handrail/shells/web/static/app.js"} <= set(
            zipfile.ZipFile(source).namelist()
        )
    program = install(source, project.root / "venv")
    project.env["PATH"] = "/usr/bin:/bin"
    project.write("a.txt", "needle")
    server.play(calls("grep", pattern="needle"))

    task, web = (project.finish(project.start(word, program=program)) for word in ("Search.", "web"))

    assert (task.code, server.requests[-1].results) == (0, ["a.txt:1:needle"])
    assert web.code and 'pip install ".[web]"' in web.stderr
