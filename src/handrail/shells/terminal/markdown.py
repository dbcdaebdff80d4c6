"""Markdown as it streams: each finished piece is rendered once, so the last line costs what the first did."""

import functools
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import RenderableType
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


@functools.cache
def _parser() -> MarkdownIt:
    return MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"]).use(cjk_emphasis)


class MarkdownStream:
    def __init__(self) -> None:
        self._partial = ""
        self._block: list[str] = []
        self._fence: re.Match[str] | None = None
        self._code: list[str] = []
        self._after_blank = True

    @property
    def unfinished(self) -> str:
        return "\n".join([*self._block[-MOST_HELD_LINES:], printable(self._partial[-1000:])]).strip("\n")

    def feed(self, text: str) -> Iterator[RenderableType]:
        *lines, self._partial = (self._partial + text).split("\n")
        for line in lines:
            yield from self._line(printable(line.removesuffix("\r")))

    def finish(self) -> Iterator[RenderableType]:
        yield from self.feed("\n" if self._partial else "")
        yield from self._flush()

    def _line(self, line: str) -> Iterator[RenderableType]:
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
                yield Text()
        else:
            most = MOST_TABLE_LINES if line.startswith("|") else MOST_HELD_LINES
            if _ITEM.match(line) or len(self._block) >= most:
                yield from self._flush()
            self._block.append(line)
        self._after_blank = not line.strip()

    def _code_line(self, line: str, language: str) -> RenderableType:
        """The lines before it tell the highlighter whether this one is inside a string."""
        self._code = [*self._code[-CODE_CONTEXT:], line]
        code = "\n".join(self._code) + "\n"
        lines = Syntax(code, language or "text", theme=THEME).highlight(code).split(allow_blank=True)
        return Text("  ") + lines[len(self._code) - 1]

    def _flush(self) -> Iterator[RenderableType]:
        if self._block:
            indent = len(self._block[0]) - len(self._block[0].lstrip(" "))
            source = "  \n".join(line.removeprefix(" " * indent) for line in self._block)
            rendered = Markdown("", code_theme=THEME, hyperlinks=False)
            rendered.parsed, self._block = _parser().parse(source), []
            yield Padding.indent(rendered, indent) if indent else rendered
