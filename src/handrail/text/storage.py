"""What `handrail storage` says."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from handrail.core.language import tr, tr_later, tr_n
from handrail.core.text import encodable, printable
from handrail.project.holdings import OF_A_PROJECT, Holding, Kind
from handrail.text.columns import columns, padded

KINDS: dict[Kind, str] = {
    "caches": tr_later("caches"),
    "models": tr_later("models"),
    "conversations": tr_later("conversations"),
    "checkpoints": tr_later("checkpoints"),
    "worktrees": tr_later("worktrees"),
    "denied": tr_later("moved aside"),
}


class Row(NamedTuple):
    project: str
    sizes: list[int]
    used: float
    folder: str


def size(count: int) -> str:
    for unit, amount in (("GB", 1e9), ("MB", 1e6)):
        if count >= amount:
            return f"{count / amount:.1f} {unit}"
    return f"{count / 1e3:.0f} KB"


def overview(home: Path, total: int, shared: Mapping[Kind, int], rows: list[Row]) -> Iterator[str]:
    yield tr("{folder} holds {size}.", folder=encodable(str(home)), size=size(total))
    yield ""
    yield from _table([[tr(KINDS[kind]), size(count)] for kind, count in shared.items()])
    if rows:
        yield ""
        heading = [tr("project"), *(tr(KINDS[kind]) for kind in OF_A_PROJECT), tr("last used"), tr("folder")]
        yield from _table([heading, *map(_cells, sorted(rows, key=lambda row: -sum(row.sizes)))])
    yield ""
    yield tr("To free some: handrail storage free KIND. For a worktree: handrail worktree remove NAME.")
    yield tr("For the worktrees of a deleted project: handrail storage free worktrees --project NAME.")
    yield tr("What a deny rule moved aside is yours to look at or delete, in projects/NAME/denied.")


def _cells(row: Row) -> list[str]:
    folder = row.folder
    if folder and not os.path.isdir(folder):
        folder = tr("{folder} (moved or deleted)", folder=folder)
    day = time.strftime("%Y-%m-%d", time.localtime(row.used))
    return [printable(encodable(row.project)), *map(size, row.sizes), day, printable(folder)]


def _table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(padded, row, widths)).rstrip() for row in rows)


def losses(chosen: Sequence[Holding]) -> list[str]:
    """What freeing these would lose for good. Caches and models come back by themselves."""
    lines = []
    for project in dict.fromkeys(each.project for each in chosen if each.project):
        own = [each for each in chosen if each.project == project]
        lines += [printable(encodable(f"{project.name}: {line}")) for line in _lost_in_project(own)]
    return lines


def _lost_in_project(chosen: Sequence[Holding]) -> Iterator[str]:
    if talks := sum(each.path.suffix == ".jsonl" for each in chosen):
        yield tr_n("{n} conversation will be deleted.", "{n} conversations will be deleted.", talks)
    if any(each.kind == "checkpoints" for each in chosen):
        yield tr(
            "Past turns can no longer be undone or shown. Stored attempts go too, and so do edits of yours that an "
            "undo overwrote."
        )
    for each in chosen:
        if each.kind == "worktrees":
            yield tr(
                "The worktree in {path} will be deleted, with any work that was not applied.", path=each.path
            )


def freed(removed: Sequence[Holding], in_use: Sequence[Holding]) -> Iterator[str]:
    yield tr("Freed {size}.", size=size(sum(each.size for each in removed)))
    for each in in_use:
        yield tr("{path} stays, since a running handrail uses it.", path=printable(encodable(str(each.path))))
