"""Completing /commands and @files."""

import contextlib
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterable

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from handrail.core.errors import ToolError
from handrail.core.text import printable
from handrail.settings.table import Settings
from handrail.workspace.search import Ripgrep

FRESH_SECONDS = 10


class Completions(Completer):
    def __init__(self, settings: Settings, commands: Callable[[], dict[str, str]]) -> None:
        self._settings = settings
        self._commands = commands
        self._files: list[str] = []
        self._listed = float("-inf")

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/[\w-]*", before):
            for name, about in self._commands().items():
                if name.startswith(before[1:]):
                    yield Completion(printable(f"/{name}"), -len(before), display_meta=printable(about))
        elif mention := _mention(before):
            wanted = mention[1:].lower()
            for name in sorted((name for name in self._files if wanted in name.lower()), key=len)[:30]:
                yield Completion(printable(f'@"{name}"' if " " in name else f"@{name}"), -len(mention))

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if _mention(document.text_before_cursor) and time.monotonic() > self._listed + FRESH_SECONDS:
            with contextlib.suppress(ToolError):
                self._files, _ = await Ripgrep(self._settings).files(self._settings.workdir, "", False)
            self._listed = time.monotonic()
        for completion in self.get_completions(document, complete_event):
            yield completion


def _mention(before: str) -> str:
    found = re.search(r"(?<![A-Za-z0-9_])@[^\s@]*$", before[-300:])
    return found[0] if found else ""
