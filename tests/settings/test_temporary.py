import os
import subprocess
import sys
import tempfile

import pytest

from handrail.settings.temporary import TemporaryFolder
from support.fakes import calls
from support.project import NOBODY, running, wait_until

KILLED = """
import os
from handrail.settings.temporary import TemporaryFolder
with TemporaryFolder() as folder:
    (folder / "cache/module").mkdir(parents=True)
    (folder / "cache").chmod(0o500)
    print(folder.name, flush=True)
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def temp(project, monkeypatch):
    (folder := project.root / "tmp").mkdir()
    project.env["TMPDIR"] = str(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def abandoned(project, temp):
    killed = subprocess.run([sys.executable, "-c", KILLED], env=project.env, capture_output=True, text=True)
    folder = temp / killed.stdout.strip()
    assert (folder / "cache").is_dir()
    return folder


def test_a_killed_run_s_folder_is_cleared_and_a_live_one_s_is_not(temp, abandoned):
    with TemporaryFolder() as live:
        TemporaryFolder().remove()
        assert live.is_dir()
    assert not list(temp.iterdir())


def test_what_only_looks_like_ours_is_left(project, temp, abandoned):
    others = [temp / "handrail-x7k2m9q1", temp / "handrail-release-20260101"]
    for folder in others:
        folder.mkdir(0o700)
    saved = abandoned.rename(temp / f"{abandoned.name}-saved")
    abandoned.symlink_to(saved)

    TemporaryFolder().remove()

    assert set(temp.iterdir()) == {*others, saved, abandoned} and (saved / "cache/module").is_dir()


@pytest.mark.skipif(os.getuid() != 0, reason="only root could remove it")
def test_another_user_s_folder_is_left(abandoned):
    os.chown(abandoned, NOBODY, NOBODY)

    TemporaryFolder().remove()

    assert abandoned.exists()


def test_a_kept_job_has_its_folder_until_it_ends(project, server, temp):
    def left_after_a_run():
        server.play(calls("bash", command="true"))
        project.handrail("Again.")
        return list(temp.glob("*/tmp/mine"))

    server.play(calls("bash", command=f"touch $TMPDIR/mine; exec -a {project.root} sleep 60", timeout=0.5))
    project.handrail("--mode", "full", "--keep-jobs", "Start.")
    (job,) = wait_until(lambda: running(project.root))
    try:
        assert left_after_a_run()
    finally:
        job.kill()
    wait_until(lambda: not left_after_a_run())
    assert not list(temp.iterdir())
