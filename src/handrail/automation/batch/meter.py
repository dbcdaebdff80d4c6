"""What a running task has spent, kept on Dask's scheduler so that it outlives the task's worker."""

from typing import Any

import distributed
import msgspec

from handrail.core.errors import HandrailError
from handrail.core.events import Charged, Event
from handrail.core.language import tr_both
from handrail.core.messages import AssistantMessage, ToolResult
from handrail.core.turn import Spending

Client = Any  # distributed has no annotations to speak of


def read_spending(client: Client, batch: str, task_id: str) -> Spending:
    """What a task has spent so far in this run of the batch."""
    return msgspec.convert(client.get_metadata([batch, task_id], {}), Spending)


class Meter:
    """A worker's count for one task. It goes on from where a killed worker's stopped."""

    def __init__(self, batch: str, task_id: str) -> None:
        self._client: Client = distributed.get_client()
        self._worker = distributed.get_worker()
        self._dask_key = self._worker.get_current_task()
        self._path = [batch, task_id]
        self.spent = read_spending(self._client, batch, task_id)

    def count(self, event: Event) -> None:
        """Record an event's cost. Raises once the batch has ended, since Dask cannot stop a running task."""
        if isinstance(event, AssistantMessage | Charged):
            self.spent.count(event)
            self._client.set_metadata(self._path, msgspec.to_builtins(self.spent))
        if isinstance(event, AssistantMessage | ToolResult):
            address = self._worker.address
            if self._dask_key not in self._client.processing([address]).get(address, ()):
                raise HandrailError(tr_both("The batch was stopped."))
