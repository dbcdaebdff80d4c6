"""Opening a store of format 1, in which a snapshot was a git tree of the files that were not ignored."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from handrail.core.reports import Remainder
from handrail.core.text import encodable
from handrail.workspace.checkpoints import records
from handrail.workspace.checkpoints.authorship import LEASE, stamp_at
from handrail.workspace.checkpoints.disk import Disk
from handrail.workspace.checkpoints.git import split
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.records import FORMAT, Record, Timeline
from handrail.workspace.checkpoints.snapshot import LINK, Change, Version


def migrate(folder: Path, timeline: Timeline, objects: Objects, disk: Disk, root: Path) -> None:
    """Convert the store, keeping each turn's changes for undo and redo. It can be repeated after a kill."""
    git = objects.git
    if (git.folder / "objects").exists() and not objects.linked.exists():
        (git.folder / "objects").rename(objects.linked)
    git.prepare()
    if direction := json.loads((folder / "timeline.json").read_bytes()).get("unfinished"):
        timeline.partial = (timeline.undone if direction == "undo" else timeline.done)[-1:]
    timeline.done += timeline.open
    timeline.kept = [*timeline.done, *reversed(timeline.undone)]
    for id in timeline.kept:
        path = folder / f"{id}.json"
        record, stored = records.load(path, Record), json.loads(path.read_bytes())
        if "tree" not in stored["before"]:
            continue
        if id in timeline.open:
            ended = stamp_at(folder, f"{id}.times") + LEASE
            record.changes = _changes_since(stored["before"], objects, disk)
            for change in record.changes:
                change.by_user = stamp_at(root, change.path) > ended
        else:
            gone = stored["before"]["uncovered"].keys() - stored["after"]["uncovered"].keys()
            record.lost = sorted(name for name in gone if name in stored["uncovered"])
        record.remainders = [Remainder("uncovered", encodable(name)) for name in stored["uncovered"]]
        record.turn = record.turn or id
        records.save(path, record)
    timeline.format, timeline.open = FORMAT, []
    shutil.rmtree(git.folder / "refs")
    (git.folder / "refs").mkdir()
    for path in (git.folder / "index", folder / "news"):
        path.unlink(missing_ok=True)


def _changes_since(snapshot: dict[str, Any], objects: Objects, disk: Disk) -> list[Change]:
    """What a turn that was killed did to the files that it found."""
    changes = []
    for line in split(objects.git("ls-tree", "-rz", snapshot["tree"])):
        about, _, path = os.fsdecode(line).partition("\t")
        kind, _, blob = about.split()
        mode = snapshot["modes"].get(path, snapshot["usual_modes"][kind == "100755"])
        before = Version(blob, LINK if kind == "120000" else mode)
        if (after := disk.version(path)) != before:
            changes.append(Change(path, before, disk.keep(path, after)))
    return changes
