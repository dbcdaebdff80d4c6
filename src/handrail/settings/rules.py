"""How a rule is written: a tool's name, or a kind of access with a pattern in brackets."""

import re
from typing import NamedTuple

KINDS = {
    "bash": ("bash",),
    "network": ("network",),
    "unsandboxed": ("unsandboxed",),
    "read": ("read", "grep", "glob", "list_dir"),
    "write": ("write", "edit"),
    "fetch": ("fetch",),
    "browser": ("browser",),
}
"""What takes a pattern, with the names that it may be written under. A path is guarded from every tool alike."""


class Rule(NamedTuple):
    kind: str
    pattern: str | None
    text: str


def parse_rule(text: str) -> Rule:
    """Raises `ValueError` for a rule that could match nothing."""
    if not (found := re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)):
        raise ValueError(f"{text!r} is not a tool's name with a pattern in brackets")
    name, pattern = found[1].lower(), found[2]
    if pattern is None:
        return Rule(name, None, found[0])
    for kind, names in KINDS.items():
        if name in names:
            return Rule(kind, pattern.strip(), found[0])
    raise ValueError(f"{text!r} would match nothing: only {', '.join(KINDS)} take a pattern")
