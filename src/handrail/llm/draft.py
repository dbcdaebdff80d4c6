"""A reply while it arrives, whatever the protocol."""

import json
import os
from collections.abc import Collection, Sequence
from typing import Any, Literal

from msgspec import Struct

from handrail.core.events import Emit, ReasoningDelta, TextDelta
from handrail.core.messages import AssistantMessage, ToolCall, ToolSchema, Usage
from handrail.core.text import encodable
from handrail.llm import leaks

CUT_OFF = (
    "The output limit cut this call off, so it was not run. Send it again in smaller pieces: "
    "write part of a long file, then add the rest with edit."
)


class DraftCall(Struct):
    id: str = ""
    name: str = ""
    arguments: Any = ""
    """JSON text, or an object that came whole."""


class Draft(Struct):
    emit: Emit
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
    parts: dict[Any, Any] = {}
    """The protocol's own notes on what is still open."""
    _held: str = ""
    _shown: list[str] = []
    _thinking: bool = False

    def think(self, piece: Any) -> None:
        if piece and isinstance(piece, str):
            self.reasoning.append(piece)
            self.emit(ReasoningDelta(encodable(piece)))

    def say(self, piece: Any) -> None:
        if piece and isinstance(piece, str):
            self.text.append(piece)
            if not self.quiet:
                self._held += piece
                self._show()

    def _show(self) -> None:
        """Pass text on as it comes, except what is or may become markup."""
        if not self._shown and self._held.lstrip().startswith("<think>"):
            self._thinking, self._held = True, self._held.lstrip().removeprefix("<think>")
        tags = ("</think>",) if self._thinking else ("<think>",) * (not self._shown) + leaks.OPENERS
        cut = min(_start_of(tag, self._held) for tag in tags)
        ready, self._held = self._held[:cut], self._held[cut:]
        if self._thinking:
            self.emit(ReasoningDelta(encodable(ready)))
            if self._held.startswith("</think>"):
                self._thinking, self._held = False, self._held.removeprefix("</think>")
                self._show()
            return
        if ready := ready if self._shown else ready.lstrip():
            self._shown.append(ready)
            self.emit(TextDelta(encodable(ready)))
        self.quiet = self._held.startswith(leaks.OPENERS)

    def finish(self, tools: Sequence[ToolSchema], used_ids: Collection[str]) -> AssistantMessage:
        thought, text = leaks.split_thinking(_whole(self.text))
        if not self.calls:
            text, leaked = leaks.recover_calls(text, tools)
            self.calls = [DraftCall("", name, arguments) for name, arguments in leaked]
        shown = "".join(self._shown)
        if text.lstrip().startswith(shown) and (rest := text.lstrip()[len(shown) :]):
            self.emit(TextDelta(rest))
        calls: list[ToolCall] = []
        for call in self.calls if self.stop != "refused" else ():
            if not call.id or call.id in used_ids or any(call.id == made.id for made in calls):
                call.id = f"call_{os.urandom(8).hex()}"
            calls.append(_finished(call, is_cut=self.stop == "cut_off" and call is self.calls[-1]))
        reasoning = _whole(self.reasoning) + thought
        return AssistantMessage(text, reasoning, tuple(calls), self.usage, self.stop or "done", self.cost_usd)


def _finished(call: DraftCall, is_cut: bool) -> ToolCall:
    name = encodable(call.name) or "unnamed"
    if is_cut:
        return ToolCall(call.id, name, {}, CUT_OFF)
    arguments = (
        leaks.parse_object(_whole([call.arguments])) if isinstance(call.arguments, str) else call.arguments
    )
    if not isinstance(arguments, dict):
        return ToolCall(call.id, name, {}, "The arguments were not a JSON object. Send the call again.")
    return ToolCall(call.id, name, storable(arguments))


def storable(value: Any) -> Any:
    return json.loads(encodable(json.dumps(value, ensure_ascii=False)))


def _whole(pieces: list[str]) -> str:
    """A character may have been split between two pieces."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _start_of(tag: str, text: str) -> int:
    """Where `tag` starts in `text`, even if the text ends before the tag does."""
    if (found := text.find(tag)) >= 0:
        return found
    starts = range(max(len(text) - len(tag) + 1, 0), len(text))
    return next((start for start in starts if tag.startswith(text[start:])), len(text))
