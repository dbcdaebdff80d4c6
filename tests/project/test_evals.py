import os
import runpy
import subprocess

import pytest

from support.project import CHECKOUT

CASES = runpy.run_path(str(CHECKOUT / "evals/cases.py"))


@pytest.mark.parametrize("case", CASES["TUNING"] + CASES["HELD_OUT"], ids=lambda case: case.id)
def test_each_grade_fails_before_and_passes_after(project, case):
    CASES["lay_out"](case, project.dir)
    env = os.environ | {"ANSWER": str(project.write("../answer", ""))}

    before, _, after = (
        subprocess.run(["bash", "-c", command], cwd=project.dir, env=env, capture_output=True).returncode
        for command in (case.grade, case.solution, case.grade)
    )

    assert (bool(before), after) == (True, 0)
