"""Fitting a replacement into a text, so that the lines which stay keep their own bytes."""

import difflib
import functools
import itertools
import re
from collections.abc import Iterator

from handrail.workspace.textfile import LINE_END, Splice

LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")


class Fitter:
    """Fits replacements into one text. It remembers what it works out, since an edit may have very many places."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._changed_lines = functools.cache(_changed_lines)
        self._ending, self._ending_holds = "", range(0)

    def fit(self, splice: Splice, old: str, new: str) -> Iterator[Splice]:
        """Narrow a splice to the lines that change, and end new lines as the nearest real one does."""
        real = self._text[splice.start : splice.end]
        before, after = LINE.findall(real), LINE.findall(splice.text)
        if (len(before), len(after)) != (len(LINE.findall(old)), len(LINE.findall(new))):
            old, new = real, splice.text
        starts = list(itertools.accumulate(map(len, before), initial=splice.start))
        for first, last, new_first, new_last in self._changed_lines(old, new):
            lines = "".join(after[new_first:new_last])
            if LINE_END.search(lines):
                lines = LINE_END.sub(self.ending_at(starts[first]), lines)
            yield Splice(starts[first], starts[last], lines)

    def ending_at(self, position: int) -> str:
        """The next line end, or else the text's last."""
        if position not in self._ending_holds:
            text = self._text
            found = LINE_END.search(text, position)
            self._ending_holds = range(position, (found.start() if found else len(text)) + 1)
            found = found or LINE_END.search(text, max(text.rfind("\n") - 1, 0))
            self._ending = found[0] if found else "\n"
        return self._ending


def _changed_lines(old: str, new: str) -> list[tuple[int, int, int, int]]:
    """Each run of lines that differs, as its start and end in `old` and then in `new`."""
    before, after = (LINE.findall(LINE_END.sub("\n", text)) for text in (old, new))
    opcodes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
