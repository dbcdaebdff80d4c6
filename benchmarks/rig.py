"""What the benchmarks share: an instant model, a scratch project, and a timed run."""

import contextlib
import itertools
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from support.fakes import calls, says
from support.model_server import ModelServer
from support.project import Project


class InstantModel(ModelServer):
    """It never parses a request, so its own time does not grow with the history."""

    def play(self, *steps):
        super().play(*steps)
        self.times = []

    def step_for(self, request):
        self.times.append(request.time)
        self.last = request
        step = next(self._steps, says("done"))
        return step(request) if callable(step) else step


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, InstantModel() as model:
        project = Project(Path(folder).resolve())
        project.connect(model.url())
        project.env["HANDRAIL_CONTEXT_WINDOW"] = "2000000"  # so that nothing is compacted away
        try:
            yield project, model
        finally:
            project.close()


class Timed(NamedTuple):
    launch: float
    """Milliseconds to the first request."""
    steps: list[float]
    """Milliseconds from each request to the next."""
    peak: float = 0
    """The most memory that the process held, in MiB."""
    helpers: float = 0
    """What its child processes hold besides, in MiB, shared pages split fairly."""


def timed_run(project, model, program, *arguments, steps=()):
    memory = []

    def last_step(_):
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        children = psutil.Process(process.pid).children(recursive=True)
        memory.extend([int(peak[1]) / 1024, sum(child.memory_full_info().pss for child in children) / 2**20])
        return says("done")

    model.play(*steps, last_step)
    started = time.monotonic()
    process = project.start(*arguments, program=program)
    run = project.finish(process, timeout=600)
    assert run.code == 0, run.stderr
    gaps = [(later - earlier) * 1000 for earlier, later in itertools.pairwise(model.times)]
    return Timed((model.times[0] - started) * 1000, gaps, *memory)


def echoes(count):
    return [calls("bash", command=f"echo {number}") for number in range(count)]


def milliseconds(action, times=1):
    """The median."""

    def once():
        started = time.monotonic()
        action()
        return (time.monotonic() - started) * 1000

    return statistics.median(once() for _ in range(times))


def megabytes(folder, unit=10**6):
    """Hard links to files that exist anyway count for nothing."""
    statuses = [path.lstat() for path in folder.rglob("*") if not path.is_dir()]
    return sum(status.st_blocks * 512 for status in statuses if status.st_nlink == 1) / unit
