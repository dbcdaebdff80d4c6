"""`handrail storage`: showing what is stored, and freeing what the user chooses."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.text import encodable
from handrail.project.holdings import OF_A_PROJECT, SHARED, Holding, holdings, own_size, set_aside, unused
from handrail.project.journals import Journals
from handrail.settings.table import Settings
from handrail.settings.temporary import remove_tree
from handrail.text.storage import Row, overview
from handrail.workspace.worktrees.places import source_of

DAY = 86_400


def show_storage(settings: Settings) -> Iterator[str]:
    found = holdings(settings.home)
    shared = {kind: _size(each for each in found if each.kind == kind) for kind in SHARED}
    projects = {each.project for each in found if each.project}
    rows = [
        _row(settings, project, [each for each in found if each.project == project]) for project in projects
    ]
    return overview(settings.home, own_size(settings.home), shared, rows)


def choose(
    settings: Settings, kinds: Sequence[str], projects: Sequence[str], everywhere: bool, days: float
) -> list[Holding]:
    """What `free` names. With no project named, it is this folder's.

    Worktrees count only once their project's folder is gone, since `worktree remove` is more careful.
    """
    if not kinds:
        raise SettingsError(tr("Name what to free: caches, models, checkpoints, conversations or worktrees."))
    for name in projects:
        if name not in (path.name for path in settings.home.glob("projects/*")):
            raise SettingsError(tr("No project is named {name}. `handrail storage` lists them.", name=name))

    def is_named(holding: Holding) -> bool:
        if holding.project is None:
            return True
        if holding.kind == "worktrees" and _is_there(settings, holding.project):
            return False
        # A git worktree shares its project's conversations, and has checkpoints of its own.
        own = settings.project_dir if holding.kind == "conversations" else settings.workspace_dir
        return everywhere or holding.project.name in (projects or [own.name])

    old = (each for each in holdings(settings.home) if each.used <= time.time() - days * DAY)
    return [each for each in old if each.kind in kinds and is_named(each)]


def free(chosen: Iterable[Holding]) -> tuple[list[Holding], list[Holding]]:
    """Return what was removed, and what was left because it is in use."""
    removed, in_use = [], []
    for holding in chosen:
        try:
            with unused(holding):
                folder = set_aside(holding)
        except BlockingIOError:
            in_use.append(holding)
            continue
        except FileNotFoundError:
            continue
        if folder:
            remove_tree(folder)
        removed.append(holding)
    return removed, in_use


def _is_there(settings: Settings, project: Path) -> bool:
    """Whether the project's folder is known to exist. This one may have been renamed since it was last opened."""
    return project == settings.workspace_dir or os.path.isdir(source_of(project))


def _row(settings: Settings, project: Path, found: list[Holding]) -> Row:
    sizes = [_size(each for each in found if each.kind == kind) for kind in OF_A_PROJECT]
    journals = Journals(project)
    latest_first = sorted(
        (each for each in found if each.path.suffix == ".jsonl"), key=lambda each: -each.used
    )
    starts = (journals.last_start(each.path.stem) for each in latest_first)
    # A linked git worktree keeps its conversations here too.
    own = (each for each in starts if each and not each.worktree and each.root in ("", project.name))
    folder = next((each.workspace for each in own), "") or source_of(project)
    if project == settings.workspace_dir:
        folder = encodable(str(settings.workdir))
    return Row(project.name, sizes, max(each.used for each in found), folder)


def _size(found: Iterable[Holding]) -> int:
    return sum(each.size for each in found)
