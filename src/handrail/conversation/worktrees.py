"""Listing the project's worktrees, and showing, applying or removing one."""

from collections.abc import Callable, Sequence
from pathlib import Path

from handrail.build import enter_worktree as enter_worktree
from handrail.conversation.checkpoints import Report
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.language import tr
from handrail.core.text import encodable
from handrail.project.holdings import own_size
from handrail.settings.table import Settings
from handrail.text import worktrees as says
from handrail.workspace.worktrees.merge import Conflict
from handrail.workspace.worktrees.places import Place, in_worktree, is_in_use, names
from handrail.workspace.worktrees.worktree import Worktree

USAGE = "list | diff NAME | apply NAME | remove NAME"


def make_worktree(settings: Settings, name: str, tell: Callable[[str], object]) -> None:
    """Make it unless it exists. `tell` gets the progress, if that takes long."""
    in_worktree(settings, name, True, tell)


def unapplied_work(settings: Settings, name: str) -> str:
    """What removing the worktree would lose, as a question. Empty if nothing."""
    try:
        worktree = Worktree.named(settings, name)
        work = worktree.work()
        paths = [*(change.path for change in work.file_changes()), *work.left]
        has_commits = worktree.has_own_commits()
    except (HandrailError, OSError) as error:
        Place.load(settings, name)
        return tr(
            "The worktree {name} may have changes that were not applied: {error}", name=name, error=error
        )
    return says.loss(name, paths, has_commits) if paths or has_commits else ""


def manage_worktrees(settings: Settings, words: Sequence[str]) -> Report:
    """Do what follows `handrail worktree` or `/worktree`. Ask about `unapplied_work` before a `remove`."""
    match words:
        case [] | ["list"]:
            return Report(says.table([_row(settings, name) for name in names(settings)]))
        case ["diff", name]:
            work = Worktree.named(settings, name).work()
            diffs = tuple(work.diffs().values())
            return Report([*([] if diffs else [says.nothing_new(name)]), *says.left_behind(work.left)], diffs)
        case ["apply", name]:
            worktree = Worktree.named(settings, name)
            try:
                changes, left, commits = worktree.apply(f"worktree apply {name}")
            except Conflict as conflict:
                how = tr(
                    "Make those lines the same in the workspace and in {path}, or take back one side's change. "
                    "Then apply again.",
                    path=encodable(str(worktree.path)),
                )
                raise HandrailError(f"{conflict}\n{how}") from None
            lines = [*says.applied(name, changes, commits.branch), *says.commits_refused(commits.damage)]
            return Report([*lines, *says.left_behind(left)])
        case ["remove", name]:
            Place.remove(settings, name)
            return Report([tr("Removed the worktree {name}.", name=name)])
    raise SettingsError(tr("worktree takes: {usage}", usage=USAGE))


def _row(settings: Settings, name: str) -> tuple[str, float, int, str, Path]:
    place = Place.load(settings, name)
    copy = place.copy(settings)
    try:
        worktree = Worktree.named(settings, name)
        count = len(worktree.work().file_changes())
        state = says.state(count, worktree.has_own_commits(), worktree.was_applied, is_in_use(copy.folder))
    except (HandrailError, OSError):
        state = tr("damaged")
    return name, place.created, own_size(copy.folder), state, copy.path
