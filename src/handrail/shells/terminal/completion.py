"""The conversation's completions, as prompt_toolkit takes them."""

from collections.abc import AsyncGenerator, Iterable

from prompt_toolkit import completion
from prompt_toolkit.document import Document

from handrail.conversation.completion import Completer
from handrail.core.text import printable


class Completions(completion.Completer):
    def __init__(self, completer: Completer) -> None:
        self._completer = completer

    def get_completions(
        self, document: Document, complete_event: completion.CompleteEvent
    ) -> Iterable[completion.Completion]:
        return ()  # the input box only uses the asynchronous form

    async def get_completions_async(
        self, document: Document, complete_event: completion.CompleteEvent
    ) -> AsyncGenerator[completion.Completion, None]:
        for text, replaces, about in await self._completer.complete(document.text_before_cursor):
            yield completion.Completion(printable(text), -replaces, display_meta=printable(about))
