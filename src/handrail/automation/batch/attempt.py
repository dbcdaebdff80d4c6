"""One attempt, on whichever machine Dask chose. All that it needs arrives as arguments."""

import asyncio
import contextlib
import io
import os
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec

from handrail.automation.batch.tasks import Task
from handrail.automation.unattended import UnattendedRun
from handrail.core.errors import HandrailError
from handrail.core.events import discard
from handrail.core.messages import Usage, UserMessage
from handrail.settings.load import load_settings
from handrail.settings.table import Settings
from handrail.workspace.copies import Origin

BRANCH = "main"


class Row(msgspec.Struct):
    """A line of results.jsonl. `passed` is None without a `grade`."""

    id: str
    status: str
    passed: bool | None = None
    answer: str = ""
    error: str | None = None
    steps: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    seconds: float = 0


class Report(msgspec.Struct):
    row: Row
    patch: bytes = b""
    journal: bytes = b""


def packed(repo: str, ref: str) -> bytes:
    """A local repository's one commit, since the worker may not share this disk."""
    with tempfile.TemporaryDirectory(prefix="handrail-") as folder:
        origin = Origin(Path(folder, "origin"), os.environ)
        origin.take_folder(Path(repo), ref or "HEAD", BRANCH)
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            archive.add(origin.folder, "origin")
    return buffer.getvalue()


def work(task: Task, source: bytes, options: dict[str, Any], variables: dict[str, str]) -> Report:
    started, report = time.monotonic(), Report(Row(task.id, "failed"))
    with tempfile.TemporaryDirectory(prefix="handrail-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        try:
            origin = _unpacked(task, source, folder)
            own = {name: value for name in ("setup", "check") if (value := getattr(task, name))}
            settings = load_settings(folder / "work", environ=dict(os.environ) | variables, **options | own)
            asyncio.run(_run(task, origin, _apart(settings, folder), report))
        except (HandrailError, OSError) as error:
            report.row.error = str(error)
    report.row.seconds = round(time.monotonic() - started, 1)
    return report


def _unpacked(task: Task, source: bytes, folder: Path) -> Origin:
    if source:
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(folder, filter="data")
    origin = Origin(folder / "origin", os.environ)
    if not source:  # one commit only, so that the history cannot give the answer away
        origin.fetch(task.repo, task.ref or "HEAD", BRANCH, "--depth=1")
    origin.check_out(BRANCH, folder / "work")
    return origin


def _apart(settings: Settings, folder: Path) -> Settings:
    """No attempt sees another's memory, or leaves state behind."""
    (folder / "state").mkdir()
    (folder / "state/models").symlink_to(settings.home / "models")
    return msgspec.structs.replace(settings, home=folder / "state", keep_jobs=False)


async def _run(task: Task, origin: Origin, settings: Settings, report: Report) -> None:
    async with UnattendedRun(settings) as run:
        attempt = await run.attempt(origin, UserMessage(task.task), discard)
        result, report.patch = attempt.result, attempt.patch
        report.row = Row(
            task.id,
            result.status,
            None,
            result.answer,
            result.error,
            result.steps,
            result.usage,
            result.cost_usd,
        )
        if task.grade:
            report.row.passed = await run.grade(task.grade, result.answer)
        with contextlib.suppress(OSError):
            report.journal = run.journal_path.read_bytes()
