"""A reply while it arrives, whatever the protocol."""

import json
import os
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct

from handrail.core.events import Emit, ReasoningDelta, TextDelta
from handrail.core.language import tr_both, tr_later
from handrail.core.messages import AssistantMessage, ToolCall, Usage
from handrail.core.text import clip_middle, encodable
from handrail.llm import inline_calls
from handrail.llm.request import Request

CUT_OFF = tr_later(
    "The output limit cut this call off, so it was not run. Send it again in smaller pieces: "
    "write part of a long file, then add the rest with edit."
)
NOT_RUN = tr_later("The output limit cut the reply off, so none of its calls was run. Send this call again.")
CHARACTERS_A_TOKEN = 12
"""Three times the usual, so that only a reply far past its limit counts as having overrun it."""


class DraftCall(Struct):
    id: str = ""
    name: str = ""
    arguments: Any = ""
    """JSON text, or an object that came whole."""


class Draft(Struct):
    emit: Emit
    max_tokens: int
    max_reasoning_tokens: int
    """Some servers do not count reasoning against `max_tokens`."""
    quiet: bool = False
    """Show no text until the reply is whole."""
    text: list[str] = []
    reasoning: list[str] = []
    calls: list[DraftCall] = []
    usage: Usage = Usage()
    cache_writes: int = 0
    cost_usd: float | None = None
    stop: Literal["done", "cut_off", "refused"] | None = None
    """None until the provider has said that the reply is complete."""
    replay: dict[str, Any] = {}
    size: int = 0
    """Characters of content so far. What does not add to it is only a keep-alive."""
    blocks: dict[int, dict[str, Any]] = {}
    """The reply's parts as the provider sent them, by index."""
    open_calls: dict[int | None, DraftCall] = {}
    ending: dict[str, Any] = {}
    """What the provider has said so far of why the reply ends."""
    counts: dict[str, int] = {}
    is_answer: bool = False
    """The text is known to be an answer, so no call is looked for in it."""
    _reasoning_size: int = 0
    _held: str = ""
    _shown: list[str] = []
    _thinking: bool = False

    @property
    def has_output(self) -> bool:
        return bool(self.text or self.reasoning or self.calls)

    @property
    def has_overrun(self) -> bool:
        said = self.size - self._reasoning_size
        return (
            said > CHARACTERS_A_TOKEN * (self.max_tokens + 1000)
            or self._reasoning_size > CHARACTERS_A_TOKEN * self.max_reasoning_tokens
        )

    def cut_off(self) -> None:
        """End the reply here, as if the server had kept to the limit."""
        self.stop, self.replay = "cut_off", {}
        self.text = ["".join(self.text)[: 3 * self.max_tokens]]
        self.reasoning = [clip_middle("".join(self.reasoning), 3000)]

    def think(self, piece: Any) -> None:
        if piece and isinstance(piece, str):
            self.reasoning.append(piece)
            self.count_reasoning(len(piece))
            self.emit(ReasoningDelta(encodable(piece)))

    def count_reasoning(self, size: int) -> None:
        self.size += size
        self._reasoning_size += size

    def add_call(self, id: str, name: str, arguments: Any) -> DraftCall:
        self.calls.append(DraftCall(id, name, arguments))
        self.size += len(f"{id}{name}{arguments}") + 1
        return self.calls[-1]

    def extend_call(self, call: DraftCall, piece: str) -> None:
        call.arguments += piece
        self.size += len(piece)

    def say(self, piece: Any) -> None:
        if piece and isinstance(piece, str):
            self.text.append(piece)
            self.size += len(piece)
            if not self.quiet:
                self._held += piece
                self._show()

    def _show(self) -> None:
        """Pass text on as it comes, except what is or may become markup."""
        if not self._shown and self._held.lstrip().startswith("<think>"):
            self._thinking, self._held = True, self._held.lstrip().removeprefix("<think>")
        tags: tuple[str, ...] = inline_calls.OPENERS
        if self._thinking:
            tags = ("</think>",)
        elif not self._shown:
            tags += ("<think>",)
        cut = min(_start_of(tag, self._held) for tag in tags)
        ready, self._held = self._held[:cut], self._held[cut:]
        if self._thinking:
            self.emit(ReasoningDelta(encodable(ready)))
            if self._held.startswith("</think>"):
                self._thinking, self._held = False, self._held.removeprefix("</think>")
                self._show()
            return
        if not self._shown:
            ready = ready.lstrip()
        if ready:
            self._shown.append(ready)
            self.emit(TextDelta(encodable(ready)))
        self.quiet = self._held.startswith(inline_calls.OPENERS)

    def finish(self, request: Request, used_ids: Collection[str]) -> AssistantMessage:
        thought, text = inline_calls.split_thinking(_whole(self.text))
        if not (self.calls or self.is_answer):
            text, written = inline_calls.recover_calls(text, request.tools, request.messages)
            self.calls = [DraftCall("", name, arguments) for name, arguments in written]
        shown = "".join(self._shown)
        if text.lstrip().startswith(shown) and (rest := text.lstrip()[len(shown) :]):
            self.emit(TextDelta(rest))
        calls: list[ToolCall] = []
        if self.stop == "refused":
            self.calls = []
        for call in self.calls:
            if not call.id or call.id in used_ids or any(call.id == made.id for made in calls):
                call.id = f"call_{os.urandom(8).hex()}"
            calls.append(self._finished(call))
        reasoning = _whole(self.reasoning) + thought
        return AssistantMessage(text, reasoning, tuple(calls), self.usage, self.stop or "done", self.cost_usd)

    def _finished(self, call: DraftCall) -> ToolCall:
        name, arguments = encodable(call.name) or "unnamed", call.arguments
        if self.stop == "cut_off" and call is self.calls[-1]:
            return ToolCall(call.id, name, {}, tr_both(CUT_OFF))
        if isinstance(arguments, str):
            arguments = inline_calls.parse_object(_whole([arguments]))
        if not isinstance(arguments, dict):
            return ToolCall(
                call.id, name, {}, tr_both("The arguments were not a JSON object. Send the call again.")
            )
        return ToolCall(
            call.id, name, storable(arguments), tr_both(NOT_RUN) if self.stop == "cut_off" else ""
        )


def storable(value: Any) -> Any:
    return json.loads(_whole([json.dumps(value, ensure_ascii=False)]))


def _whole(pieces: list[str]) -> str:
    """Join the pieces, mending a character that was split between two."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _start_of(tag: str, text: str) -> int:
    """Where `tag` starts in `text`, even if the text ends before the tag does."""
    if (found := text.find(tag)) >= 0:
        return found
    starts = range(max(len(text) - len(tag) + 1, 0), len(text))
    return next((start for start in starts if tag.startswith(text[start:])), len(text))
