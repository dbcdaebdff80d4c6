"""Plain output, in which no text can drive the terminal."""

import sys

from handrail.core.text import printable


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def answer(text: str) -> None:
    """A file or a pipe gets the text as it is."""
    print(printable(text) if sys.stdout.isatty() else text, flush=True)
