"""A menu as it is being picked from."""

import asyncio

from handrail.conversation.updates import Menu, Option
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.text.columns import columns

ROWS = 8


class Picker:
    """`chosen` gets the option, or None if the user cancels."""

    def __init__(self, menu: Menu) -> None:
        self.menu = menu
        self.chosen: asyncio.Future[Option | None] = asyncio.get_running_loop().create_future()
        self._options = menu.options
        self._at = 0

    @property
    def hint(self) -> str:
        if not self.menu.searchable:
            return tr("↑↓ choose, Enter opens, Esc cancels")
        place = f"{min(self._at + 1, len(self._options))}/{len(self._options)}"
        return f"{place} · " + tr("Type to search, ↑↓ choose, Enter opens, Esc cancels")

    def search(self, query: str) -> None:
        self._options, self._at = self.menu.matching(query), 0

    def move(self, step: int) -> None:
        if self._options:
            self._at = (self._at + step) % len(self._options)

    def choose(self) -> None:
        if self._options and not self.chosen.done():
            self.chosen.set_result(self._options[self._at])

    def cancel(self) -> None:
        if not self.chosen.done():
            self.chosen.set_result(None)

    def lines(self, width: int) -> list[tuple[str, str]]:
        """The rows around the chosen one, each cut to one line so that it stays in view."""
        first = max(self._at - ROWS + 1, 0)
        lines = []
        for index, option in enumerate(self._options[first : first + ROWS], first):
            about = _cut(f"  {option.about}".rstrip(), width // 2)
            label = _cut(option.label, width - columns(about) - 3)
            is_chosen = index == self._at
            lines.append(("reverse" if is_chosen else "", f"{'▸' if is_chosen else ' '} {label}{about}"))
        return lines or [("class:dim", tr("Nothing matches."))]


def _cut(text: str, width: int) -> str:
    from rich.text import Text  # it would delay the prompt

    line = Text(printable(text).replace("\n", " "))
    line.truncate(width, overflow="ellipsis")
    return line.plain
