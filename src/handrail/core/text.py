"""Making text from anywhere fit to store, send and show."""

import re

CLIP_MARK = re.compile(r"\[… [\d,]+ characters left out")
_ERROR_WORDS = ("err", "fail", "fatal", "exception", "panic", "undefined", "错误", "失败")
_ERROR = (
    r"(?:[Ee]rror|Exception|[Ff]atal|panic)(?:\[\w+\]| [A-Z]+\d+)?:|\b(?:ERROR|FAIL|FAILED|FATAL)\b|^\s*[Ee]rror\b"
    r"|npm (?:ERR!|error)|\] Error \d|panicked at|undefined reference|错误[:： ]|失败"
)
_LONE_SURROGATE = "[\ud800-\udfff]"
# Controls other than newline and tab, and the marks that reorder text on screen.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def encodable(text: str) -> str:
    """Replace what UTF-8 cannot hold, such as the stray bytes of a file name."""
    return text if text.isascii() else re.sub(_LONE_SURROGATE, "\ufffd", text)


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot drive a terminal."""
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], encodable(text).replace("\r\n", "\n"))


def shared_start(first: str, second: str) -> int:
    """How many characters the two start with alike."""
    differing = (index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(first), len(second)))


def error_lines(text: str, room: int) -> str:
    """Return the first distinct lines that report an error, each with its line end, in `room` characters."""
    lowered = text.lower()
    if not any(word in lowered for word in _ERROR_WORDS):  # far quicker than the pattern
        return ""
    kept: dict[str, None] = {}
    for line in filter(re.compile(_ERROR).search, text.split("\n")):
        if (entry := line[:300].rstrip() + "\n") not in kept:
            if (room := room - len(entry)) < 0:
                break
            kept[entry] = None
    return "".join(kept)


def clip_middle(text: str, limit: int) -> str:
    """Keep about `limit` characters: the two ends, and error lines from between them."""
    if len(text) <= limit:
        return text
    part = limit * 3 // 8
    errors = error_lines(text[part : len(text) - part], limit // 4) if limit >= 1000 else ""
    kept = 2 * part if errors else limit
    head, tail = text[: kept // 2], text[len(text) - (kept - kept // 2) :]
    if errors:
        return (
            f"{head}\n[… {len(text) - kept:,} characters left out, but for these lines:\n{errors}…]\n{tail}"
        )
    return f"{head}\n[… {len(text) - kept:,} characters left out …]\n{tail}"


def continued(shown: str, more: str) -> str:
    """Add live output to what is shown. A carriage return at its start draws the last line anew."""
    if more.startswith("\r"):
        return shown[: shown.rfind("\n") + 1] + more[1:]
    return shown + more
