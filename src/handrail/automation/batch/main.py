"""`handrail batch`: the progress bar and the closing table."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from handrail.automation.batch.dispatch import Dispatcher, connect, servers_with_secrets
from handrail.automation.batch.results import Results
from handrail.automation.batch.tasks import read_tasks
from handrail.automation.batch.worker import Row
from handrail.core.errors import SettingsError
from handrail.core.events import EXIT_CODES
from handrail.core.language import tr
from handrail.llm.client import LLMClient
from handrail.safety.secrets import redactor_for
from handrail.settings.table import Settings
from handrail.settings.trust import require_known_versions
from handrail.text.printing import say
from handrail.text.wording import STATUSES, money

OUT_OF_MONEY = {"over_budget", "not_started", "interrupted"}
"""A whole run leaves these statuses only for want of money."""


def run(
    settings: Settings, path: Path, out: Path, workers: int, scheduler: str | None, total_cost: float | None
) -> int:
    """Run the tasks that `out` does not hold as finished, and return the exit code."""
    require_known_versions(settings)
    tasks, llm = read_tasks(path), LLMClient(settings)
    if (total_cost or settings.max_cost) and not llm.price_known:
        raise SettingsError(
            tr("A cost limit needs the price of {name}. Give it with --price IN,OUT.", name=llm.name)
        )
    if settings.model == "local" and not scheduler:
        from handrail.llm import embedded

        embedded.download(settings)
    results, console = Results(out, redactor_for(settings)), Console(stderr=True)
    if scheduler and (kept := servers_with_secrets(settings)):
        console.print(
            tr("MCP servers whose settings hold a secret stay here: {names}.", names=", ".join(kept)),
            markup=False,
        )
        servers = {name: server for name, server in settings.mcp_servers.items() if name not in kept}
        settings = replace(settings, mcp_servers=servers)
    waiting = [task for task in tasks if not results.is_finished(task.id)]
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        disable=not console.is_terminal,
    )
    progress = bar.add_task(tr("Tasks"), total=len(tasks), completed=len(tasks) - len(waiting))
    budget = (total_cost or math.inf) - results.spent
    try:
        if waiting and budget > 0:
            with (
                connect(scheduler, min(workers, len(waiting))) as (client, capacity),
                contextlib.closing(
                    Dispatcher(client, capacity, settings, results).run(waiting, budget)
                ) as ended,
                bar,
            ):
                for row in ended:
                    say(f"{row.id}: {_outcome(row)}. {tr(row.error or '')}".strip())
                    bar.advance(progress)
    finally:
        results.close(llm.name)
        rows = [results.rows.get(task.id) or Row(task.id, "not_started") for task in tasks]
        Console().print(_table(rows))
    statuses = {row.status for row in rows}
    if statuses & OUT_OF_MONEY:
        return EXIT_CODES["limit"]
    return EXIT_CODES["done" if statuses == {"done"} else "failed"]


def _outcome(row: Row) -> str:
    status = tr(STATUSES[row.status])
    if row.passed is None:
        return status
    return tr("{status}, passed", status=status) if row.passed else tr("{status}, not passed", status=status)


def _table(rows: Sequence[Row]) -> Table:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[_outcome(row)].append(row)
    table = Table(tr("outcome"), tr("tasks"), tr("steps"), tr("tokens"), tr("cost"), box=None)
    for name, group in [*sorted(groups.items()), (tr("all"), list(rows))]:
        tokens = sum(row.tokens for row in group)
        cost = None if any(row.cost_usd is None for row in group) else sum(row.cost_usd or 0 for row in group)
        table.add_row(
            name, str(len(group)), f"{sum(row.steps for row in group):,}", f"{tokens:,}", money(cost)
        )
    return table
