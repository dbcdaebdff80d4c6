"""What the model is sent, in no provider's encoding."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.messages import AssistantMessage, Message, ToolSchema
from handrail.core.tokens import IMAGE_TOKENS, estimate_messages, estimate_text

ROUND_WINDOWS = (2048, 4096, 8192, 16_384, 32_768, 65_536)
"""The default windows of local servers."""
PADDING = rb" {4,}|-{4,}|={4,}"
"""Indentation and rules, of which a long run is one token."""


class Request(Struct, frozen=True):
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    system: str = ""
    temperature: float | None = None
    """Overrides the endpoint's own."""

    @property
    def has_recent_images(self) -> bool:
        return any(not isinstance(each, AssistantMessage) and each.images for each in self.messages[-8:])

    def followed_by(self, *messages: Message) -> "Request":
        return replace(self, messages=[*self.messages, *messages])

    def tokens(self) -> int:
        """An estimate that errs on the high side."""
        return estimate_text(self.system + str(self.tools)) + estimate_messages(self.messages)

    def was_cut(self, counted: int, body: bytes) -> bool:
        """Whether the server `counted` fewer tokens than any tokenizer would in this request, sent as `body`."""
        is_a_full_window = any(0 <= window - counted <= 8 for window in ROUND_WINDOWS)
        share = 0.65 if is_a_full_window else 0.4
        if not 0 < counted < share * len(body) / 3:
            return False
        # Servers may drop old reasoning, and count a picture as next to nothing.
        certain = self.tokens() - sum(
            estimate_text(each.reasoning)
            if isinstance(each, AssistantMessage)
            else IMAGE_TOKENS * len(each.images)
            for each in self.messages
        )
        certain -= sum(map(len, re.findall(PADDING, body))) // 3
        return counted < share * certain and (is_a_full_window or certain - counted > 3000)
