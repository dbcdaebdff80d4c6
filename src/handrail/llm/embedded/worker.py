"""The child processes that fetch and serve the model, from both ends of their pipes.

A child keeps the libraries' memory, output and crashes out of handrail, and can be stopped at once.
It gets its order on stdin, reports on stdout, and exits when stdin closes: the kernel closes that
however handrail ends.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from handrail.core.errors import HandrailError, ModelError
from handrail.core.language import language, tr, tr_both
from handrail.settings.storage import private_dir


class Progress(msgspec.Struct, frozen=True, tag=True):
    """`done` and `total` are bytes; with no total, the stage is only a wait."""

    stage: str
    done: int = 0
    total: int = 0


class Ready(msgspec.Struct, frozen=True, tag=True):
    value: str


class Failed(msgspec.Struct, frozen=True, tag=True):
    reason: str


Report = Callable[[Progress], None]


class Worker:
    """Runs `job`, a module of this package, and keeps what it prints in `folder`/`job`.log."""

    def __init__(
        self, job: str, order: Mapping[str, object], folder: Path, environ: Mapping[str, str]
    ) -> None:
        self._log = folder / f"{job}.log"
        try:
            private_dir(folder)
            with open(self._log, "ab", opener=_private_and_empty) as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.{job}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    bufsize=0,
                    cwd=folder,
                    env={**environ, "HANDRAIL_LANGUAGE": language()},
                    start_new_session=True,  # Ctrl+C stops a turn, not the model
                )
        except OSError as error:
            raise ModelError(
                tr_both("The embedded model cannot use {folder}: {error}", folder=folder, error=error)
            ) from None
        assert self._process.stdin and self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout
        self._orders.write(msgspec.json.encode(order) + b"\n")

    def wait(self, report: Report = lambda progress: None) -> str:
        """Block until the job is ready, and return what it made."""
        with self._reports:
            for line in self._reports:
                match msgspec.json.decode(line, type=Progress | Ready | Failed):
                    case Ready(value):
                        return value
                    case Failed(reason):
                        raise ModelError(tr_both("{reason} The log is {log}.", reason=reason, log=self._log))
                    case progress:
                        report(progress)
        raise ModelError(
            tr_both(
                "The embedded model's process ended with code {code}. It needs about 4 GB of memory. "
                "The log is {log}.",
                code=self._process.wait(),
                log=self._log,
            )
        )

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._orders.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _private_and_empty(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_TRUNC, 0o600)


def work(job: Callable[[dict[str, Any], Report], contextlib.AbstractContextManager[str]]) -> None:
    """The child's side: do the job, then keep what it made alive until the parent lets go."""
    reports = os.dup(1)
    os.dup2(2, 1)
    order = msgspec.json.decode(sys.stdin.buffer.readline())
    lifeline = threading.Thread(target=_exit_with_parent, daemon=True)
    lifeline.start()

    def report(message: Progress | Ready | Failed) -> None:
        os.write(reports, msgspec.json.encode(message) + b"\n")

    try:
        with job(order, report) as value:
            report(Ready(value))
            lifeline.join()
    except HandrailError as error:
        report(Failed(tr(str(error))))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)
