"""What the loop needs from a language model."""

from collections.abc import Sequence
from typing import Protocol

from handrail.core.events import Emit, discard
from handrail.core.messages import AssistantMessage, Message, ToolSchema


class Model(Protocol):
    @property
    def context_window(self) -> int: ...

    async def chat(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSchema] = (),
        *,
        system: str = "",
        emit: Emit = discard,
    ) -> AssistantMessage:
        """One whole reply, or `ModelError`. Deltas, retries and notices go to `emit`."""

    async def aclose(self) -> None: ...
