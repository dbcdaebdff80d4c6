"""A language model behind any of the protocols."""

import copy
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from handrail.core.advice import Advice, Remedy
from handrail.core.events import Charged, Emit, Notice, Retrying, discard
from handrail.core.language import tr, tr_both
from handrail.core.messages import AssistantMessage, Message, ToolSchema, UserMessage
from handrail.core.text import encodable
from handrail.core.tokens import estimate_messages, estimate_text
from handrail.llm import catalog
from handrail.llm.endpoint import Endpoint, resolve
from handrail.llm.faults import Fault
from handrail.llm.inline_calls import looks_like_a_call
from handrail.llm.request import Request
from handrail.llm.sender import Sender
from handrail.llm.withholding import Withholding
from handrail.settings.load import load_settings
from handrail.settings.table import Effort, Settings

VARIED_TEMPERATURE = 0.7
NOT_A_CALL = (
    "That reply has a tool call written as text, so nothing ran. If you meant it to run, make it as a real "
    "tool call. If you were only showing it, give your answer again."
)


class LLMClient:
    """A client for one language model, over whichever protocol its provider speaks.

    It streams replies, retries what may pass, withholds what the provider refuses, and prices each reply.
    The options are handrail's settings, such as `model=`; variables and files give the rest. It connects
    at the first `chat`, and `aclose` disconnects.
    """

    def __init__(self, settings: Settings | None = None, /, **options: Any) -> None:
        settings = settings or load_settings(**options)
        self._sender = Sender(resolve(settings), settings)
        self._withholding = Withholding(self._sender)
        self._temperature: float | None = None

    @property
    def endpoint(self) -> Endpoint:
        return self._sender.endpoint

    @property
    def name(self) -> str:
        return self.endpoint.name

    @property
    def context_window(self) -> int:
        return self.endpoint.window

    @property
    def price_known(self) -> bool:
        return self._sender.prices.are_known

    @property
    def is_small(self) -> bool:
        return self.name == "local" or self.context_window <= 8192 or catalog.is_small(self.name)

    def varied(self) -> "LLMClient":
        """A client on the same connection, whose replies differ from this one's even if that is at temperature 0."""
        twin = copy.copy(self)
        if self.endpoint.extra_body.get("temperature", 0 if self.endpoint.vendor == "local" else None) == 0:
            twin._temperature = VARIED_TEMPERATURE
        return twin

    def share_rate_limit(self, other: "LLMClient") -> None:
        """If both use one provider, have a rate limit that either meets hold back the other too."""
        if self.endpoint.host == other.endpoint.host:
            self._sender.pause = other._sender.pause

    def set_effort(self, effort: Effort | None) -> None:
        """Change how hard the model reasons, from the next request on. None is its own default."""
        self._sender.wire.endpoint = replace(self.endpoint, effort=effort)
        self._sender.wire.refused.discard("effort")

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
        if isinstance(messages, str):
            messages = [UserMessage(encodable(messages))]
        request = Request(messages, tools, encodable(system), self._temperature)
        reply = await self._send(request, emit)
        if self._is_call_as_text(reply, tools):
            emit(Charged("retry", reply.usage, reply.cost_usd))
            emit(Retrying(tr_both("the model wrote a tool call as text, so it was not run"), 1, 0))
            reply = await self._send(request.followed_by(reply, UserMessage(notes=(NOT_A_CALL,))), emit)
            if self._is_call_as_text(reply, tools):
                cause = tr("The answer has a tool call written as text, which was not run.")
                how = tr("If the model has no function calling, use --protocol text.")
                emit(Notice.advising(Advice(cause, how, (Remedy("protocol", "text"),))))
        return reply

    async def aclose(self) -> None:
        await self._sender.aclose()

    async def _send(self, request: Request, emit: Emit) -> AssistantMessage:
        try:
            return await self._withholding.send(request, emit)
        except Fault as fault:
            raise fault.explained(self.endpoint) from None

    def _is_call_as_text(self, reply: AssistantMessage, tools: Sequence[ToolSchema]) -> bool:
        return reply.stop == "done" and not reply.tool_calls and looks_like_a_call(reply.text, tools)
