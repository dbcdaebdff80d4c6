"""Putting masks in the place of secrets."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from msgspec import Struct
from msgspec.structs import asdict, replace

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.core.secrets import (
    LONG,
    SHORTEST,
    Secret,
    is_distinctive,
    is_stock_password,
    seems_real,
    url_passwords,
)
from handrail.core.text import shared_start

T = TypeVar("T")
Span = tuple[int, int, str]
"""Where a secret starts and ends, and its name."""

MASK = re.compile(r"\[masked:[\w.-]+\]")
URL_PASSWORD = "password"
SHORTEST_AT_A_CUT = 3
_CUT = r"\n\[… [\d,]+ \w+ left out| \[\.\.\. (?:line clipped|omitted end)|…\]\n|(?<=\d:)…|(?m:^…|…$)"
"""The marks that handrail leaves where it shortens a text."""
NEAR_A_CUT = 300
_PASSWORD_START = r"""://[^\s:/"'`]*:(?!\d*\Z)([^\s/?#"'`@]+)\Z"""
_PASSWORD_END = r"""(?:/{0,2}[^\s:/"'`@]*:)?([^\s/?#"'`@]+)@"""
"""What a cut leaves of a URL's login, on either side."""
_BETWEEN = r"""[\\"'`\]]{0,3}[ \t]*(?:=>|[=:,|\t ])[ \t]*"""


def mask(name: str) -> str:
    return f"[masked:{re.sub(r'[^0-9A-Za-z_.-]', '_', name) or 'secret'}]"


def refuse_masks(arguments: object) -> None:
    """Raise `ToolError` if they hold a mask, which a tool would write in place of the real value."""
    if found := MASK.search(str(arguments)):
        raise ToolError(
            tr_both(
                "Nothing was done: {mask} stands for a secret that you cannot see, and must not be "
                "written anywhere. Edit the text around it without quoting it, match it with a pattern "
                "in sed, or have the program read its variable.",
                mask=found[0],
            )
        )


class Redactor:
    """Masks the secrets that it knows, and any password in a URL.

    `discover` returns the secrets that have turned up since it was last called. None is ever forgotten.
    """

    def __init__(
        self, secrets: Iterable[Secret] = (), discover: Callable[[], Iterable[Secret]] = tuple
    ) -> None:
        self._discover = discover
        self._known: set[Secret] = set()
        self._anywhere: dict[str, str] = {}
        """Each spelling of a distinctive value, with its name."""
        self._by_name: dict[str, set[str]] = {}
        """Each spelling of any other value, with its names."""
        self.add(secrets)

    @property
    def known(self) -> frozenset[Secret]:
        return frozenset(self._known)

    def add(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            if secret in self._known or not secret.value:
                continue
            self._known.add(secret)
            if is_distinctive(secret.value) and not secret.only_by_name:
                for spelling in _spellings(secret.value):
                    self._anywhere.setdefault(spelling, secret.name)
                continue
            for spelling in _spellings(secret.value):
                self._by_name.setdefault(spelling, set()).add(secret.name)

    def refresh(self) -> None:
        """Learn of new secrets. Call it when files may have changed."""
        self.add(self._discover())

    def __call__(self, text: str) -> str:
        if not self._may_hold_any(text):
            return text
        spans = [*self._values(text), *self._at_cuts(text), *self._named(text), *self._passwords(text)]
        if not spans:
            return text
        pieces, position = [], 0
        for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= position:
                pieces += [text[position:start], mask(name)]
            position = max(position, end)
        return "".join([*pieces, text[position:]])

    def throughout(self, value: T) -> T:
        """Mask every string in an event or in plain data."""
        return map_strings(self, value)

    def names_in(self, text: str) -> set[str]:
        """Name the known secrets that the text gives away. A stock password gives nothing away."""
        names = {name for spelling, name in self._anywhere.items() if spelling in text}
        names |= {name for start, end, name in self._named(text) if not is_stock_password(text[start:end])}
        for found in url_passwords(text):
            if not is_stock_password(found["password"]):
                names |= self._by_name.get(found["password"], set())
        return names

    def _may_hold_any(self, text: str) -> bool:
        """A quick test that nearly all text fails: for a URL, a cut, or a part of a known value."""
        for sign in (":/", ":\\/", "…", "[...", *self._by_name):
            if sign in text:
                return True
        return any(value[:SHORTEST] in text or value[-SHORTEST:] in text for value in self._anywhere)

    def _values(self, text: str) -> Iterator[Span]:
        """Find whole values, and the start or the end of one that a cut went through."""
        for value, name in self._anywhere.items():
            for start in _places(value[:SHORTEST], text):
                end = start + shared_start(value, text[start : start + len(value)])
                if end - start == len(value) or _is_fragment(text[start:end], text[end : end + 1]):
                    yield start, end, name
            for place in _places(value[-SHORTEST:], text):
                end = place + SHORTEST
                start = end - shared_start(value[::-1], text[max(end - len(value), 0) : end][::-1])
                if _is_fragment(text[start:end], text[max(start - 1, 0) : start]):
                    yield start, end, name

    def _at_cuts(self, text: str) -> Iterator[Span]:
        """Find what is left of a value on either side of a cut, even if it is short or looks like a word."""
        for cut in re.finditer(_CUT, text):
            start, end = cut.span()
            if before := re.compile(_PASSWORD_START).search(text, max(start - NEAR_A_CUT, 0), start):
                yield *before.span(1), URL_PASSWORD
            if after := re.compile(_PASSWORD_END).match(text, end, end + NEAR_A_CUT):
                yield *after.span(1), URL_PASSWORD
            for value, name in self._anywhere.items():
                for size in range(SHORTEST_AT_A_CUT, min(len(value), LONG)):
                    if text.endswith(value[:size], 0, start) and not value.startswith("http"):
                        yield start - size, start, name
                    if text.startswith(value[-size:], end):
                        yield end, end + size, name

    def _named(self, text: str) -> Iterator[Span]:
        """Find `NAME=value` and its like. In another letter case it needs quotes, since code has `key=key`."""
        for value, names in self._by_name.items():
            for name in names if value in text else ():
                key = re.escape(name)
                before = rf"""(?:{key}{_BETWEEN}\\*["'`]?|(?i:\b{key}){_BETWEEN}\\*["'])"""
                for found in re.finditer(rf"{before}({re.escape(value)})(?![\w(\[]|[.-]\w)", text):
                    yield *found.span(1), name

    def _passwords(self, text: str) -> Iterator[Span]:
        for found in url_passwords(text):
            password = found["password"]
            if password in self._by_name or seems_real(found["user"], password):
                yield *found.span("password"), URL_PASSWORD


class Unmasked(Redactor):
    """For an agent whose tools are all its programmer's own."""

    def __call__(self, text: str) -> str:
        return text


def map_strings(change: Callable[[str], str], value: T) -> T:
    """Apply `change` to every string in structs, lists and tables. What it leaves alone stays the same object."""
    if not value:
        return value
    old: Any = value
    new: Any = value
    if isinstance(old, str):
        new = change(old)
    elif isinstance(old, Struct):
        new = replace(old, **{name: map_strings(change, each) for name, each in asdict(old).items() if each})
    elif isinstance(old, dict):
        new = {key: map_strings(change, each) for key, each in old.items()}
    elif isinstance(old, list | tuple):
        new = type(old)(map_strings(change, each) for each in old)
    return value if new == old else new


def _spellings(value: str) -> set[str]:
    """The value as JSON, Python, a shell and a URL write it, and each long line of it."""
    as_json = json.dumps(value)[1:-1]
    encoded = value.encode(errors="replace")
    lines = [line.strip() for line in value.splitlines() if not line.startswith("-----")]
    return {
        value,
        as_json,
        as_json.replace("/", "\\/"),
        json.dumps(as_json)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        re.sub(r'([$`"\\])', r"\\\1", value),
        quote(encoded, safe=""),
        quote_plus(encoded),
        *filter(is_distinctive, lines),
    }


def _places(part: str, text: str) -> Iterator[int]:
    place = text.find(part)
    while place >= 0:
        yield place
        place = text.find(part, place + 1)


def _is_fragment(part: str, neighbour: str) -> bool:
    """Whether a cut left this part of a secret. Code that tests for `"sk_live_"` holds none."""
    if part.startswith("http") and not re.search(r"\d", part):
        return False  # the start of a webhook's address
    return (neighbour in ("", "…") or neighbour.isspace()) and is_distinctive(part)
