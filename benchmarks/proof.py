"""What proof costs: the runs of a check, and a copy of the workspace."""

import random
import time
from statistics import median

from rig import scratch
from workspace import grow, install_packages

from support.fakes import calls

TEST = "import unittest\nclass T(unittest.TestCase):\n    def test_passes(self): pass\n"


def measure(installed):
    with scratch() as (project, model):
        grow(project, range(10_000))
        install_packages(project, 30_000)
        project.write("test_it.py", TEST)

        def turn(check):
            """Each line of progress or output, with the time when it came."""
            model.play(calls("bash", command=f"echo {random.random()} > changed.txt"))
            project.env["HANDRAIL_CHECK"] = f'["{check}"]'
            process = project.start("Go.", program=installed)
            lines = [(line, time.time()) for line in process.stderr]
            process.wait()
            return lines

        runs = sum(
            line.startswith(("Checking", "Comparing")) for line, _ in turn("python3 -m unittest test_it")
        )
        yield "Runs of the check, in a passing turn that touched no tests", str(runs), "1"
        yield (
            "A copy of 10,000 files, with 30,000 in `node_modules`",
            f"{_copying(project, turn):,.0f} ms",
            "1 s",
        )


def _copying(project, turn):
    """From the line that announces a comparison until its command runs, which the command stamps outside the copy."""
    (outside := project.root / "outside").mkdir()
    project.env["HANDRAIL_ADD_DIRS"] = f'["{outside}"]'

    def once(stamp):
        lines = turn(f"test -e node_modules/p0 && touch {stamp}; false")
        return (
            stamp.stat().st_mtime - next(when for line, when in lines if line.startswith("Comparing"))
        ) * 1000

    return median(once(outside / str(number)) for number in range(5))
