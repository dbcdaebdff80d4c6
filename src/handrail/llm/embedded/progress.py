"""The download's progress bar."""

import contextlib
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console

from handrail.core.language import tr
from handrail.llm.embedded.worker import Progress, Report


@contextlib.contextmanager
def progress_bar() -> Iterator[Report]:
    """One bar a stage on a terminal; elsewhere, a line for each tenth."""
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    tasks: dict[str, bars.TaskID] = {}
    printed: set[str] = set()

    def show(progress: Progress) -> None:
        stage, done, total = tr(progress.stage), progress.done, progress.total
        if total and console.is_terminal:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=total, completed=done)
            bar.update(tasks[stage], completed=done)
        elif (line := f"{stage}: {10 * done // total * 10}%" if total else stage) not in printed:
            printed.add(line)
            console.print(line, markup=False, highlight=False, soft_wrap=True)

    with bars.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        yield show
