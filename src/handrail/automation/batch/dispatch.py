"""Handing tasks to a Dask cluster, within a budget."""

import contextlib
import functools
import logging
import math
import os
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import dask
import distributed
import msgspec

from handrail.automation.batch.meter import Client, read_spending
from handrail.automation.batch.results import Results
from handrail.automation.batch.tasks import Task
from handrail.automation.batch.worker import Report, Row, packed, run_task
from handrail.conversation.resuming import full_model_name, with_model
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.core.secrets import secrets_in_table
from handrail.llm.endpoint import Endpoint, resolve
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder

ONLY_HERE = {"add_dirs", "read_dirs", "chromium", "hooks"}
Future = Any
POLL_SECONDS = 0.1
ROUNDING = 1e-9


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
            TemporaryFolder() as folder,
            dask.config.set(
                {"distributed.worker.profile.enabled": False, "temporary-directory": str(folder)}
            ),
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
        raise HandrailError(
            tr("No Dask scheduler answers at {scheduler}: {error}", scheduler=scheduler, error=error)
        ) from None
    except (TypeError, RuntimeError) as error:  # how Dask reports missing certificates, and refuses plain TCP
        raise HandrailError(
            tr(
                "{scheduler} does not fit Dask's settings under distributed.comm: {error}",
                scheduler=scheduler,
                error=error,
            )
        ) from None
    with client:
        yield client, lambda: max(sum(client.nthreads().values()), 1)


def servers_with_secrets(settings: Settings) -> list[str]:
    """The MCP servers that a separate cluster is not told of."""
    servers = settings.mcp_servers.items()
    return [name for name, server in servers if any(secrets_in_table(server, is_private=True))]


def for_workers(settings: Settings) -> tuple[dict[str, Any], dict[str, str]]:
    """The options and variables that a task needs. Of the models' keys, they hold only those in use."""
    own = resolve(settings)
    others = (full_model_name(settings, own.name, name) for name in settings.attempt_models)
    endpoints = [own, *(resolve(with_model(settings, name)) for name in others)]
    options = {
        name: msgspec.to_builtins(getattr(settings, name)) for name in settings.origins.keys() - ONLY_HERE
    }
    used = {endpoint.provider.name for endpoint in endpoints}
    options["providers"] = {name: each for name, each in options.get("providers", {}).items() if name in used}
    options["attempts"] = settings.attempts
    if settings.api_key != own.key:
        options.pop("api_key", None)
    return options, {name: value for each in endpoints for name, value in _variables(settings, each).items()}


def _variables(settings: Settings, endpoint: Endpoint) -> dict[str, str]:
    provider = endpoint.provider
    names = (provider.url_variable, provider.model_variable, endpoint.key_source)
    variables = {name: settings.environ[name] for name in names if name in settings.environ}
    # A variable that is overridden may still pick the provider.
    if endpoint.key_source not in provider.key_variables:
        variables |= {name: endpoint.key for name in provider.key_variables if settings.environ.get(name)}
    return variables


class Dispatcher:
    """Runs tasks, and keeps `results` up to date with what they spend.

    Each running task holds a share of what is left of the budget, so that together they stay within it.
    """

    def __init__(
        self, client: Client, capacity: Callable[[], int], settings: Settings, results: Results
    ) -> None:
        self._client, self._capacity, self._results = client, capacity, results
        self._max_cost = settings.max_cost or math.inf
        self._options, self._variables = for_workers(settings)
        self._packed = functools.lru_cache(8)(packed)
        self._batch = f"handrail-{uuid.uuid4().hex}"
        self._running: dict[Future, tuple[Task, float]] = {}

    def run(self, tasks: Sequence[Task], budget: float) -> Generator[Row, None, None]:
        """Yield each task's row as it ends. Tasks for which no money is left are not started."""
        waiting = deque(tasks)
        try:
            while self._running or (waiting and budget > ROUNDING):
                free = self._capacity() - len(self._running)
                while waiting and free > 0 and (left := budget - self._reserved()) > ROUNDING:
                    task = waiting.popleft()
                    share = min(left / min(free, len(waiting) + 1), self._max_cost)
                    try:
                        self._submit(task, share)
                    except HandrailError as error:
                        yield self._results.add(Report(Row(task.id, "failed", error=str(error))))
                    else:
                        free -= 1
                for future in self._finished():
                    report, cost = self._collect(future)
                    budget -= cost
                    yield self._results.add(report)
        finally:
            with contextlib.suppress(OSError):  # the scheduler may be what failed
                self._client.cancel(list(self._running))
                self._record_spending()
                self._client.set_metadata([self._batch], {})

    def _reserved(self) -> float:
        return sum(share for _, share in self._running.values() if math.isfinite(share))

    def _submit(self, task: Task, share: float) -> None:
        source = self._packed(task.repo, task.ref) if task.is_local else b""
        options = self._options | {"max_cost": share} if math.isfinite(share) else self._options
        future = self._client.submit(
            run_task, self._batch, task, source, options, self._variables, pure=False
        )
        self._running[future] = task, share

    def _finished(self) -> list[Future]:
        """The tasks that end within a second, after which the cluster may have grown."""
        deadline = time.monotonic() + 1
        while True:
            finished = [future for future in self._running if future.done()]
            self._record_spending()
            if finished or not self._running or time.monotonic() > deadline:
                return finished
            time.sleep(POLL_SECONDS)

    def _record_spending(self) -> None:
        for task, _ in self._running.values():
            self._results.charge(task.id, read_spending(self._client, self._batch, task.id))

    def _collect(self, future: Future) -> tuple[Report, float]:
        """A finished task's report, and what it cost in this run."""
        task, share = self._running.pop(future)
        cost = read_spending(self._client, self._batch, task.id).cost_usd or 0
        try:
            report: Report = future.result()
        except Exception as error:  # its workers kept dying, or lack handrail
            report = Report(Row(task.id, "failed", error=f"{type(error).__name__}: {error}"))
        if report.row.status == "limit" and share < self._max_cost and cost >= share - ROUNDING:
            report.row.status = "over_budget"
        return report, cost
