"""Bytes to text, for files as people really save them."""

import codecs
import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

PREFERRED = ("gbk",)
"""What is preferred when the user names nothing."""
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
DECLARED = 0.95
"""chardet's confidence in a `coding:` comment, or an XML or HTML declaration."""
SAMPLE_BYTES = 50_000
MAX_STRAY_BYTES = 2
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_LONG_CHARACTER = re.compile(rb"[\xe0-\xf4][\x80-\xbf]{2}")
_DECLARATION = (
    r"(?i)(?:(?:.*\n)?[ \t]*#.*?coding[:=][ \t]*|<\?xml[^>]*encoding=|@charset |\s*<(?s:.*?)\bmeta\s[^>]*charset=)"
    r"""["']?([\w-]+)"""
)


class Decoded(NamedTuple):
    """`text` has no BOM and may hold U+FFFD, so it is for showing, never for writing back."""

    text: str
    encoding: str
    is_guess: bool = False


def decode(data: bytes, encodings: Sequence[str] = ()) -> Decoded:
    """Decode a file. `encodings` are the user's preference; a single one beside UTF-8 is obeyed."""
    encoding, is_guess = encoding_of(data, encodings)
    return Decoded(data.decode(encoding, "replace").removeprefix("\ufeff"), encoding, is_guess)


def decode_lines(data: bytes, encodings: Sequence[str] = ()) -> Decoded:
    """Decode what several programs or editors have written, so that only some lines may be UTF-8."""
    with contextlib.suppress(UnicodeDecodeError):
        return Decoded(data.decode("utf-8-sig"), "utf-8")
    is_mostly_utf8 = _is_utf8(data)
    if data.startswith(tuple(BYTE_ORDER_MARKS)) and not data.startswith(codecs.BOM_UTF8):
        return decode(data)
    lines = data.splitlines(keepends=True)
    # A short legacy line can pass for two-byte UTF-8 by chance.
    utf8 = {line for line in lines if (is_mostly_utf8 or _LONG_CHARACTER.search(line)) and _is_utf8(line)}
    encoding, is_guess = encoding_of(b"".join(line for line in lines if line not in utf8), encodings)
    text = "".join(line.decode("utf-8" if line in utf8 else encoding, "replace") for line in lines)
    return Decoded(text.removeprefix("\ufeff"), encoding, is_guess)


def encoding_of(data: bytes, encodings: Sequence[str] = ()) -> tuple[str, bool]:
    """Return the encoding, and whether it is only a guess."""
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding, False
    if not _is_utf8(data):
        return _detect(data, encodings)
    # A few legacy characters can pass for two-byte UTF-8 by chance.
    if not data.isascii() and not _LONG_CHARACTER.search(data):
        return declared_encoding(data[:1000].decode(errors="replace")) or "utf-8", False
    return "utf-8", False


def declared_encoding(text: str) -> str:
    """What the text says of itself, in a `coding:` comment or as XML, CSS or HTML do. A mention does not count."""
    if found := re.match(_DECLARATION, text[:1000]):
        with contextlib.suppress(LookupError, ValueError):
            if "<#".encode(found[1]) == b"<#":
                return codecs.lookup(found[1]).name.replace("gb2312", "gbk")
    return ""


def _detect(data: bytes, encodings: Sequence[str]) -> tuple[str, bool]:
    import chardet

    named = [name for name in encodings if name not in ("utf-8", "utf8")]
    sample = _sample(data)
    preferred = {}
    for name in reversed(named or PREFERRED):
        with contextlib.suppress(LookupError):
            preferred[sample.decode(name, "replace")] = name
    best, best_score = "utf-8", -1.0
    for found in chardet.detect_all(sample, ignore_threshold=True, compat_names=False):
        if (encoding := found["encoding"]) in (None, "ascii"):
            return "utf-8", False
        # The detector names supersets, such as GB18030, so two names are one if they read the sample alike.
        same = preferred.get(sample.decode(encoding, "replace"))
        if found["confidence"] >= DECLARED:
            return ("gbk" if (encoding, same) == ("gb18030", "gbk") else encoding), False
        if (score := found["confidence"] * (2 if same else 1)) > best_score:
            best, best_score = same or encoding, score
    if len(named) == 1 and any("\ufffd" not in text for text in preferred):
        return named[0], False
    return best, True


def _is_utf8(data: bytes) -> bool:
    """Whether the data is UTF-8 but for stray bytes, which must be fewer than its valid continuation bytes."""
    if data.isascii():
        return True
    with_stray = len(data.decode("utf-8", "surrogateescape"))
    return len(data) - with_stray > with_stray - len(data.decode("utf-8", "ignore"))


def _sample(data: bytes) -> bytes:
    """The opening, where a declaration stands, and the first stretch that is not ASCII."""
    first = _NOT_ASCII.search(data)
    start = max(first.start() - 1000, 1000) if first else 1000
    sample = data[:1000] + data[start : start + SAMPLE_BYTES]
    # One stray byte would rule out every two-byte encoding. GB18030 takes the pairs of all of them.
    paired = sample.decode("gb18030", "ignore").encode("gb18030")
    stray = len(sample) - len(paired)
    return paired if stray <= MAX_STRAY_BYTES and len(_NOT_ASCII.findall(paired)) >= 8 * stray else sample
