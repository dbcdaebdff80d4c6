"""Handing tasks to a Dask cluster, within a budget."""

import contextlib
import functools
import logging
import math
import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import distributed
import msgspec

from handrail.automation.batch.attempt import Report, Row, packed, work
from handrail.automation.batch.tasks import Task
from handrail.core.errors import HandrailError
from handrail.settings.providers import PROVIDER_VARIABLES
from handrail.settings.table import Settings

ONLY_HERE = {"add_dirs", "read_dirs", "chromium"}
Client = Any  # distributed has no annotations to speak of


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[tuple[Client, Callable[[], int]]]:
    """The cluster, and how many tasks it takes at a time."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    if scheduler is None:
        processes = min(workers, os.cpu_count() or 1)
        threads = math.ceil(workers / processes)
        quiet: dict[str, Any] = {
            "dashboard_address": None,
            "silence_logs": logging.CRITICAL,
            "memory_limit": 0,
        }
        with (
            dask.config.set({"distributed.worker.profile.enabled": False}),
            distributed.LocalCluster(
                n_workers=processes, threads_per_worker=threads, host="127.0.0.1", **quiet
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client, lambda: workers
        return
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise HandrailError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client, lambda: max(sum(client.nthreads().values()), 1)


def dispatch(
    client: Client, capacity: Callable[[], int], tasks: Sequence[Task], settings: Settings, budget: float
) -> Iterator[Report]:
    """Each running task holds a share of what is left of `budget`, so that together they stay within it."""
    options = {
        name: msgspec.to_builtins(getattr(settings, name)) for name in settings.origins.keys() - ONLY_HERE
    }
    names = PROVIDER_VARIABLES | {own.key_variable for own in settings.providers.values()}
    variables = {name: value for name, value in settings.environ.items() if name in names}
    source_of = functools.lru_cache(8)(packed)
    waiting = deque(tasks)
    running: dict[Any, tuple[Task, float]] = {}
    while (waiting and budget > 0) or running:
        free = capacity() - len(running)
        unreserved = budget - sum(share for _, share in running.values() if math.isfinite(share))
        for task in [waiting.popleft() for _ in range(min(free, len(waiting)) if unreserved > 1e-9 else 0)]:
            share = min(unreserved / min(free, len(tasks)), settings.max_cost or math.inf)
            try:
                source = source_of(task.repo, task.ref) if task.is_local else b""
            except HandrailError as error:
                yield Report(Row(task.id, "failed", error=str(error)))
                continue
            limited = options | {"max_cost": share} if math.isfinite(share) else options
            running[client.submit(work, task, source, limited, variables, pure=False)] = task, share
        if not running and unreserved <= 1e-9:
            return
        for future in _finished(running):
            report = _report(future, *running.pop(future), settings.max_cost)
            budget -= report.row.cost_usd or 0
            yield report


def _finished(running: dict[Any, Any]) -> list[Any]:
    """Waits up to a second, after which the cluster may have grown."""
    deadline = time.monotonic() + 1
    while running and time.monotonic() < deadline and not any(future.done() for future in running):
        time.sleep(0.02)
    return [future for future in running if future.done()]


def _report(future: Any, task: Task, share: float, max_cost: float | None) -> Report:
    try:
        report: Report = future.result()
    except Exception as error:  # its workers kept dying, or lack handrail
        return Report(Row(task.id, "failed", error=f"{type(error).__name__}: {error}"))
    if report.row.status == "limit" and share != max_cost and (report.row.cost_usd or 0) >= share:
        report.row.status = "over_budget"
    return report
