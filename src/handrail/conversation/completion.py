"""Completing /commands and @files."""

import contextlib
import re
import time
from typing import NamedTuple

from handrail.conversation.conversation import Conversation
from handrail.core.errors import ToolError
from handrail.workspace.search import Ripgrep

FRESH_SECONDS = 10
MOST_FILES = 30


class Completion(NamedTuple):
    """`text` takes the place of the last `replaces` characters."""

    text: str
    replaces: int
    about: str = ""


class Completer:
    """Completes what is being typed in one conversation."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._files: list[str] = []
        self._listed = float("-inf")

    async def complete(self, typed: str) -> list[Completion]:
        """Return the ways in which the text before the cursor could go on."""
        if re.fullmatch(r"/[\w:-]*", typed):
            from handrail.conversation.commands import describe_commands  # they would delay the prompt

            commands = describe_commands(self._conversation).items()
            return [
                Completion(f"/{name}", len(typed), about)
                for name, about in commands
                if name.startswith(typed[1:])
            ]
        if not (mention := re.search(r"(?<![A-Za-z0-9_])[@＠]([^\s@]*)$", typed[-300:])):
            return []
        wanted = mention[1].lower()
        names = sorted((name for name in await self._names() if wanted in name.lower()), key=len)
        return [
            Completion(f'@"{name}"' if " " in name else f"@{name}", len(mention[0]))
            for name in names[:MOST_FILES]
        ]

    async def _names(self) -> list[str]:
        if time.monotonic() > self._listed + FRESH_SECONDS:
            settings = self._conversation.settings
            with contextlib.suppress(ToolError):
                self._files, _ = await Ripgrep(settings).files(settings.workdir, "", False)
            self._listed = time.monotonic()
        return self._files
