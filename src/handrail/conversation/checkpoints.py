"""Listing the folder's checkpoints, showing one, and restoring files from one."""

from collections.abc import Sequence
from typing import NamedTuple

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.settings.table import Settings
from handrail.text import undo as says
from handrail.workspace.checkpoints.history import Checkpoints

USAGE = "list | show ID | restore ID [PATH...]"


class Report(NamedTuple):
    lines: list[str]
    diffs: tuple[str, ...] = ()
    ok: bool = True


def manage_checkpoints(settings: Settings, words: Sequence[str]) -> Report:
    """Do what follows `handrail checkpoints` or `/checkpoints`."""
    checkpoints = Checkpoints(settings)
    match words:
        case [] | ["list"]:
            lines = [says.checkpoint_line(info) for info in checkpoints.all()]
            return Report(lines or [tr("There are no checkpoints in this folder.")])
        case ["show", id]:
            info = checkpoints.show(id)
            lines = [says.checkpoint_line(info), *says.remainder_lines(info.remainders)]
            return Report(lines, tuple(checkpoints.diff(info.id).values()))
        case ["restore", id, *paths]:
            restored = checkpoints.restore(id, paths)
            return Report(says.restore_lines(restored), ok=not restored.left)
    raise SettingsError(tr("checkpoints takes: {usage}", usage=USAGE))
