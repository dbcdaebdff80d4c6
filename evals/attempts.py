"""One attempt against several, on the tasks that edit files, each with its grade as its check.

    python evals/attempts.py 1,3 -m local --max-steps 8 --max-tokens 400

First come the numbers of attempts to compare, then any of handrail's flags.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import HELD_OUT, TUNING, lay_out

EDITING = [case for case in (*TUNING, *HELD_OUT) if "$ANSWER" not in case.grade]


def handrail(folder, *arguments):
    command = [sys.executable, "-m", "handrail", "-C", folder, *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def solve(case, count, flags):
    """Whether the files that the turn left pass the grade, and the turn's result."""
    with tempfile.TemporaryDirectory() as folder:
        lay_out(case, Path(folder))
        attempts = [f"--attempts={count}"] if count > 1 else []
        run = handrail(folder, "--json", "--check", case.grade, *attempts, *flags, case.task)
        if not run.stdout:
            sys.exit(run.returncode)
        graded = handrail(folder, *flags, f"!{case.grade}")  # in the sandbox, since it runs the model's code
        return graded.returncode == 0, json.loads(run.stdout.splitlines()[-1])


def main(counts, *flags):
    for count in map(int, counts.split(",")):
        passed = tokens = 0
        for case in EDITING:
            started = time.monotonic()
            is_solved, result = solve(case, count, flags)
            passed += is_solved
            tokens += (written := result["usage"]["output_tokens"])
            states = [attempt["state"] for attempt in result.get("attempts", ())] or [result["status"]]
            print(
                f"{count} {case.id}: {'passed' if is_solved else 'not passed'} ({', '.join(states)}),",
                f"{written} tokens out, {time.monotonic() - started:.0f} s",
                flush=True,
            )
        print(f"With {count}: {passed} of {len(EDITING)} passed, {tokens} tokens out", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
