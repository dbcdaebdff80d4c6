"""Large files, large trees and large memories."""

import functools
import random
import subprocess
from statistics import median

from rig import megabytes, milliseconds, scratch, timed_run

from handrail import Memory
from handrail.workspace.checkpoints.store import Store
from support.fakes import calls
from support.project import SERVE


def measure(installed):
    with scratch() as (project, model):
        run = functools.partial(timed_run, project, model, installed, "Go.")
        flood = run(steps=[calls("bash", command="yes 'a line of output' | head -c 200M")])
        yield "200 MB of command output", f"{flood.peak:.0f} MiB, {flood.steps[0] / 1000:.1f} s", "100 MB"
        yield "Back from a dev server", f"{run(steps=[calls('bash', command=SERVE)]).steps[0]:.0f} ms", "3 s"
        project.shell("yes 'GET /health 200' | head -c 2G > big.log")
        tail = run(steps=[calls("read", path="big.log", offset=-100)])
        yield "Tail of a 2 GB log", f"{tail.steps[0]:.0f} ms, {tail.peak:.0f} MiB", "1 s, 100 MB"
        yield "Keyword search of 10,000 facts", f"{_memory_search(project):.0f} ms", "50 ms"
    with scratch() as (project, model):
        _grow(project, range(1000))
        yield "A checkpoint, 1,000 files", f"{_checkpoints(project)[2]:.0f} ms", "50 ms"
        _grow(project, range(1000, 50_000))
        yield from _searches(project, model, installed)
        _grow(project, range(50_000, 75_000))
        first, size, later = _checkpoints(project)
        yield "The first checkpoint, 75,000 files", f"{first / 1000:.1f} s, {size:.0f} MB", "3 s, 20 MB"
        yield "A checkpoint, 75,000 files", f"{later:.0f} ms", "1 s"


def _grow(project, numbers):
    for number in numbers:
        project.write(
            f"pkg{number % 50}/sub{number % 31}/m{number}.py", f"def function_{number}():\n    pass\n" * 30
        )
    project.git("init", "-q")
    project.git("config", "gc.auto", "0")
    project.commit()
    project.git("gc", "-q")


def _checkpoints(project):
    settings = project.settings()
    project.shell(f"rm -rf {settings.project_dir}")
    store = Store(settings)

    def checkpoint():
        project.write("changed.txt", str(random.random()))
        with store.locked():
            store.take()

    return milliseconds(checkpoint), megabytes(settings.project_dir), milliseconds(checkpoint, 9)


def _searches(project, model, installed):
    for tool, pattern, options in (
        ("grep", r"function_4242\b", ["-n"]),
        ("glob", "m4242*.py", ["--files", "-g"]),
    ):
        command = [installed.with_name("rg"), *options, pattern, "."]
        bare = milliseconds(functools.partial(subprocess.check_output, command, cwd=project.dir), 15)
        steps = [calls(tool, pattern=pattern, path="./" * (1 + number)) for number in range(15)]
        own = median(timed_run(project, model, installed, "Go.", steps=steps).steps)
        yield (
            f"A `{tool}` step, 50,000 files",
            f"{own:.0f} ms, {own / bare:.2f}× bare `rg`'s {bare:.0f}",
            "1.3×",
        )


def _memory_search(project):
    chance, memory = random.Random(1), Memory(settings=project.settings())
    words = ["数据库", "迁移", "部署", "测试", "缓存", "deploy", "staging", "cache", "release", "schema"]
    memory.add_all(f"{' '.join(chance.sample(words, 4))} number{count}" for count in range(10_000))
    return milliseconds(lambda: memory.search("怎么做数据库迁移 before a release?"), 15)
