"""Token estimates that need no tokenizer, and err on the high side."""

from collections.abc import Iterable

import msgspec

from handrail.core.messages import AssistantMessage, Message, UserMessage

IMAGE_TOKENS = 1600
FRAMING_TOKENS = 12


def estimate_text(text: str) -> int:
    """A token for every three bytes of UTF-8: right for code, and one for each Chinese character."""
    return -(-len(text.encode(errors="replace")) // 3)


def estimate_message(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        calls = len(msgspec.json.encode(message.tool_calls)) // 3
        return FRAMING_TOKENS + estimate_text(message.text) + estimate_text(message.reasoning) + calls
    text = message.content if isinstance(message, UserMessage) else message.output
    return FRAMING_TOKENS + estimate_text(text) + IMAGE_TOKENS * len(message.images)


def estimate_messages(messages: Iterable[Message]) -> int:
    return sum(map(estimate_message, messages))
