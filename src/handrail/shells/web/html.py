"""Markdown, code and links as HTML. Whatever text goes in stays text."""

import functools
import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any
from urllib.parse import unquote

import pygments
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import lexers
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.util import ClassNotFound

from handrail.core.text import printable
from handrail.text.markdown import cjk_emphasis

MAX_HIGHLIGHTED = 200_000
# ASCII only, since Chinese puts no space after an address.
URL = re.compile(
    r"(https?://(?:\[[\da-f:]+\]|\w)(?:[\w~:/?#@!$&*+,;=%.-]|\([\w%.-]*\))*(?<![.,;:!?*]))", re.ASCII
)
LOCAL = re.compile(
    r"(?P<scheme>https?)://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(?P<port>\d{1,5})(?=[/?#]|$)"
)
NEW_TAB = '<a target="_blank" rel="noreferrer" href='
_FORMATTER = HtmlFormatter(nowrap=True)


def linked(text: str, ports: Mapping[int, int] | None = None) -> str:
    """Plain text, with each web address a link. `ports` says where a sandbox's own ports are reached."""
    parts = [escape(part) for part in URL.split(printable(text))]
    parts[1::2] = [f'{NEW_TAB}"{_reached_at(url, ports or {})}">{url}</a>' for url in parts[1::2]]
    return "".join(parts)


def _reached_at(url: str, ports: Mapping[int, int]) -> str:
    if (local := LOCAL.match(url)) and (port := ports.get(int(local["port"]))):
        return f"{local['scheme']}://localhost:{port}{url[local.end() :]}"
    return url


def code_styles() -> str:
    light, dark = (
        "\n".join(HtmlFormatter(style=name).get_token_style_defs("code"))
        for name in ("friendly", "github-dark")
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


def _render_text(_renderer: object, tokens: Sequence[Token], index: int, _options: object, env: Any) -> str:
    return escape(tokens[index].content) if env.get("in_link") else linked(tokens[index].content)


def _render_link(renderer: Any, tokens: Sequence[Token], index: int, options: object, env: Any) -> str:
    """A link to a file would lead nowhere from this page, so its target becomes a tooltip."""
    token = tokens[index]
    env["in_link"] = token.type == "link_open"
    if env["in_link"] and not re.match("https?://|mailto:", target := str(token.attrs["href"]), re.I):
        token.attrs = {"title": unquote(target)}
    return str(renderer.renderToken(tokens, index, options, env)).replace("<a href=", NEW_TAB)


_MARKDOWN = MarkdownIt(options_update={"html": False, "breaks": True, "highlight": highlighted})
_MARKDOWN.enable(["table", "strikethrough"]).disable("image")  # loading one would tell its host what was read
_MARKDOWN.use(cjk_emphasis)
_MARKDOWN.add_render_rule("text", _render_text)
_MARKDOWN.add_render_rule("link_open", _render_link)
_MARKDOWN.add_render_rule("link_close", _render_link)


def markdown(source: str) -> str:
    rendered: str = _MARKDOWN.render(printable(source))
    return rendered.replace(' style="text-align:', ' class="')  # the page's policy forbids inline styles
