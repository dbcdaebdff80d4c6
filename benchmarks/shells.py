"""The terminal, the web page and batches. The last two need extras, so they use the development install."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import time
from statistics import median

from playwright.sync_api import sync_playwright
from rig import echoes, milliseconds, scratch, timed_run

from handrail import TextDelta
from handrail.shells.terminal.view import View
from support.fakes import calls, says
from support.project import needs, running, wait_until

DRAWN = """async (selector) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
}"""


def measure(installed):
    with scratch() as (project, model):
        prompt, escape = map(
            median, zip(*(_terminal(project, model, installed) for _ in range(7)), strict=True)
        )
        yield "The prompt appears", f"{prompt:.0f} ms", "400 ms"
        yield "Esc stops a command", f"{escape:.0f} ms", "200 ms"
        yield (
            "Ctrl+C ends a one-shot run",
            f"{median(_interrupt(project, model, installed) for _ in range(7)):.0f} ms",
            "200 ms",
        )
        first, last = _streaming()
        yield "Line 2,000 of an answer streams in", f"{last:.1f} ms", f"line 100's {first:.1f} ms"
        yield "A page of 1,000 steps opens at its end", f"{_page(project, model, installed):.0f} ms", "1 s"
        yield (
            "The first diff of a 300-file turn opens",
            f"{_first_diff(project, model, installed):.0f} ms",
            "1 s",
        )
        yield (
            "64 tasks of 10 one-second steps, 16 at a time",
            f"{_batch(project, model) / 1000:.0f} s",
            "55 s",
        )


def _sleep(project, model):
    model.play(calls("bash", command=f"exec -a {project.root} sleep 300"))


def _terminal(project, model, installed):
    def shows(text):
        screen = b""
        while text not in screen:
            screen += os.read(ours, 1 << 16)

    _sleep(project, model)
    ours, theirs = pty.openpty()
    env = project.env | {"TERM": "xterm-256color"}
    with subprocess.Popen(
        [installed], stdin=theirs, stdout=theirs, stderr=theirs, cwd=project.dir, env=env
    ) as process:
        prompt = milliseconds(lambda: shows("›".encode()))
        os.write(ours, b"Go.\r")
        wait_until(lambda: running(project.root))
        os.write(ours, b"\x1b")
        escape = milliseconds(lambda: shows(b"Interrupted"))
        process.terminate()
    return prompt, escape


def _interrupt(project, model, installed):
    _sleep(project, model)
    process = project.start("Go.", program=installed)
    wait_until(lambda: running(project.root))
    process.send_signal(signal.SIGINT)
    return milliseconds(process.wait)


def _streaming():
    """A short answer and a long one take turns, so that a slow spell of the machine's falls on both."""
    line = TextDelta("value = compute(1, 'two')\n")
    short, long = View(lambda _: None), View(lambda _: None)
    for view, lines in ((short, 50), (long, 1950)):
        for delta in (TextDelta("```python\n"), *[line] * lines):
            view.show(delta)
    pairs = [
        (milliseconds(lambda: short.show(line)), milliseconds(lambda: long.show(line))) for _ in range(100)
    ]
    return map(median, zip(*pairs, strict=True))


def _page(project, model, installed):
    steps = [says("Next, **one** more.", tool_calls=step.tool_calls) for step in echoes(1000)]
    timed_run(project, model, installed, "--mode", "full", "--max-steps", "9999", "Go.", steps=steps)
    with _browser(project) as (page, url):
        return milliseconds(lambda: (page.goto(url), page.evaluate(DRAWN, ".receipt")))


def _first_diff(project, model, installed):
    for number in range(300):
        project.write(f"src/part{number // 20}/file{number}.py", "value = compute(1, 'old')\n" * 40)
    timed_run(project, model, installed, "Go.", steps=[calls("bash", command="sed -i s/old/new/ src/*/*.py")])
    with _browser(project) as (page, url):
        page.goto(url)
        review = page.get_by_role("button", name="Review", exact=True)
        review.wait_for()
        return milliseconds(lambda: (review.click(), page.evaluate(DRAWN, ".cell.added")))


@contextlib.contextmanager
def _browser(project):
    """An empty tab, and the address of the latest conversation on a new server."""
    id = project.handrail("log").stdout.split()[0]
    url = project.start("web", "--port", "0", "--no-open").stdout.readline().strip()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=needs("chromium")).new_page()
        time.sleep(2)  # the browser and the server finish starting
        yield page, f"{url}#{id}"


def _batch(project, model):
    def step(request):
        time.sleep(1)
        return (
            calls("bash", command=f"echo {len(request.results)} >> a")
            if len(request.results) < 9
            else says("done")
        )

    project.write("repo/a", "")
    project.write(
        "tasks.jsonl", "\n".join(json.dumps({"id": n, "repo": "repo", "task": "Go."}) for n in range(64))
    )
    model.play(*[step] * 640)
    took = milliseconds(lambda: project.handrail("batch", "tasks.jsonl", "--out", "out", "--workers", "16"))
    assert len(model.times) == 640
    return took
