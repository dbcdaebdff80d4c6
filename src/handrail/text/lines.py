"""A line for the user to read. Its tone is data, so that no shell guesses a colour from its words."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from handrail.core.language import tr_both

Tone = Literal["plain", "dim", "good", "warning", "bad"]


class Line(Struct, frozen=True):
    text: str
    tone: Tone = "plain"


def sentences(texts: Iterable[str]) -> str:
    """Join what `tr_both` returned, so that `tr` still knows the whole."""
    whole = ""
    for text in filter(None, texts):
        whole = tr_both("{first} {second}", first=whole, second=text) if whole else text
    return whole


def joined(lines: Iterable[Line]) -> str:
    """The lines as plain text, for where there is no colour."""
    return "\n".join(line.text for line in lines)
