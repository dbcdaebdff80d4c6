"""What the protocols share: spelling a growing history only once, and learning what a server refuses."""

import abc
import base64
import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from handrail.core.messages import AssistantMessage, Image, Message, ToolResult, ToolSchema, UserMessage
from handrail.llm.draft import Draft
from handrail.llm.endpoint import Endpoint
from handrail.llm.faults import Fault
from handrail.settings.providers import TEXT_ONLY_MODELS

Json = dict[str, Any]
Input = UserMessage | ToolResult
NO_PICTURE = "\n[A picture was left out here: this model cannot take it.]"
_REFUSALS = {
    "images": r"image|vision|multi-?modal",
    "max_tokens": r"max_completion_tokens",
    "stream_options": r"stream_options",
    "old_reasoning": r"signature.{0,8} in .?thinking|encrypted.content",
}


class Wire(abc.ABC):
    quiet = False
    """Its text means nothing until the reply is whole."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.identity = f"{endpoint.protocol}:{endpoint.name}"
        self.refused = {"images"} if re.search(TEXT_ONLY_MODELS, endpoint.model) else set()
        self._forget()

    @abc.abstractmethod
    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json: ...

    @abc.abstractmethod
    def spell_reply(self, message: AssistantMessage) -> list[Json]: ...

    @abc.abstractmethod
    def spell_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        """All that was said between two replies. The last two such runs are `recent`."""

    @abc.abstractmethod
    def read(self, event: Json, draft: Draft) -> None: ...

    def close(self, draft: Draft) -> None:  # noqa: B027
        """The reply is complete."""

    def headers(self) -> dict[str, str]:
        key = self.endpoint.key
        name, value = (
            ("authorization", f"Bearer {key}") if self.endpoint.key_is_bearer else ("x-api-key", key)
        )
        return {"content-type": "application/json", **({name: value} if key else {})}

    def request(self, messages: Sequence[Message], tools: Sequence[ToolSchema], system: str) -> bytes:
        body = self.body(self._history(messages), tools, system)
        for name, value in self.endpoint.extra_body.items():
            both = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if both else value
        return msgspec.json.encode(
            {name: value for name, value in body.items() if value not in (None, [], "")}
        )

    def adapt(self, fault: Fault, messages: Sequence[Message]) -> str | None:
        """If leaving something out would get the request accepted, do so from now on and name it."""
        for what, pattern in _REFUSALS.items():
            if what in self.refused or not re.search(pattern, str(fault), re.IGNORECASE):
                continue
            if what == "old_reasoning":
                signed = [
                    self.replay(message) for message in messages if isinstance(message, AssistantMessage)
                ]
                if not (fresh := [replay for replay in signed if replay and not replay.get("stale")]):
                    continue
                for replay in fresh:
                    replay["stale"] = True
            elif what == "images" and not has_images(messages):
                continue
            else:
                self.refused.add(what)
            self._forget()
            return what
        return None

    def replay(self, message: AssistantMessage) -> Json:
        """What this very model asked to have sent back."""
        return message.replay if message.replay and message.replay.get("for") == self.identity else {}

    def call_id(self, id: str) -> str:
        is_kimis = self.endpoint.protocol == "openai" and "kimi" in self.identity.lower()
        is_legal = re.fullmatch(r"[\w.:-]{1,40}" if is_kimis else r"[\w-]{1,40}", id, re.ASCII)
        return id if is_legal else f"call_{hashlib.sha256(id.encode()).hexdigest()[:24]}"

    def shown(self, message: Input) -> tuple[str, Sequence[Image]]:
        """The message's text, and the pictures that the model can take."""
        text = message.content if isinstance(message, UserMessage) else message.output
        return (
            (text + NO_PICTURE, ()) if message.images and "images" in self.refused else (text, message.images)
        )

    def _forget(self) -> None:
        self._settled: list[Message] = []
        self._spelled: list[msgspec.Raw] = []
        self.used_ids: set[str] = set()

    def _history(self, messages: Sequence[Message]) -> list[Any]:
        """Only the last few messages are spelled anew, so a step costs the same late as early."""
        if list(messages[: len(self._settled)]) != self._settled:
            self._forget()
        runs: list[list[Any]] = []
        for message in messages[len(self._settled) :]:
            if isinstance(message, AssistantMessage):
                self.used_ids.update(call.id for call in message.tool_calls)
            if not runs or AssistantMessage in (type(message), type(runs[-1][0])):
                runs.append([])
            runs[-1].append(message)
        for run in runs[:-3]:
            self._spelled += [msgspec.Raw(msgspec.json.encode(item)) for item in self._spell(run, False)]
            self._settled += run
        return [*self._spelled, *(item for run in runs[-3:] for item in self._spell(run, True))]

    def _spell(self, run: list[Any], recent: bool) -> list[Json]:
        return (
            self.spell_reply(run[0])
            if isinstance(run[0], AssistantMessage)
            else self.spell_input(run, recent)
        )


def has_images(messages: Sequence[Message]) -> bool:
    return any(message.images for message in messages if not isinstance(message, AssistantMessage))


def legal_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def as_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def as_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{as_base64(image)}"
