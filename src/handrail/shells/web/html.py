"""Markdown and diffs as HTML. Whatever text goes in stays text."""

import functools
import itertools
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import pygments
from markdown_it import MarkdownIt
from pygments import lexers
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.util import ClassNotFound

from handrail.core.text import printable
from handrail.text.diffs import Hunk, parse_diff

MAX_HIGHLIGHTED = 200_000
MAX_DIFF_LINES = 3000
_FORMATTER = HtmlFormatter(nowrap=True)


def text(value: str) -> str:
    return escape(printable(value))


def pre(value: str) -> str:
    return f"<pre>{text(value)}</pre>" if value else ""


def code_styles() -> str:
    light, dark = (
        "\n".join(HtmlFormatter(style=name).get_token_style_defs("code")) for name in ("xcode", "github-dark")
    )
    return (
        f"@media not (prefers-color-scheme: dark) {{{light}}}\n@media (prefers-color-scheme: dark) {{{dark}}}"
    )


@functools.lru_cache(256)
def _lexer(language: str) -> Lexer | None:
    for find, name in (
        (lexers.get_lexer_by_name, language),
        (lexers.get_lexer_for_filename, f"file.{language}"),
    ):
        try:
            return find(name, stripnl=False)
        except ClassNotFound:
            continue
    return None


def highlighted(code: str, language: str, _attributes: str = "") -> str:
    lexer = _lexer(language) if language and len(code) < MAX_HIGHLIGHTED else None
    return pygments.highlight(code, lexer, _FORMATTER) if lexer else escape(code)


_MARKDOWN = MarkdownIt(options_update={"html": False, "breaks": True, "highlight": highlighted})
_MARKDOWN.enable(["table", "strikethrough"]).disable("image")  # loading one would tell its host what was read


def markdown(source: str) -> str:
    rendered: str = _MARKDOWN.render(printable(source))
    return rendered.replace("<a href=", '<a target="_blank" rel="noreferrer" href=').replace(
        ' style="text-align:', ' class="'
    )


class _Line(NamedTuple):
    kind: str
    old: str
    new: str
    code: str


def diff(patch: str, *, split: bool = False, whole: bool = False) -> str:
    """One file's unified diff as a table; `split` puts old and new side by side."""
    parsed = parse_diff(printable(patch))
    if not parsed.hunks:
        return pre(parsed.header)
    lines = (line for hunk in parsed.hunks for line in _lines(hunk, parsed.path.rpartition(".")[2]))
    shown = list(itertools.islice(lines, None if whole else MAX_DIFF_LINES))
    rows = _side_by_side(shown) if split else (_cells(line, line.old, line.new) for line in shown)
    table = f'<table class="diff">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
    if any(lines):
        return table + "<p>The rest is left out. <code>handrail diff</code> shows it all.</p>"
    return table


def _lines(hunk: Hunk, language: str) -> Iterator[_Line]:
    yield _Line("hunk", "", "", "⋯")
    codes = highlighted("".join(f"{line.text}\n" for line in hunk.lines), language).split("\n")
    for line, code in zip(hunk.lines, codes, strict=False):
        yield _Line(line.kind, str(line.old or ""), str(line.new or ""), code)


def _side_by_side(lines: list[_Line]) -> Iterator[str]:
    blank = _Line("blank", "", "", "")
    for _, group in itertools.groupby(lines, lambda line: line.kind in ("added", "removed")):
        run = list(group)
        left, right = ([line for line in run if line.kind != other] for other in ("added", "removed"))
        for old, new in itertools.zip_longest(left, right, fillvalue=blank):
            yield _cells(old, old.old) + _cells(new, new.new)


def _cells(line: _Line, *numbers: str) -> str:
    return (
        "".join(f'<td class="number">{number}</td>' for number in numbers)
        + f'<td class="{line.kind}"><code>{line.code}</code></td>'
    )
