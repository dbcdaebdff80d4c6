"""How a rule is written: a tool's name, or a kind of access with a pattern in brackets."""

import re
from typing import NamedTuple

from handrail.core.hosts import Address
from handrail.core.language import tr, tr_later

KINDS = {
    "bash": ("bash",),
    "network": ("network",),
    "unsandboxed": ("unsandboxed",),
    "read": ("read", "grep", "glob", "list_dir"),
    "write": ("write", "edit"),
    "host": ("host",),
    "fetch": ("fetch",),
    "browser": ("browser",),
    "task": ("task",),
}
"""What takes a pattern, with the names that it may be written under. A path is guarded from every tool alike."""

MISTAKES = (
    (tuple(KINDS), r"^$", tr_later("the brackets are empty; leave them out to name every call")),
    (tuple(KINDS), rf"\)[\s,;，]*(?i:{'|'.join(KINDS)}|edit)\(", tr_later("each rule needs its own quotes")),
    (tuple(KINDS), r"""^(["'`“‘])[^"'`]*["'`”’]$""", tr_later("a pattern takes no quotes")),
    (("read", "write"), r"\\(?![][ ])", tr_later("write / between folders")),
    (("read", "write"), r"\{.*,.*\}|, |，|\|", tr_later("write one rule for each pattern")),
    (("read", "write"), r"^!", tr_later("a rule cannot be negated")),
    (
        ("read", "write"),
        r"^(\$HOME|\$\{\w+\}|%\w+%|~\w*/?$|~\w+/)",
        tr_later("the home folder is written ~/**"),
    ),
    (("read", "write"), r"^//", tr_later("an absolute path starts with one /")),
    (("fetch", "browser"), r"^domain:|^\w+://[^/*]+/?$", tr_later("write the host alone")),
)
"""Patterns that do not match what their writer means: the kinds of rule, the sign, and the cure."""


class Rule(NamedTuple):
    kind: str
    pattern: str | None
    text: str


def parse_rule(text: str) -> Rule:
    """Raises `ValueError` for a rule that could match nothing."""
    if not (found := re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)):
        raise ValueError(tr("{text!r} is not a tool's name with a pattern in brackets", text=text))
    name, pattern = found[1].lower(), found[2]
    if pattern is None:
        return Rule(name, None, found[0])
    for kind, names in KINDS.items():
        if name in names:
            if kind == "host":
                Address.parse(pattern.strip())
            return Rule(kind, pattern.strip(), found[0])
    raise ValueError(
        tr("{text!r} would match nothing: only {names} take a pattern", text=text, names=", ".join(KINDS))
    )


def check_pattern(rule: Rule) -> None:
    """Raise `ValueError` for a pattern that would miss what it is meant to match."""
    for kinds, sign, cure in MISTAKES:
        if rule.pattern is not None and rule.kind in kinds and re.search(sign, rule.pattern):
            raise ValueError(tr("{text} would not match: {cure}", text=rule.text, cure=tr(cure)))
