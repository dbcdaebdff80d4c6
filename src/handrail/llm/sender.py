"""Getting one reply from the server: the connection, retries, and what is learnt from its errors."""

import asyncio
import contextlib
import random
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.core.advice import Advice, Remedy
from handrail.core.errors import ModelError
from handrail.core.events import Emit, Notice, Retrying
from handrail.core.language import tr, tr_both
from handrail.core.messages import AssistantMessage, Usage
from handrail.core.redaction import Redactor
from handrail.core.secrets import Secret
from handrail.core.text import encodable
from handrail.core.tokens import estimate_message
from handrail.llm.draft import Draft, storable
from handrail.llm.endpoint import Endpoint
from handrail.llm.faults import Fault
from handrail.llm.prices import Prices
from handrail.llm.protocols import wire_for
from handrail.llm.request import Request
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.llm.connection import Connection
    from handrail.llm.embedded import Server

LONGEST_WAIT = 120
BACKOFF = (0.4, 0.8, 1.6, 3, 4, 5)
RATE_LIMIT_BACKOFF = (1, 3, 8, 15, 20, 30)
"""Seconds before each retry. With the default six retries, this one outlasts a limit by the minute."""
LONGEST_REPLY = 400_000
"""Tokens, where nothing else limits a reply."""


class Pause:
    """The time until which a rate limit holds back all requests, and not only the one that met it."""

    def __init__(self) -> None:
        self._until = 0.0

    def extend(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    async def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            await asyncio.sleep(left)


class Sender:
    """Sends requests to one endpoint. A failure that retrying does not cure is raised as a `Fault`."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.wire = wire_for(endpoint)
        self.prices = Prices(endpoint)
        self.pause = Pause()
        self._settings = settings
        # Requests that the embedded model took together would have to share its one small window.
        self._place = asyncio.Lock() if endpoint.vendor == "local" else contextlib.nullcontext()
        self._client: Connection | None = None
        self._server: Server | None = None
        self._connecting = asyncio.Lock()
        self._warned: set[str] = set()

    @property
    def endpoint(self) -> Endpoint:
        return self.wire.endpoint

    async def send(self, request: Request, emit: Emit, *, is_probe: bool = False) -> AssistantMessage:
        """One whole reply. A probe only asks whether the request is accepted, and ends at the first word."""
        client, failures = await self._connect(emit), 0
        while True:
            await self.pause.wait()
            body = self.wire.encode(request)
            try:
                async with self._place:
                    return await self._attempt(client, request, body, emit, is_probe)
            except Fault as fault:
                redact = Redactor([Secret("HANDRAIL_API_KEY", self.endpoint.key)])
                fault.args = (encodable(redact(str(fault))),)
                if self._adapt(fault, request, body, emit):
                    continue
                failures += 1
                if not self._may_retry(fault, failures):
                    if fault.kind == "rate_limit" and fault.limit and request.tokens() > fault.limit:
                        fault.kind = "overflow"  # more than a whole minute's tokens
                    raise
                delay = _delay(fault, failures)
                if fault.kind == "rate_limit":
                    self.pause.extend(delay)
                emit(Retrying(str(fault), failures, round(delay, 2)))
                await asyncio.sleep(delay)

    async def aclose(self) -> None:
        client, server, self._client, self._server = self._client, self._server, None, None
        if client:
            await client.aclose()
        if server:
            await server.aclose()

    def _may_retry(self, fault: Fault, failures: int) -> bool:
        return fault.may_pass and (fault.wait or 0) <= LONGEST_WAIT and failures <= self._settings.retries

    def _adapt(self, fault: Fault, request: Request, body: bytes, emit: Emit) -> bool:
        """Whether the fault has taught a better way to send the request."""
        endpoint = self.endpoint
        if fault.kind == "protocol" and endpoint.protocol == "openai" and not self._settings.protocol:
            self.wire = wire_for(replace(endpoint, protocol="responses"))
            cause = tr("{model} needs the Responses API.", model=endpoint.model)
            emit(Notice.advising(Advice(cause, tr("To start there, use --protocol responses.")), "info"))
        elif fault.kind in ("rejected", "model"):
            left_out = self.wire.adapt(fault, request)
            if left_out == "effort" and endpoint.effort:
                text = tr(
                    "{name} refused the chosen effort, so it is left out: {fault}",
                    name=endpoint.name,
                    fault=fault,
                )
                emit(Notice(text, "warning"))
        # A request beside this one may have done the learning.
        return fault.kind in ("protocol", "rejected", "model") and self.wire.encode(request) != body

    async def _attempt(
        self, client: "Connection", request: Request, body: bytes, emit: Emit, is_probe: bool
    ) -> AssistantMessage:
        wire, endpoint = self.wire, self.endpoint
        if request.has_recent_images and not wire.sees_images:
            cause = tr("{name} does not take pictures, so pictures are left out.", name=endpoint.name)
            self._warn(emit, "images", Advice(cause))
        longest = min(endpoint.window, LONGEST_REPLY)
        draft = Draft(emit, endpoint.max_tokens or longest, longest, wire.quiet)
        try:
            await self._stream(client, body, draft, is_probe)
        except Fault as fault:
            fault.after_output = draft.has_output
            raise
        wire.close(draft, request)
        reply = draft.finish(request, wire.used_ids)
        # A server that reports no usage must not get round the cost limit.
        usage = Usage(
            reply.usage.input_tokens or request.tokens(),
            reply.usage.cached_tokens,
            reply.usage.output_tokens or max(estimate_message(reply), draft.size // 3),
        )
        if endpoint.protocol != "ollama" and request.was_cut(reply.usage.input_tokens, body):
            cause = tr(
                "{host} counted {input_tokens:,} tokens in a prompt of about {estimate:,}, so it seems to "
                "have cut the prompt. Give the server a larger window, or tell handrail its size.",
                host=endpoint.host,
                input_tokens=usage.input_tokens,
                estimate=request.tokens(),
            )
            how = tr("--context-window does that. For Ollama, use -m ollama/NAME.")
            self._warn(emit, "cut", Advice(cause, how, (Remedy("context_window"),)))
        cost = draft.cost_usd
        if cost is None:
            cost = await self.prices.cost(usage, draft.cache_writes)
        if wire.spells_arguments and reply.tool_calls and reply.stop == "done":
            draft.replay["arguments"] = {call.id: str(call.arguments) for call in draft.calls}
        replay = {"for": wire.identity, **storable(draft.replay)} if draft.replay else None
        return replace(reply, cost_usd=cost, model=endpoint.name, replay=replay)

    async def _stream(self, client: "Connection", body: bytes, draft: Draft, is_probe: bool) -> None:
        """Read the reply into `draft`. Keep-alives buy time, but only new content resets the clock."""
        wire, endpoint, patience = self.wire, self.endpoint, 2 * self._settings.stall_timeout
        events = client.post(endpoint.url, wire.headers(), body)
        try:
            async with asyncio.timeout(patience) as clock, contextlib.aclosing(events):
                async for event in events:
                    self.prices.preload()
                    size = draft.size
                    wire.read(event, draft)
                    if draft.has_overrun or (is_probe and draft.has_output):
                        draft.cut_off()
                        break
                    if draft.size > size and not clock.expired():
                        clock.reschedule(asyncio.get_running_loop().time() + patience)
        except TimeoutError:
            if draft.stop is None:
                raise Fault("transient", tr_both("the reply stalled, with nothing but keep-alives")) from None
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            cause = tr_both(
                "The reply from {host} is not in the {protocol} protocol ({error!r}).",
                host=endpoint.host,
                protocol=endpoint.protocol,
                error=error,
            )
            raise ModelError(Advice(cause, tr_both("Check --protocol."), (Remedy("protocol"),))) from None
        if draft.stop is None:
            raise Fault("transient", tr_both("the reply ended before it was complete"))

    def _warn(self, emit: Emit, topic: str, advice: Advice) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            emit(Notice.advising(advice))

    async def _connect(self, emit: Emit) -> "Connection":
        from handrail.llm.connection import Connection

        async with self._connecting:
            if self._client is None:
                if self.endpoint.vendor == "local":
                    from handrail.llm import embedded

                    self._server = await embedded.start(self._settings, emit)
                    url = self._server.url + ("" if self.endpoint.protocol == "anthropic" else "/v1")
                    self.wire.endpoint = replace(self.endpoint, base_url=url, key=self._server.key)
                settings = self._settings
                self._client = Connection(self.endpoint.url, settings.environ, settings.stall_timeout)
            return self._client


def _delay(fault: Fault, failures: int) -> float:
    if fault.wait is not None:
        return max(fault.wait, 0)
    steps = RATE_LIMIT_BACKOFF if fault.kind == "rate_limit" else BACKOFF
    return steps[min(failures, len(steps)) - 1] * random.uniform(1, 1.25)
