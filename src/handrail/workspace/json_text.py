"""Writing a changed value back into JSON text, so that what stays keeps its spelling and layout."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    value: Any
    start: int
    end: int


class JsonText:
    """With `escapes`, new text is written in ASCII."""

    def __init__(self, text: str, escapes: bool) -> None:
        self._text = text
        self._escapes = escapes
        indent = re.match(r"\s*[{\[]\r?\n([ \t]+)", text)
        self._indent = indent[1] if indent else None
        self._separators = (",", ":") if re.match(r'\s*\{"\w+":\S', text) else None

    def holding(self, value: Any) -> str:
        text = self._text
        start = len(text) - len(text.lstrip())
        old, end = _DECODER.raw_decode(text, start)
        return text[:start] + self._changed(_Member(old, start, end), value) + text[end:]

    def _changed(self, old: _Member, new: Any) -> str:
        if _is_same(old.value, new):
            return self._text[old.start : old.end]
        if _has_same_keys(old.value, new):
            return self._object(old, new)
        if isinstance(old.value, list) and isinstance(new, list) and old.value and new:
            return self._array(old, new)
        return self._written(new, old.start)

    def _object(self, old: _Member, new: dict[str, Any]) -> str:
        members, pieces, position = list(self._members(old)), [], old.start
        for key, member in zip(members[::2], members[1::2], strict=True):
            pieces += [self._text[position : member.start], self._changed(member, new[key.value])]
            position = member.end
        return "".join([*pieces, self._text[position : old.end]])

    def _array(self, old: _Member, new: list[Any]) -> str:
        members = list(self._members(old))
        opening, closing = self._text[old.start : members[0].start], self._text[members[-1].end : old.end]
        between = self._text[members[0].end : members[1].start] if len(members) > 1 else f",{opening[1:]}"
        unused: dict[str, list[_Member]] = {}
        for member in reversed(members):
            unused.setdefault(_canonical(member.value), []).append(member)
        kept = [same.pop() if (same := unused.get(_canonical(value))) else None for value in new]
        spare = sorted((member for same in unused.values() for member in same), key=lambda each: each.start)
        items = []
        for value, source in zip(new, kept, strict=True):
            like = source or _likest(spare, value)
            items.append(self._changed(like, value) if like else self._written(value, members[0].start))
        return opening + between.join(items) + closing

    def _members(self, container: _Member) -> Iterator[_Member]:
        """An array's items, or an object's keys and values in turn."""
        end = container.start + 1
        while (gap := _BETWEEN.match(self._text, end)) and gap.end() < container.end - 1:
            value, end = _DECODER.raw_decode(self._text, gap.end())
            yield _Member(value, gap.end(), end)

    def _written(self, value: Any, place: int) -> str:
        """A new value, indented as the line that holds `place`."""
        written = json.dumps(
            value, indent=self._indent, separators=self._separators, ensure_ascii=self._escapes
        )
        if "\n" not in written:
            return written
        line = self._text[self._text.rfind("\n", 0, place) + 1 : place]
        return written.replace("\n", "\n" + line.removesuffix(line.lstrip()))


def _canonical(value: Any) -> str:
    return json.dumps(value)


def _is_same(old: Any, new: Any) -> bool:
    """Not by `==`, for which NaN differs from itself and 1 is true."""
    return _canonical(old) == _canonical(new)


def _has_same_keys(old: Any, new: Any) -> bool:
    return isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys()


def _likest(members: list[_Member], new: Any) -> _Member | None:
    """The object of which `new` is most likely an edit."""
    alike = (member for member in members if _has_same_keys(member.value, new))
    return max(alike, key=lambda each: sum(each.value[key] == new[key] for key in new), default=None)
