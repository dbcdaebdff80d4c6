"""`handrail storage`: showing what is stored, and freeing what the user chooses."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.project.holdings import OF_A_PROJECT, SHARED, Holding, holdings, own_size, unused
from handrail.project.journals import Journals
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.text.storage import Row, overview
from handrail.workspace.worktrees.places import source_of

DAY = 86_400


def show_storage(settings: Settings) -> Iterator[str]:
    found = holdings(settings.home)
    shared = {kind: _size(each for each in found if each.kind == kind) for kind in SHARED}
    projects = {each.project for each in found if each.project}
    rows = [_row(project, [each for each in found if each.project == project]) for project in projects]
    return overview(settings.home, own_size(settings.home), shared, rows)


def choose(
    settings: Settings, kinds: Sequence[str], projects: Sequence[str], everywhere: bool, days: float
) -> list[Holding]:
    """What `free` names. With no project named, it is this folder's."""
    if not kinds:
        raise SettingsError(tr("Name what to free: caches, models, checkpoints or conversations."))
    for name in projects:
        if name not in (path.name for path in settings.home.glob("projects/*")):
            raise SettingsError(tr("No project is named {name}. `handrail storage` lists them.", name=name))
    names = projects or (settings.project_dir.name, settings.workspace_dir.name)
    return [
        each
        for each in holdings(settings.home)
        if each.kind in kinds
        and each.used <= time.time() - days * DAY
        and (everywhere or each.project is None or each.project.name in names)
    ]


def free(settings: Settings, chosen: Iterable[Holding]) -> tuple[list[Holding], list[Holding]]:
    """Return what was removed, and what was left because it is in use."""
    removed, in_use = [], []
    # Each is first moved aside whole, so that a kill leaves none half removed.
    with TemporaryFolder(private_dir(settings.home)) as grave:
        for number, holding in enumerate(chosen):
            try:
                with unused(holding):
                    holding.path.rename(grave / str(number))
                removed.append(holding)
            except BlockingIOError:
                in_use.append(holding)
            except FileNotFoundError:
                continue
    return removed, in_use


def _row(project: Path, found: list[Holding]) -> Row:
    sizes = [_size(each for each in found if each.kind == kind) for kind in OF_A_PROJECT]
    journals = Journals(project)
    latest_first = sorted(
        (each for each in found if each.path.suffix == ".jsonl"), key=lambda each: -each.used
    )
    starts = (journals.last_start(each.path.stem) for each in latest_first)
    folder = next((each.workspace for each in starts if each and not each.worktree), "") or source_of(project)
    return Row(project.name, sizes, max(each.used for each in found), folder)


def _size(found: Iterable[Holding]) -> int:
    return sum(each.size for each in found)
