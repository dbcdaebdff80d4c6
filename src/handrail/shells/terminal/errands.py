"""What a conversation on a live screen has the pager, the editor and the clipboard do."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

from handrail.conversation.updates import Copied, Failed, Shown, Update
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.shells.terminal.screen import Screen
from handrail.shells.terminal.view import View
from handrail.shells.tty import programs
from handrail.shells.tty.styles import is_long, styled


class Errands:
    def __init__(self, screen: Screen, view: View) -> None:
        self._screen = screen
        self._view = view
        self._running: set[asyncio.Task[None]] = set()

    def take(self, update: Update) -> bool:
        """Return whether the update was one for those programs."""
        match update:
            case Shown(_, diffs) if is_long(diffs):
                self.page(diffs)
            case Copied(text):
                self._start(self._copy(text))
            case _:
                return False
        return True

    def page(self, diffs: Sequence[str]) -> None:
        self._start(self._screen.lend(lambda: programs.page(diffs)))

    def edit_input(self, text: str) -> None:
        async def edit() -> None:
            edited = await self.edited(text)
            self._screen.input.text = ""
            self._screen.prepend_input(edited.removesuffix("\n"))

        self._start(edit())

    async def edited(self, text: str) -> str:
        """The text as the user's editor leaves it, or as it was if that fails."""
        try:
            return await self._screen.lend(lambda: programs.edit(text))
        except HandrailError as error:
            self._view.show(Failed(error))
            return text

    async def _copy(self, text: str) -> None:
        self._screen.signal(programs.copy_sequence(text))
        if await asyncio.to_thread(programs.copy, text):
            self._view.print(styled(tr("Copied."), "dim"))
        else:
            self._view.print(
                styled(tr("Sent to the terminal's clipboard, if the terminal allows that."), "dim")
            )

    def _start(self, errand: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(errand)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
