"""One task, on whichever machine Dask chose. All that it needs arrives as arguments."""

import asyncio
import contextlib
import io
import os
import shutil
import time
import zipfile
from pathlib import Path
from typing import Any

import msgspec

from handrail.automation.batch.meter import Meter
from handrail.automation.batch.tasks import Task
from handrail.automation.unattended import carry_out, grade
from handrail.conversation.conversation import Conversation
from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.core.messages import Usage, UserMessage
from handrail.settings.load import load_settings
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.workspace.worktrees.origin import Origin

BRANCH = "main"


class Row(msgspec.Struct):
    """A line of results.jsonl. `passed` is None without a `grade`. Usage and cost are those of all tries."""

    id: str
    status: str
    passed: bool | None = None
    answer: str = ""
    error: str | None = None
    steps: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens


class Report(msgspec.Struct):
    """All that a task leaves behind."""

    row: Row
    patch: bytes = b""
    journal: bytes = b""


def packed(repo: str, ref: str) -> bytes:
    """A zip archive of a local repository's one commit, since the worker may not share this disk."""
    with TemporaryFolder() as folder:
        origin = Origin(folder / "origin", os.environ)
        origin.take_folder(Path(repo), ref or "HEAD", BRANCH)
        return Path(shutil.make_archive(str(folder / "packed"), "zip", folder, "origin")).read_bytes()


def run_task(
    batch: str, task: Task, source: bytes, options: dict[str, Any], variables: dict[str, str]
) -> Report:
    """Run a task in a fresh copy. What a killed worker spent on it comes off its `max_cost`."""
    started, report, meter = time.monotonic(), Report(Row(task.id, "failed")), Meter(batch, task.id)
    if limit := options.get("max_cost"):
        left = limit - (meter.spent.cost_usd or 0)
        if left <= 0:
            reason = tr_both("Stopped at the limit of ${limit:g} (--max-cost).", limit=limit)
            return Report(Row(task.id, "limit", error=reason))
        options = options | {"max_cost": left}
    with TemporaryFolder() as folder:
        try:
            origin = _unpacked(task, source, folder)
            own = {name: value for name in ("setup", "check", "attempts") if (value := getattr(task, name))}
            files = origin.check_out(BRANCH, folder / "work")
            settings = load_settings(files, environ=dict(os.environ) | variables, **options | own)
            settings = msgspec.structs.replace(settings, check_is_required="check" in own)
            settings = origin.enter(_isolated(settings, folder), folder / "work")
            asyncio.run(_run(task, origin, settings, meter, report))
        except (HandrailError, OSError) as error:
            report.row.error = str(error)
    report.row.seconds = round(time.monotonic() - started, 1)
    return report


def _unpacked(task: Task, source: bytes, folder: Path) -> Origin:
    if source:
        zipfile.ZipFile(io.BytesIO(source)).extractall(folder)
    origin = Origin(folder / "origin", os.environ)
    if not source:  # one commit only, so that the history cannot give the answer away
        origin.fetch(task.repo, task.ref or "HEAD", BRANCH, "--depth=1")
    return origin


def _isolated(settings: Settings, folder: Path) -> Settings:
    """`settings` with a state folder of its own, so that no task sees another's memory."""
    (folder / "state").mkdir()
    (folder / "state/models").symlink_to(settings.home / "models")
    return msgspec.structs.replace(settings, home=folder / "state", keep_jobs=False)


async def _run(task: Task, origin: Origin, settings: Settings, meter: Meter, report: Report) -> None:
    async with Conversation(settings) as conversation:
        outcome = await carry_out(conversation, origin, UserMessage(task.task), meter.count)
        result, report.patch = outcome.result, outcome.patch
        report.row = Row(task.id, result.status, None, result.answer, result.error, result.steps)
        if task.grade:
            report.row.passed = await grade(conversation, task.grade, result.answer)
        with contextlib.suppress(OSError):
            report.journal = conversation.runtime.journal.path.read_bytes()
