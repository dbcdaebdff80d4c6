"""Markdown as Chinese is written, with no space after a full-width mark."""

import functools
import unicodedata
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough


def cjk_emphasis(parser: MarkdownIt) -> None:
    """A plugin that makes `**注意：**这是` bold. CommonMark wants a space between the mark and the next word."""
    parser.inline.ruler.at("emphasis", functools.partial(_loosened, emphasis.tokenize))
    parser.inline.ruler.at("strikethrough", functools.partial(_loosened, strikethrough.tokenize))


def _loosened(rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool) -> bool:
    start, source, known = state.pos, state.src, len(state.delimiters)
    if not rule(state, silent):
        return False
    before, after = source[start - 1 : start] or " ", source[state.pos : state.pos + 1] or " "
    if source[start] != "_" and (_is_wide(before) or _is_wide(after)):
        for delimiter in state.delimiters[known:]:
            delimiter.open |= not after.isspace() and not _closes(after)
            delimiter.close |= not before.isspace() and not _opens(before)
    return True


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _opens(character: str) -> bool:
    return unicodedata.category(character) in ("Ps", "Pi")


def _closes(character: str) -> bool:
    return unicodedata.category(character) in ("Pe", "Pf") or character in "，。、；：！？"
