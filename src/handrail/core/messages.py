"""What is said in a conversation, in no provider's spelling."""

from typing import Any, Literal, TypedDict

from msgspec import Struct

Arguments = dict[str, Any]


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class Usage(Struct, frozen=True):
    """Tokens spent. `input_tokens` is the whole prompt, its cached part included."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
        )


class ToolSchema(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: Arguments
    fault: str = ""
    """Why the call must not run (cut off, not JSON). The model gets this as its result."""

    @property
    def title(self) -> str:
        """The call on one line, such as `read(utils.py)`."""
        telling = (self.arguments.get(name) for name in ("command", "pattern", "action", "path"))
        subject = next(
            (value for value in (*telling, *self.arguments.values()) if isinstance(value, str)), ""
        )
        if subject and subject == self.arguments.get("action"):
            subject += f" {self.arguments.get('target') or self.arguments.get('id') or ''}"
        line = " ".join(subject[:400].split())
        return f"{self.name}({line if len(line) <= 100 else line[:99] + '…'})"


class UserMessage(Struct, frozen=True, tag="user"):
    """`text` is the user's own words, and is empty when only the harness speaks, in `notes`."""

    text: str = ""
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()
    pinned: bool = False
    """Its notes are the hooks' pinned ones, which each compaction replaces."""
    id: str = ""
    """Set on a message that waited in the queue."""

    @property
    def content(self) -> str:
        """The text that the model is given."""
        parts = [f"<note>\n{note}\n</note>" for note in self.notes]
        return "\n\n".join([*parts, self.text] if self.text else parts)


class AssistantMessage(Struct, frozen=True, tag="assistant"):
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    stop: Literal["done", "cut_off", "refused", "stopped"] = "done"
    cost_usd: float | None = None
    model: str = ""
    replay: dict[str, Any] | None = None
    """What the provider wants back with this message, such as signed reasoning. Plain JSON."""

    @property
    def is_empty(self) -> bool:
        return not self.text.strip() and not self.tool_calls


class ToolResult(Struct, frozen=True, tag="tool_result"):
    """`output` and `images` go to the model; `diff` is for the user."""

    id: str
    name: str
    ok: bool
    output: str
    images: tuple[Image, ...] = ()
    diff: str = ""
    pending: bool = False
    """The call looked at something still running, so repeating it is polling, not a loop."""
    denied: bool = False
    exit_code: int | None = None
    """Of a command whose shell has ended."""


Message = UserMessage | AssistantMessage | ToolResult
