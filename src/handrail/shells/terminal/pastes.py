"""Pasted text: telling it from typing where the terminal does not, and folding it when it is long."""

import re
import select
import time

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments

from handrail.core.language import tr

GAP_SECONDS = 0.05
"""Keys that follow a line end this closely were not typed."""
STRAGGLER_SECONDS = 0.5
"""A slow link may deliver the rest of a paste this late."""
MOST_LINES, MOST_CHARACTERS = 8, 800
FIRST_MARK = 0xFA000
"""In a private-use plane, clear of the icon fonts."""


class PasteAwareInput(Vt100Input):
    """Reports several lines that arrive at once as one paste, so that their line ends send nothing."""

    _last_paste = float("-inf")

    def read_keys(self) -> list[KeyPress]:
        keys = super().read_keys()
        if len(keys) < 2:
            return keys
        keys += self._read_until_quiet(0)
        if any(key.data in ("\r", "\n") for key in keys):
            keys += self._read_until_quiet(GAP_SECONDS)
        if not all(key.data in ("\r", "\n", "\t") or not isinstance(key.key, Keys) for key in keys):
            return keys
        text = "".join(key.data for key in keys)
        has_lines = re.search(r"[\r\n].", text.removesuffix("\n"), re.DOTALL)
        if not (has_lines or time.monotonic() - self._last_paste < STRAGGLER_SECONDS):
            return keys
        self._last_paste = time.monotonic()
        return [KeyPress(Keys.BracketedPaste, text)]

    def _read_until_quiet(self, seconds: float) -> list[KeyPress]:
        keys = []
        while not self.closed and select.select([self.fileno()], [], [], seconds)[0]:
            keys += super().read_keys()
        return keys


class Folds(Processor):
    """Each long paste is one character in the input box, drawn as a label, so it is moved over and deleted whole."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._labels: dict[int, str] = {}

    def fold(self, text: str) -> str:
        """Return what stands for the pasted text in the input box."""
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= MOST_LINES and len(text) <= MOST_CHARACTERS:
            return text
        mark = FIRST_MARK + len(self._texts)
        self._texts[mark] = text
        if lines > MOST_LINES:
            self._labels[mark] = tr("[{count} lines pasted]", count=lines)
        else:
            self._labels[mark] = tr("[{count} characters pasted]", count=len(text))
        return chr(mark)

    def unfolded(self, text: str) -> str:
        return text.translate(self._texts)

    def labelled(self, text: str) -> str:
        return text.translate(self._labels)

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        if not self._labels:
            return Transformation(transformation_input.fragments)
        fragments: StyleAndTextTuples = []
        starts = [0]
        for style, character, *_ in explode_text_fragments(transformation_input.fragments):
            shown = self.labelled(character)
            fragments.append((style if shown == character else "class:fold", shown))
            starts.append(starts[-1] + len(shown))
        return Transformation(fragments, lambda index: starts[min(index, len(starts) - 1)])
