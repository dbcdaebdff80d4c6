"""What several attempts cost beside one, in a large project."""

import contextlib
import os
import time
from statistics import median
from typing import NamedTuple

import psutil
from rig import scratch
from workspace import grow, install_packages

from support.fakes import calls, says
from support.project import wait_until

STEPS = 10
WAIT_SECONDS = 3


class Cost(NamedTuple):
    start: float
    """Seconds from the launch until every attempt has sent its first request."""
    whole: float
    memory: float
    """The most that handrail and its processes held together, in MiB, shared pages split fairly."""


def measure(installed):
    with scratch() as (project, model):
        grow(project, range(10_000))
        install_packages(project, 30_000)
        _run(project, model, installed, 1)  # the first checkpoint is made only once
        one, four = (
            Cost(*map(median, zip(*(_run(project, model, installed, count) for _ in range(3)), strict=True)))
            for count in (1, 4)
        )
    yield "Four attempts start, on 10,000 files with 30,000 in `node_modules`", f"{four.start:.1f} s", "3 s"
    yield "They add to one's memory", f"{four.memory - one.memory:.0f} MiB", "150 MiB"
    yield (
        f"They take, with {STEPS} replies of {WAIT_SECONDS} s each",
        f"{four.whole:.1f} s, {four.whole / one.whole:.2f}× one's {one.whole:.1f}",
        "1.3×",
    )


def _run(project, model, installed, count):
    """Every attempt passes with another change, so the model has to judge them too."""

    def reply(request):
        if request.tools and not request.results:
            firsts.append(request.time)
        time.sleep(WAIT_SECONDS)
        if len(request.results) == STEPS - 1 or not request.tools:
            return says("done")
        return calls("bash", command=f"test -e node_modules/p0 && echo {time.monotonic()} > changed")

    _settle(project)
    model.play(*[reply] * (STEPS * count + 1))
    started, memory, firsts = time.monotonic(), 0, []
    process = project.start(f"--attempts={count}", "--check=test -s changed", "Go.", program=installed)
    while process.poll() is None:
        memory = max(memory, _memory(process.pid))
        time.sleep(0.25)
    whole = time.monotonic() - started
    assert (run := project.finish(process)).code == 0, run.stderr
    return Cost(firsts[-1] - started, whole, memory)


def _settle(project):
    """Let the last run's copies go. For 5 s after that, ext4 with no journal is slow to make files."""
    wait_until(lambda: not any(project.state.glob("copies/*")), 300)
    os.sync()
    time.sleep(6)


def _memory(pid):
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in (top := psutil.Process(pid), *top.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += each.memory_full_info().pss
    return total / 2**20
