"""A line for the user to read. Its tone is data, so that no shell guesses a colour from its words."""

from collections.abc import Iterable, Sequence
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


def capped(texts: Sequence[str], most: int) -> list[str]:
    """The first few texts, and then one that counts the rest."""
    if len(texts) <= most:
        return list(texts)
    return [*texts[:most], tr("and {count} more", count=len(texts) - most)]


def listed(names: Sequence[str], most: int) -> str:
    """The first few names on one line, with a count of the rest."""
    first = ", ".join(names[:most])
    if len(names) <= most:
        return first
    return tr("{listed} and {count} more", listed=first, count=len(names) - most)


def joined(lines: Iterable[Line]) -> str:
    """The lines as plain text, for where there is no colour."""
    return "\n".join(line.text for line in lines)
