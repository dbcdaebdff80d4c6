"""What the protocols share: encoding a growing history only once, and learning what a server refuses."""

import abc
import base64
import contextlib
import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from handrail.core.messages import (
    AssistantMessage,
    Image,
    Message,
    ToolCall,
    ToolResult,
    ToolSchema,
    UserMessage,
)
from handrail.core.shrink import unsigned
from handrail.llm import catalog
from handrail.llm.draft import Draft
from handrail.llm.endpoint import Endpoint
from handrail.llm.faults import Fault
from handrail.llm.request import Request
from handrail.settings.providers import TOKEN_VARIABLE
from handrail.settings.table import Effort

Json = dict[str, Any]
Input = UserMessage | ToolResult
NO_PICTURE = "\n[A picture was left out here: this model cannot take it.]"
USUAL_REPLY, SHORT_REPLY = 32_000, 8192
"""Tokens to allow a model whose limit is not known, at first and once that is refused."""
_REFUSALS = {
    "old_reasoning": r"signature.{0,8} in .?thinking|encrypted.content|blocks.* cannot be modified"
    r"|required (following|.reasoning.) item|without .tool_result. blocks|thought.signature",
    "images": r"(not|n't) (support|accept) (image|vision|multi)|image.(inputs?|content|url).{0,20}(not|only) supp"
    r"|support image input|unknown variant .image|not.{0,12}(multi-?modal|vision)|不支持(图片|图像|多模态)",
    "max_tokens": r"max_completion_tokens",
    "stream_options": r"stream_options",
    "tool_streaming": r"eager_input_streaming|tool_stream",
    "cache_key": r"prompt_cache_key",
    "summary": r"reasoning.summar|thinking.{0,12}display",
    "effort": r"effort|output_config|budget_tokens|enable_thinking|thinking.(type|adaptive)|adaptive thinking"
    r"|not support (thinking|reasoning)|(unknown|unsupported|unrecognized).{0,30}(thinking|reasoning)",
}
"""What a request can do without, and the errors that say that it must."""


class Wire(abc.ABC):
    """One protocol: it encodes requests, and reads a reply's events into a `Draft`."""

    quiet = False
    """Its text means nothing until the reply is whole."""
    spells_arguments = False
    """A call's arguments travel as text, so they can go back letter for letter."""

    open_runs = 1
    """How many runs at the history's end may yet be encoded otherwise. A reply is one, and so is what follows it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.identity = f"{endpoint.protocol}:{endpoint.name}"
        self.refused: set[str] = set()
        self._origin = f"{endpoint.vendor} {endpoint.name}".lower()
        self._voided: dict[int, Json] = {}
        """The `replay` objects that the server no longer accepts, by their id."""
        self._forget()

    @cached_property
    def longest_reply(self) -> int:
        """The model's own limit, within the part of the window that compaction leaves free."""
        return min(catalog.longest_reply(self.endpoint.model) or USUAL_REPLY, self.endpoint.window // 5)

    @property
    def sees_images(self) -> bool:
        return "images" not in self.refused and not catalog.is_text_only(self.endpoint.model)

    @property
    def effort(self) -> Effort | None:
        """The level to ask for, which is one that the model takes."""
        if self.endpoint.effort is None or "effort" in self.refused:
            return None
        return catalog.nearest_effort(self.endpoint.model, self.endpoint.effort)

    @abc.abstractmethod
    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json: ...

    @abc.abstractmethod
    def encode_assistant(self, message: AssistantMessage) -> list[Json]: ...

    @abc.abstractmethod
    def encode_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        """All that was said between two replies. It is `recent` while it is among the `open_runs`."""

    @abc.abstractmethod
    def read(self, event: Json, draft: Draft) -> None: ...

    def close(self, draft: Draft, request: Request) -> None:  # noqa: B027
        """Amend the draft, once the reply is complete."""

    def headers(self) -> dict[str, str]:
        endpoint, headers = self.endpoint, {"content-type": "application/json"}
        if endpoint.key and endpoint.protocol == "anthropic" and endpoint.key_source != TOKEN_VARIABLE:
            headers["x-api-key"] = endpoint.key
        elif endpoint.key:
            headers["authorization"] = f"Bearer {endpoint.key}"
        return headers | {name.lower(): value for name, value in endpoint.headers.items()}

    def encode(self, request: Request) -> bytes:
        body = self.body(self._history(request.messages), request.tools, request.system)
        for name, value in self.endpoint.extra_body.items():
            both = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if both else value
        if request.temperature is not None:
            body["temperature"] = request.temperature
        return msgspec.json.encode(
            {name: value for name, value in body.items() if value not in (None, [], "")}
        )

    def adapt(self, fault: Fault, request: Request) -> str | None:
        """If the fault names something that `request` can do without, leave it out from now on and name it."""
        sent = self.encode(request)
        for what, pattern in _REFUSALS.items():
            if what in self.refused or not re.search(pattern, str(fault), re.IGNORECASE):
                continue
            if what == "old_reasoning":
                replies = [message for message in request.messages if isinstance(message, AssistantMessage)]
                self._voided |= {id(reply.replay): reply.replay for reply in replies if reply.replay}
            else:
                self.refused.add(what)
            self._forget()
            if self.encode(request) != sent:
                return what
            self.refused.discard(what)
            self._forget()
        if "max_tokens" in str(fault):
            named = [int(number) for number in re.findall(r"\b\d{4,6}\b", str(fault))]
            lower = [number for number in named if 2048 <= number < self.longest_reply]
            self.longest_reply = max(lower, default=min(self.longest_reply, SHORT_REPLY))
        return None

    def replay(self, message: AssistantMessage) -> Json:
        """What this very model asked to have sent back. It is `stale` once its signatures are void."""
        if not message.replay or message.replay.get("for") != self.identity:
            return {}
        if id(message.replay) in self._voided:
            message = unsigned(message)
        return message.replay or {}

    def is_from(self, *vendors: str) -> bool:
        """Whether the model is one of these vendors', whoever hosts it."""
        return any(vendor in self._origin for vendor in vendors)

    def cache_key(self, history: list[Any], system: str) -> str | None:
        """The same for every request of a conversation, so that they all reach the same cache."""
        if "cache_key" in self.refused:
            return None
        return hashlib.sha256(msgspec.json.encode([system, history[:1]])).hexdigest()[:32]

    def call_id(self, id: str) -> str:
        is_kimis = self.endpoint.protocol == "openai" and self.is_from("kimi")
        if re.fullmatch(r"[\w.:-]{1,40}" if is_kimis else r"[\w-]{1,40}", id, re.ASCII):
            return id
        return f"call_{hashlib.sha256(id.encode()).hexdigest()[:24]}"

    def arguments(self, message: AssistantMessage, call: ToolCall) -> str:
        """The call's arguments as the model spelled them, unless they were mended or changed since."""
        with contextlib.suppress(KeyError, msgspec.DecodeError):
            spelled: str = self.replay(message)["arguments"][call.id]
            if msgspec.json.decode(spelled) == call.arguments:
                return spelled
        return as_json(call.arguments)

    def shown(self, message: Input) -> tuple[str, Sequence[Image]]:
        """The message's text, and the pictures that the model can take."""
        text = message.content if isinstance(message, UserMessage) else message.output
        if message.images and not self.sees_images:
            return text + NO_PICTURE, ()
        return text, message.images

    def _forget(self) -> None:
        self._settled: list[Message] = []
        self._encoded: list[msgspec.Raw] = []
        self.used_ids: set[str] = set()

    def _history(self, messages: Sequence[Message]) -> list[Any]:
        """Encode the messages. Only the last few are done anew, so a step costs the same late as early."""
        if list(messages[: len(self._settled)]) != self._settled:
            self._forget()
        runs: list[list[Any]] = []
        for message in messages[len(self._settled) :]:
            if isinstance(message, AssistantMessage):
                self.used_ids.update(call.id for call in message.tool_calls)
            if not runs or AssistantMessage in (type(message), type(runs[-1][0])):
                runs.append([])
            runs[-1].append(message)
        for run in runs[: -self.open_runs]:
            self._encoded += [msgspec.Raw(msgspec.json.encode(item)) for item in self._encode_run(run, False)]
            self._settled += run
        return [
            *self._encoded,
            *(item for run in runs[-self.open_runs :] for item in self._encode_run(run, True)),
        ]

    def _encode_run(self, run: list[Any], recent: bool) -> list[Json]:
        if isinstance(run[0], AssistantMessage):
            return self.encode_assistant(run[0])
        return self.encode_input(run, recent)


def with_calls(parts: Sequence[Json], kind: str, calls: Sequence[Json]) -> list[Json]:
    """`parts`, with each part of type `kind` filled in from the next of `calls`."""
    remaining = iter(calls)
    return [part | next(remaining) if part["type"] == kind else part for part in parts]


def legal_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def as_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def as_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{as_base64(image)}"
