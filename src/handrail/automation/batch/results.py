"""The output folder, which is also what a second run reads to skip finished tasks."""

import contextlib
import fcntl
import os
from pathlib import Path

import msgspec

from handrail.automation.batch.attempt import Report, Row
from handrail.core.errors import HandrailError
from handrail.workspace.textfile import write_atomically

FINISHED = {"done", "checks_failed", "limit"}


class Results:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._path = folder / "results.jsonl"
        try:
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # until the process ends
        except BlockingIOError:
            raise HandrailError(f"Another batch is writing to {folder}.") from None
        self.rows: dict[str, Row] = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(msgspec.DecodeError):  # torn by a crash
                row = msgspec.json.decode(line, type=Row)
                self.rows[row.id] = row
        self._rewrite()

    @property
    def spent(self) -> float:
        return sum(row.cost_usd or 0 for row in self.rows.values())

    def is_finished(self, id: str) -> bool:
        return id in self.rows and self.rows[id].status in FINISHED

    def add(self, report: Report) -> None:
        """A task's cost includes that of its earlier attempts."""
        row = report.row
        if row.id in self.rows and row.cost_usd is not None:
            row.cost_usd += self.rows[row.id].cost_usd or 0
        write_atomically(self._folder / "patches" / f"{row.id}.patch", report.patch)
        write_atomically(self._folder / "journals" / f"{row.id}.jsonl", report.journal, 0o600)
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode(row) + b"\n")
        self.rows[row.id] = row

    def close(self, model: str) -> None:
        self._rewrite()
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

    def _rewrite(self) -> None:
        write_atomically(self._path, msgspec.json.Encoder().encode_lines(self.rows.values()))
