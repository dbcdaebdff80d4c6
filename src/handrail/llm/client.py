"""A language model behind any of the protocols, with retries and prices."""

import asyncio
import contextlib
import dataclasses
import importlib
import itertools
import random
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from handrail.core.errors import ModelError
from handrail.core.events import Emit, Notice, Retrying, discard
from handrail.core.messages import AssistantMessage, Message, ToolSchema, Usage, UserMessage
from handrail.core.text import Redactor, encodable
from handrail.core.tokens import estimate_message, estimate_messages, estimate_text
from handrail.llm import http
from handrail.llm.draft import Draft, storable
from handrail.llm.endpoint import resolve
from handrail.llm.faults import Fault
from handrail.llm.prices import Prices
from handrail.llm.protocols.wire import Wire, has_images
from handrail.settings.load import load_settings
from handrail.settings.table import Settings

if TYPE_CHECKING:
    import httpx2

    from handrail.llm.embedded import Server

WIRES = {
    "openai": "chat",
    "text": "text",
    "anthropic": "anthropic",
    "responses": "responses",
    "ollama": "ollama",
}
LONGEST_WAIT = 120
SMALL_MODEL = re.compile(r"(?<![a-z\d.])([0-4](\.\d+)?b|\d+m)\b", re.IGNORECASE)


class LLMClient:
    def __init__(self, settings: Settings | None = None, /, **options: Any) -> None:
        """The options are handrail's settings, such as `model=`. Variables and files give the rest."""
        self._settings = settings = settings or load_settings(**options)
        self.endpoint = endpoint = resolve(settings)
        module = WIRES[endpoint.protocol]
        self._wire: Wire = getattr(
            importlib.import_module(f"handrail.llm.protocols.{module}"), module.title()
        )(endpoint)
        self._prices = Prices(endpoint, settings.home)
        self._client: httpx2.AsyncClient | None = None
        self._server: Server | None = None
        self._connecting = asyncio.Lock()
        self._warned_of_images = False

    @property
    def name(self) -> str:
        return self.endpoint.name

    @property
    def context_window(self) -> int:
        return self.endpoint.window

    @property
    def price_known(self) -> bool:
        return bool(self._prices.tiers())

    @property
    def is_small(self) -> bool:
        return self.name == "local" or self.context_window <= 8192 or bool(SMALL_MODEL.search(self.name))

    @property
    def sees_images(self) -> bool:
        return "images" not in self._wire.refused

    def count_tokens(self, text: str | Sequence[Message]) -> int:
        """An estimate that errs on the high side."""
        return estimate_text(text) if isinstance(text, str) else estimate_messages(text)

    async def chat(
        self,
        messages: str | Sequence[Message],
        tools: Sequence[ToolSchema] = (),
        *,
        system: str = "",
        emit: Emit = discard,
    ) -> AssistantMessage:
        """One whole reply, or `ModelError`. Deltas, retries and notices go to `emit`."""
        messages = [UserMessage(encodable(messages))] if isinstance(messages, str) else messages
        redact, failures = Redactor(self.endpoint.key), itertools.count(1)
        while True:
            try:
                return await self._attempt(messages, tools, encodable(system), emit)
            except Fault as fault:
                fault.args = (encodable(redact(str(fault))),)
                if fault.kind in ("rejected", "model") and self._wire.adapt(fault, messages):
                    continue
                attempt = next(failures)
                is_hopeless = fault.kind not in ("passing", "unreachable") or (fault.wait or 0) > LONGEST_WAIT
                if is_hopeless or attempt > self._settings.retries:
                    raise fault.explained(self._wire.endpoint) from None
                backoff = min(0.25 * 2**attempt, 8 if fault.status else 4) * random.uniform(0.75, 1)
                delay = backoff if fault.wait is None else max(fault.wait, 0)
                emit(Retrying(str(fault), attempt, round(delay, 2)))
                await asyncio.sleep(delay)

    async def aclose(self) -> None:
        client, server, self._client, self._server = self._client, self._server, None, None
        if client:
            await client.aclose()
        if server:
            await server.aclose()

    async def _attempt(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema], system: str, emit: Emit
    ) -> AssistantMessage:
        wire, client = self._wire, await self._connect(emit)
        if not (self.sees_images or self._warned_of_images) and has_images(messages[-8:]):
            self._warned_of_images = True
            emit(Notice(f"{self.name} does not take this picture, so pictures are left out.", "warning"))
        pricing = self._prices.needs_lookup and asyncio.ensure_future(asyncio.to_thread(self._prices.tiers))
        draft = Draft(emit, wire.quiet)
        headers = wire.headers() | {name.lower(): value for name, value in self.endpoint.headers.items()}
        events = http.post(client, wire.endpoint.url, headers, wire.request(messages, tools, system))
        async with contextlib.aclosing(events):
            async for event in events:
                try:
                    wire.read(event, draft)
                except (KeyError, TypeError, AttributeError, IndexError) as error:
                    raise ModelError(
                        f"The reply from {self.endpoint.host} is not in the {self.endpoint.protocol} "
                        f"protocol ({error!r}). Check --protocol."
                    ) from None
        if draft.stop is None:
            raise Fault("passing", "the reply ended before it was complete")
        wire.close(draft)
        reply = draft.finish(tools, wire.used_ids)
        if pricing:
            await pricing
        # A server that reports no usage must not get round the cost limit.
        usage = (
            reply.usage
            if reply.usage != Usage()
            else Usage(estimate_messages(messages), 0, estimate_message(reply))
        )
        return replace(
            reply,
            cost_usd=self._prices.cost(usage, draft.cache_writes)
            if draft.cost_usd is None
            else draft.cost_usd,
            model=self.name,
            replay={"for": wire.identity, **storable(draft.replay)} if draft.replay else None,
        )

    async def _connect(self, emit: Emit) -> "httpx2.AsyncClient":
        async with self._connecting:
            if self._client is None:
                if self.endpoint.vendor == "local":
                    from handrail.llm import embedded

                    self._server = await embedded.start(self._settings, emit)
                    url = self._server.url + ("" if self.endpoint.protocol == "anthropic" else "/v1")
                    self._wire.endpoint = dataclasses.replace(
                        self.endpoint, base_url=url, key=self._server.key
                    )
                endpoint, settings = self._wire.endpoint, self._settings
                self._client = http.open_client(endpoint.url, settings.environ, settings.stall_timeout)
            return self._client
