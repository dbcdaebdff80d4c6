"""Making text from anywhere fit to store, send and show."""

import re

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# Controls other than newline and tab, and the marks that reorder text on screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def encodable(text: str) -> str:
    """Replace what UTF-8 cannot hold, such as the stray bytes of a file name."""
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot drive a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], encodable(text).replace("\r\n", "\n"))


def clip_middle(text: str, limit: int) -> str:
    """Keep about `limit` characters, from the two ends."""
    if len(text) <= limit:
        return text
    head, tail = limit // 2, limit - limit // 2
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out …]\n{text[len(text) - tail :]}"
