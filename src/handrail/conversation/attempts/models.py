"""Which model each attempt gets. Those with the same model share one connection."""

import itertools
from typing import Self

from msgspec.structs import replace

from handrail.build import make_client
from handrail.conversation.conversation import Conversation
from handrail.conversation.resuming import full_model_name, with_model
from handrail.core.model import Model
from handrail.llm.client import LLMClient
from handrail.settings.table import Settings


class Models:
    """`attempt_models` are dealt out in turn. Use it in `async with`, which closes the clients that it made."""

    def __init__(self, conversation: Conversation, count: int) -> None:
        settings, own, current = (
            conversation.settings,
            conversation.runtime.agent.llm,
            conversation.started.model,
        )
        wanted = [full_model_name(settings, current, name) for name in settings.attempt_models] or [current]
        self.names = list(itertools.islice(itertools.cycle(wanted), count))
        settings = replace(settings, effort=conversation.runtime.effort)
        self._others = {name: _client(settings, name) for name in {*self.names} - {current}}
        self._by_name: dict[str, Model] = {current: own, **self._others}
        clients = [each for each in self._by_name.values() if isinstance(each, LLMClient)]
        for earlier, later in itertools.combinations(clients, 2):
            later.share_rate_limit(earlier)

    def of(self, number: int) -> Model:
        llm = self._by_name[name := self.names[number - 1]]
        is_repeat = name in self.names[: number - 1]
        return llm.varied() if is_repeat and isinstance(llm, LLMClient) else llm

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._others.values():
            await client.aclose()


def _client(settings: Settings, name: str) -> LLMClient:
    """The `price` setting also serves those models whose own is unknown."""
    chosen = with_model(settings, name)
    return make_client(chosen if LLMClient(chosen).price_known else replace(chosen, price=settings.price))
