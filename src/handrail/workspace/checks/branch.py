"""The proof of a whole branch. It is made afresh, so that no turn's silenced test is forgotten by the next."""

import asyncio
import contextlib
from collections.abc import Sequence

from handrail.core.events import CheckRun, Notice
from handrail.core.language import tr
from handrail.core.reports import Gap
from handrail.core.turn import Turn
from handrail.settings.table import Settings
from handrail.text import checks as says
from handrail.workspace.checkpoints.spans import Span
from handrail.workspace.checks.comparing import Comparison, as_check
from handrail.workspace.checks.hook import refusals
from handrail.workspace.checks.running import CannotCompare, Run, Runner
from handrail.workspace.checks.sorting import Sorted
from handrail.workspace.copy import State
from handrail.workspace.workspace import Workspace


async def prove(
    settings: Settings,
    workspace: Workspace,
    span: Span,
    commands: Sequence[str],
    turn: Turn,
    *,
    afresh: bool = False,
) -> list[CheckRun]:
    """Run each check and its comparisons. What is remembered of a state is not run again, unless `afresh`."""
    if refused := await refusals(workspace.gate, commands, turn):
        return refused
    runner, checks = Runner(settings, workspace), []
    now = await asyncio.to_thread(State.of, runner.objects, span.now)
    earlier = {change.path: change.before for change in span.changes if change.fits_a_copy(span.now)}

    def earlier_gap() -> Gap | None:
        return "uncovered" if len(earlier) < len(span.changes) else None

    for command in commands:
        if afresh or (run := await asyncio.to_thread(runner.recall, command, now)) is None:
            turn.emit(Notice(tr(says.CHECKING, command=command)))
            run = await _run_now(runner, command, now)
            runner.remember(command, now, run)
        change = await asyncio.to_thread(Sorted, runner.objects, settings.workdir, now, earlier, command)
        comparison = Comparison(runner, as_check(command, run), run, change, settings.compare, turn.emit)
        await comparison.make(earlier_gap, is_final=True)
        checks.append(comparison.check)
    return checks


async def _run_now(runner: Runner, command: str, now: State) -> Run:
    """Run the check in a copy, since no checkpoint covers this run, unless a copy would have another path."""
    if runner.copies_stand_in:
        with contextlib.suppress(CannotCompare):
            return await runner.in_copy(command, now, keeps_log=True)
    return await runner.here(command)
