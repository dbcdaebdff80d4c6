"""`handrail batch`: the progress bar and the closing table."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from handrail.automation.batch.attempt import Row
from handrail.automation.batch.dispatch import connect, dispatch
from handrail.automation.batch.results import Results
from handrail.automation.batch.tasks import read_tasks
from handrail.core.errors import SettingsError
from handrail.llm.client import LLMClient
from handrail.settings.table import Settings
from handrail.text.printing import say
from handrail.text.wording import money


def run(
    settings: Settings, path: Path, out: Path, workers: int, scheduler: str | None, total_cost: float | None
) -> int:
    tasks, llm = read_tasks(path), LLMClient(settings)
    if (total_cost or settings.max_cost) and not llm.price_known:
        raise SettingsError(f"A cost limit needs the price of {llm.name}. Give it with --price IN,OUT.")
    if settings.model == "local" and not scheduler:
        from handrail.llm import embedded

        embedded.download(settings)
    results, console = Results(out), Console(stderr=True)
    waiting = [task for task in tasks if not results.is_finished(task.id)]
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        disable=not console.is_terminal,
    )
    progress = bar.add_task("Tasks", total=len(tasks), completed=len(tasks) - len(waiting))
    try:
        if waiting:
            with connect(scheduler, min(workers, len(waiting))) as (client, capacity), bar:
                for report in dispatch(
                    client, capacity, waiting, settings, (total_cost or math.inf) - results.spent
                ):
                    results.add(report)
                    say(f"{report.row.id}: {_outcome(report.row)}. {report.row.error or ''}".strip())
                    bar.advance(progress)
    finally:
        results.close(llm.name)
    rows = [results.rows.get(task.id) or Row(task.id, "not_started") for task in tasks]
    Console().print(_table(rows))
    statuses = {row.status for row in rows}
    return 3 if statuses & {"over_budget", "not_started"} else int(statuses != {"done"})


def _outcome(row: Row) -> str:
    return row.status + {None: "", True: ", passed", False: ", not passed"}[row.passed]


def _table(rows: Sequence[Row]) -> Table:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[_outcome(row)].append(row)
    table = Table("outcome", "tasks", "steps", "tokens", "cost", box=None)
    for name, group in [*sorted(groups.items()), ("all", list(rows))]:
        tokens = sum(row.usage.input_tokens + row.usage.output_tokens for row in group)
        cost = None if any(row.cost_usd is None for row in group) else sum(row.cost_usd or 0 for row in group)
        table.add_row(
            name, str(len(group)), f"{sum(row.steps for row in group):,}", f"{tokens:,}", money(cost)
        )
    return table
