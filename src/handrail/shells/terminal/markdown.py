"""Markdown as it streams: each finished piece is rendered once, so the last line costs what the first did."""

import functools
import io
import os
import re
import shutil
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.syntax import Syntax
from rich.text import Text

from handrail.core.text import printable
from handrail.text.markdown import cjk_emphasis

THEME = "ansi_dark"  # the terminal's own colours, so it suits light and dark alike
MOST_HELD_LINES = 8
MOST_TABLE_LINES = 200
CODE_CONTEXT = 12
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`\s]*)[^`]*$")
_ITEM = re.compile(r"([-*+]|\d+[.)]) ")
_PADDING = re.compile(r" +$", re.MULTILINE)


@functools.cache
def _parser() -> MarkdownIt:
    return MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"]).use(cjk_emphasis)


class MarkdownStream:
    """`feed` and `finish` yield the pieces that are ready to print."""

    def __init__(self) -> None:
        self._partial = ""
        self._block: list[str] = []
        self._fence: re.Match[str] | None = None
        self._code: list[str] = []
        self._after_blank = True

    @property
    def unfinished(self) -> str:
        return "\n".join([*self._block[-MOST_HELD_LINES:], printable(self._partial[-1000:])]).strip("\n")

    def feed(self, text: str) -> Iterator[str]:
        *lines, self._partial = (self._partial + text).split("\n")
        for line in lines:
            yield from self._line(printable(line.removesuffix("\r")))

    def finish(self) -> Iterator[str]:
        yield from self.feed("\n" if self._partial else "")
        yield from self._flush()

    def _line(self, line: str) -> Iterator[str]:
        if self._fence:
            if line.strip().startswith(self._fence[1]) and not line.strip().strip("`~"):
                self._fence, self._code = None, []
            else:
                yield self._code_line(line, self._fence[2])
        elif fence := _FENCE.match(line):
            yield from self._flush()
            self._fence = fence
        elif not line.strip():
            yield from self._flush()
            if not self._after_blank:
                yield ""
        else:
            most = MOST_TABLE_LINES if line.startswith("|") else MOST_HELD_LINES
            if _ITEM.match(line) or len(self._block) >= most:
                yield from self._flush()
            self._block.append(line)
        self._after_blank = not line.strip()

    def _code_line(self, line: str, language: str) -> str:
        """The lines before it tell the highlighter whether this one is inside a string."""
        self._code = [*self._code[-CODE_CONTEXT:], line]
        code = "\n".join(self._code) + "\n"
        lines = Syntax(code, language or "text", theme=THEME).highlight(code).split(allow_blank=True)
        return _rendered(Text("  ") + lines[len(self._code) - 1], soft_wrap=True).removesuffix("\n")

    def _flush(self) -> Iterator[str]:
        if self._block:
            indent = len(self._block[0]) - len(self._block[0].lstrip(" "))
            source = "  \n".join(line.removeprefix(" " * indent) for line in self._block)
            block = Markdown("", code_theme=THEME, hyperlinks=False)
            block.parsed, self._block = _parser().parse(source), []
            text = _rendered(Padding.indent(block, indent) if indent else block)
            yield _PADDING.sub("", text).strip("\n")


def _rendered(item: RenderableType, soft_wrap: bool = False) -> str:
    """The item with its styles. With `soft_wrap` it is the terminal that wraps, so copies stay exact."""
    file, is_plain = io.StringIO(), os.environ.get("TERM") == "dumb"
    console = Console(file=file, force_terminal=not is_plain, width=shutil.get_terminal_size().columns)
    console.print(item, soft_wrap=soft_wrap)
    return file.getvalue()
