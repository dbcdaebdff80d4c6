"""The ways in which a history can be made shorter, none of which parts a call from its result."""

from collections.abc import Sequence

from msgspec.structs import replace

from handrail.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from handrail.core.text import clip_middle
from handrail.core.tokens import estimate_message, estimate_text

KEPT = "Kept through compaction:\n"
SUMMARY = "Earlier steps were replaced by this summary:\n"
CLEARED = "[Old output, cleared to save room. Call again if you need it.]"
SMALL = 300
LINE_TOKENS = 6


def clip_tokens(text: str, tokens: int) -> str:
    size = estimate_text(text)
    return text if size <= tokens else clip_middle(text, len(text) * tokens // size)


def split_recent(messages: Sequence[Message], room: int) -> tuple[list[Message], list[Message]]:
    """The older messages, and the recent ones that fit `room`. The last step is always recent."""
    start, used = None, 0
    for index in reversed(range(len(messages))):
        used += estimate_message(messages[index])
        if used > room and start is not None:
            break
        if isinstance(messages[index], AssistantMessage):
            start = index
    start = len(messages) if start is None else start
    return list(messages[:start]), list(messages[start:])


def squeezed(messages: list[Message], room: int) -> list[Message]:
    """`messages` with long replies, results, notes and arguments clipped, if they exceed `room` together."""
    sizes = list(map(estimate_message, messages))
    if sum(sizes) <= room:
        return messages
    share = max(room // max(sum(size > SMALL for size in sizes), 1), 100)
    clipped = [_clipped(message, share) for message in messages]
    return [
        replace(each, text=clip_tokens(each.text, share)) if isinstance(each, AssistantMessage) else each
        for each in clipped
    ]


def cleared(messages: Sequence[Message]) -> list[Message]:
    """`messages` without tool output, long arguments and old reasoning."""
    return list(map(_cleared, messages))


def users_words(messages: Sequence[Message], room: int) -> list[Message]:
    """The first task whole, and as many later ones as fit, the latest first to be kept."""
    said = [message for message in messages if isinstance(message, UserMessage) and message.text]
    kept: list[Message] = []
    for message in reversed(said[1:]):
        if (room := room - estimate_text(message.text)) < 0 and kept:
            break
        kept.insert(0, UserMessage(message.text))
    return [_clipped(replace(first, images=()), max(room, 400)) for first in said[:1]] + kept


def without_pinned_notes(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if not (isinstance(message, UserMessage) and message.pinned)]


def unsigned(message: AssistantMessage) -> AssistantMessage:
    """The reply with its `replay` marked stale: a signature covers all before it, so an edit voids it."""
    if message.replay:
        replay = {**message.replay, "stale": True}
        replay.pop("arguments", None)  # their spelling would outweigh the calls, once those are clipped
        return replace(message, replay=replay)
    return message


def transcript(messages: Sequence[Message], room: int) -> list[str]:
    """A line of plain text for each message, which any provider takes, in at most `room` tokens."""
    share = max(room // max(len(messages), 1), 60)
    lines = []
    for message in messages:
        if isinstance(message, UserMessage):
            lines.append(f"USER: {clip_tokens(message.content, room // 4)}")
        elif isinstance(message, AssistantMessage):
            said = " ".join(
                [message.text, *(f"{call.name}({call.arguments})" for call in message.tool_calls)]
            )
            lines.append(f"AGENT: {clip_tokens(said.strip(), 2 * share)}")
        else:
            lines.append(f"RESULT: {clip_tokens(message.output, share)}")
    excess = sum(estimate_text(line) + LINE_TOKENS for line in lines) - room
    start = end = len(lines) // 3
    while excess > 0 and (start or end < len(lines)):
        if start and (end == len(lines) or start > (len(lines) - end) // 2):
            start -= 1
            excess -= estimate_text(lines[start]) + LINE_TOKENS
        else:
            excess -= estimate_text(lines[end]) + LINE_TOKENS
            end += 1
    if start < end:
        lines[start:end] = [f"[{end - start} messages left out]"]
    return lines


def _cleared(message: Message) -> Message:
    if isinstance(message, AssistantMessage):
        return _clipped(message, 100)
    if isinstance(message, ToolResult) and (len(message.output) > SMALL or message.images):
        return replace(message, output=CLEARED, images=(), diff="")
    return message


def _clipped(message: Message, tokens: int) -> Message:
    if isinstance(message, ToolResult):
        return replace(message, output=clip_tokens(message.output, tokens))
    if isinstance(message, UserMessage):
        return replace(message, notes=tuple(clip_tokens(note, tokens) for note in message.notes))
    calls = tuple(_clipped_call(call, tokens) for call in message.tool_calls)
    return replace(message, reasoning=clip_tokens(message.reasoning, tokens), tool_calls=calls)


def _clipped_call(call: ToolCall, tokens: int) -> ToolCall:
    arguments = {
        name: clip_tokens(value, tokens) if isinstance(value, str) else value
        for name, value in call.arguments.items()
    }
    return replace(call, arguments=arguments)
