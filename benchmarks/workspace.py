"""Large files, large trees and large memories."""

import functools
import random
import subprocess
import time
from statistics import median

from rig import megabytes, milliseconds, scratch, timed_run

from handrail import Memory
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
        project.shell("rm big.log")
        project.write("bundle.js", "x=1;" * 1_900_000 + "needle" + "y=2;" * 1_850_000)
        edit = run(steps=[calls("edit", path="bundle.js", old_string="needle", new_string="pin")])
        journal = max(project.state.rglob("*.jsonl"), key=lambda path: path.stat().st_mtime).stat().st_size
        yield "An edit in a 15 MB line", f"{edit.peak:.0f} MiB, and a journal of {journal / 1000:.0f} KB", ""
        yield "Keyword search of 10,000 facts", f"{_memory_search(project):.0f} ms", "50 ms"
    with scratch() as (project, model):
        grow(project, range(1000))
        yield from _turns(project, model, installed, "1,000 files", "100 ms")
        grow(project, range(1000, 50_000))
        yield from _searches(project, model, installed)
        grow(project, range(50_000, 75_000))
        install_packages(project, 100_000)
        yield from _turns(project, model, installed, "75,000 files and 100,000 in `node_modules`", "1.5 s")
    with scratch() as (project, model):
        _add_ignored_data(project)
        yield from _turns(project, model, installed, "500 MB of ignored data", "5 s, then 0.1 s")


def grow(project, numbers):
    for number in numbers:
        project.write(
            f"pkg{number % 50}/sub{number % 31}/m{number}.py", f"def function_{number}():\n    pass\n" * 30
        )
    project.git("init", "-q")
    project.git("config", "gc.auto", "0")
    project.commit()
    project.git("gc", "-q")


def install_packages(project, count):
    project.write("package.json", "{}")
    project.write(".gitignore", "node_modules/\n")
    for number in range(count):
        project.write(f"node_modules/p{number % 1000}/lib{number % 7}/m{number}.js", "")


def _add_ignored_data(project):
    project.write(".gitignore", "data/\n")
    project.commit()
    for number in range(500):
        project.write(f"data/{number}.bin", random.randbytes(1_000_000))


def _turns(project, model, installed, size, limit):
    """What checkpoints add to a turn with one command, the first time and later, and what a further step takes."""

    def turn(*flags, count=1):
        steps = [calls("bash", command=f"echo {random.random()} > changed.txt") for _ in range(count)]
        started = time.monotonic()
        run = timed_run(project, model, installed, "--mode", "full", *flags, "Go.", steps=steps)
        return (time.monotonic() - started) * 1000 - run.launch, run.steps

    project.shell(f"rm -rf {project.state}")
    bare = median(turn("--no-checkpoints")[0] for _ in range(5))
    first, stored = turn()[0] - bare, megabytes(project.state)
    later = median(turn()[0] for _ in range(5)) - bare
    measured = f"{first:,.0f} ms and {stored:.0f} MB at first, then {later:,.0f} ms"
    yield f"A turn's checkpoints, {size}", measured, limit
    yield f"A step that writes, {size}", f"{median(turn(count=30)[1]):.1f} ms", "flat"


def _searches(project, model, installed):
    for tool, pattern, options in (
        ("grep", r"function_4242\b", ["-n"]),
        ("glob", "m4242*.py", ["--files", "-g"]),
    ):
        command = [installed.with_name("rg"), *options, pattern, "."]
        steps = [calls(tool, pattern=pattern, path="./" * (1 + number)) for number in range(15)]
        own, bare = _beside(command, steps, project, model, installed)
        yield (
            f"A `{tool}` step, 50,000 files",
            f"{own:.0f} ms, {own / bare:.2f}× bare `rg`'s {bare:.0f}",
            "1.3×",
        )


def _beside(command, steps, project, model, installed):
    """The time of a step and of a bare command, which take turns."""
    bare = []

    def after_command(step, _):
        bare.append(milliseconds(lambda: subprocess.check_output(command, cwd=project.dir)))
        return step

    steps = [functools.partial(after_command, step) for step in steps]
    both = timed_run(project, model, installed, "Go.", steps=steps).steps
    return median(total - alone for total, alone in zip(both, bare, strict=True)), median(bare)


def _memory_search(project):
    chance, memory = random.Random(1), Memory(settings=project.settings())
    words = ["数据库", "迁移", "部署", "测试", "缓存", "deploy", "staging", "cache", "release", "schema"]
    memory.add_all(f"{' '.join(chance.sample(words, 4))} number{count}" for count in range(10_000))
    return milliseconds(lambda: memory.search("怎么做数据库迁移 before a release?"), 15)
