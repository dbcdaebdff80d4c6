"""A line for the user to read. Its tone is data, so that no shell guesses a colour from its words."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Tone = Literal["plain", "dim", "good", "warning", "bad"]


class Line(Struct, frozen=True):
    text: str
    tone: Tone = "plain"


def joined(lines: Iterable[Line]) -> str:
    """The lines as plain text, for where there is no colour."""
    return "\n".join(line.text for line in lines)
