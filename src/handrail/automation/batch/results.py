"""The output folder, which is also what a second run reads to skip finished tasks."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from handrail.automation.batch.worker import Report, Row
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.core.redaction import Redactor
from handrail.core.turn import Spending
from handrail.workspace.textfile import write_atomically

FINISHED = {"done", "checks_failed", "unproven", "limit"}


class Results:
    """Each task's row and files.

    While a batch runs, spending.jsonl holds the running tasks' totals, so that no kill can lose them.
    """

    def __init__(self, folder: Path, redact: Redactor) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._redact = redact
        self._path = folder / "results.jsonl"
        self._spending_path = folder / "spending.jsonl"
        try:
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # until the process ends
        except BlockingIOError:
            raise HandrailError(tr("Another batch is writing to {folder}.", folder=folder)) from None
        self.rows = {row.id: row for row in _read(self._path)}
        self._totals = {row.id: row for row in _read(self._spending_path)}
        self._settle()

    @property
    def spent(self) -> float:
        return sum(row.cost_usd or 0 for row in self.rows.values())

    def is_finished(self, id: str) -> bool:
        return id in self.rows and self.rows[id].status in FINISHED

    def charge(self, id: str, spent: Spending) -> None:
        """Record what a running task has spent in this run, on top of its earlier ones."""
        if spent == Spending():
            return
        earlier = self.rows.get(id) or Row(id, "")
        cost = None if spent.cost_usd is None else spent.cost_usd + (earlier.cost_usd or 0)
        total = Row(id, "interrupted", usage=earlier.usage + spent.usage, cost_usd=cost)
        if total != self._totals.get(id):
            self._totals[id] = total
            _append(self._spending_path, total)

    def add(self, report: Report) -> Row:
        """Store how a task ended, with all that was charged to it."""
        self._redact.refresh()
        row = self._redact.throughout(report.row)
        if total := self._totals.get(row.id) or self.rows.get(row.id):
            row.usage, row.cost_usd = total.usage, total.cost_usd
        write_atomically(self._folder / "patches" / f"{row.id}.patch", report.patch)
        write_atomically(self._folder / "journals" / f"{row.id}.jsonl", report.journal, 0o600)
        _append(self._path, row)
        self.rows[row.id] = row
        return row

    def close(self, model: str) -> None:
        """Leave one row a task, and write the predictions."""
        self._settle()
        patches = {id: self._folder / "patches" / f"{id}.patch" for id in self.rows}
        predictions = [
            {
                "instance_id": id,
                "model_name_or_path": model,
                "model_patch": path.read_bytes().decode(errors="replace"),
            }
            for id, path in patches.items()
            if path.exists()
        ]
        write_atomically(self._folder / "predictions.jsonl", msgspec.json.Encoder().encode_lines(predictions))

    def _settle(self) -> None:
        """Give an `interrupted` row to each task that spent more than its row says."""
        for id, total in self._totals.items():
            if id not in self.rows or total.tokens > self.rows[id].tokens:
                self.rows[id] = total
        write_atomically(self._path, msgspec.json.Encoder().encode_lines(self.rows.values()))
        self._spending_path.unlink(missing_ok=True)
        self._totals = {}


def _read(path: Path) -> Iterator[Row]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(msgspec.DecodeError):  # torn by a crash
            yield msgspec.json.decode(line, type=Row)


def _append(path: Path, row: Row) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(row) + b"\n")
