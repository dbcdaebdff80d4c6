"""What the harness costs, beside a bare loop."""

import json
from pathlib import Path
from statistics import median

from rig import InstantModel, echoes, megabytes, scratch, timed_run

from support.hosts import with_tls
from support.project import HANDRAIL

BARE_LOOP = Path(__file__).with_name("bare_loop.py")
LIBRARIES_ALONE = """
import asyncio, os, click, httpcore2, msgspec
url = os.environ["HANDRAIL_BASE_URL"] + "/chat/completions"
asyncio.run(httpcore2.AsyncConnectionPool().request("POST", url, content=b"{}"))
"""
HANDSHAKE_MS = 100
FULL = ("--mode", "full", "--max-steps", "9999", "Go.")


def measure(installed):
    with scratch() as (project, model):
        project.write("AGENTS.md", "# Rules\n\n金额一律用分。\n")
        project.write("../home/handrail/config.toml", "retries = 3\n")
        project.commit()
        commands = {
            "bare": (installed.with_name("python"), BARE_LOOP),
            "libraries": (installed.with_name("python"), "-c", LIBRARIES_ALONE),
            "full": (installed, *FULL),
            "auto": (installed, "Go."),
        }
        rounds = [
            {
                name: timed_run(project, model, *command, steps=echoes(20))
                for name, command in commands.items()
            }
            for _ in range(25)
        ]
        launch = {name: median(runs[name].launch for runs in rounds) for name in commands}
        step = {name: median(gap for runs in rounds for gap in runs[name].steps or [0]) for name in commands}
        for mode, what, limit in (
            ("auto", "Launch to first request", "3.5×"),
            ("libraries", "The same for its libraries alone", ""),
        ):
            yield (
                what,
                f"{launch[mode]:.0f} ms, {launch[mode] / launch['bare']:.1f}× the bare loop's {launch['bare']:.0f}",
                limit,
            )
        yield (
            f"A TLS handshake of {HANDSHAKE_MS} ms adds to it",
            f"{_handshake_cost(project, installed):.0f} ms",
            "",
        )
        project.connect(model.url())
        yield (
            "One step running `echo`, `full`",
            f"{step['full']:.1f} ms, {step['full'] / step['bare']:.1f}× the bare loop's {step['bare']:.1f}",
            "3×",
        )
        yield "The sandbox adds to a step", f"{step['auto'] - step['full']:.1f} ms", "15 ms"
        yield "Peak memory, 20 steps", _memory(rounds[-1]["auto"]), "60 MiB"

        bare, long = (
            timed_run(project, model, *commands[name], steps=echoes(2000)) for name in ("bare", "full")
        )
        own, baseline = (median(run.steps[-100:]) - median(run.steps[150:250]) for run in (long, bare))
        yield "Peak memory, 2,000 steps", _memory(long), "80 MiB"
        yield "A step grows, from step 200 to 2,000", f"{own:.1f} ms", f"the bare loop's {baseline:.1f} ms"
        yield (
            "Resume 2,000 steps, to first request",
            f"{timed_run(project, model, installed, '-c', *FULL).launch:.0f} ms",
            "1 s",
        )

        timed_run(project, model, HANDRAIL, "Go.")  # this one has the browser tool too
        yield f"System prompt and {len(model.last.tools)} tools", f"{_prefix(model.last):,} bytes", "9,000"
        timed_run(project, model, installed, "--prompt-size", "compact", "Go.")
        yield "The same for small models", f"{_prefix(model.last):,} bytes", "2,500"
    yield "Installed, no extras", f"{megabytes(installed.parents[1], 2**20):.0f} MiB", ""


def _handshake_cost(project, installed):
    model = InstantModel()
    project.env["SSL_CERT_FILE"] = str(with_tls(model, project.root, "localhost"))
    project.connect(f"https://localhost:{model.server_port}/v1")

    def launch(milliseconds):
        model.handshake_seconds = milliseconds / 1000
        return timed_run(project, model, installed, "Go.").launch

    with model:
        return median(launch(HANDSHAKE_MS) - launch(0) for _ in range(15))


def _memory(run):
    return f"{run.peak:.0f} MiB, and {run.helpers:.0f} in helper processes"


def _prefix(request):
    tools = json.dumps(request.body["tools"], separators=(",", ":"), ensure_ascii=False)
    return len((request.messages[0]["content"] + tools).encode())
