"""A line for the user to read. Its tone is data, so that no shell guesses a colour from its words."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from handrail.core.advice import Advice
from handrail.core.language import tr

Tone = Literal["plain", "dim", "good", "warning", "bad"]


class Line(Struct, frozen=True):
    text: str
    tone: Tone = "plain"
    flagless: str = ""
    """If `text` names a flag: what a shell with buttons shows in its place."""


def advised(text: str, tone: Tone, advice: Advice | None) -> Line:
    """The line for a notice or an error, which may have been made from `advice`."""
    return Line(tr(text), tone, tr(advice.cause) if advice else "")


def joined(lines: Iterable[Line]) -> str:
    """The lines as plain text, for where there is no colour."""
    return "\n".join(line.text for line in lines)
