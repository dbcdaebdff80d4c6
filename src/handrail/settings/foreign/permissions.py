"""Claude Code's permission rules, in handrail's words."""

import re
from pathlib import Path

from handrail.settings.rules import check_pattern, parse_rule

TOOLS = {
    "bash": "bash",
    "read": "read",
    "edit": "write",
    "write": "write",
    "multiedit": "write",
    "notebookedit": "write",
    "grep": "grep",
    "glob": "glob",
    "ls": "list_dir",
    "webfetch": "fetch",
    "task": "task",
    "agent": "task",
    "todowrite": "plan",
}
ABSENT_TOOLS = {"websearch", "powershell", "askuserquestion"}
"""handrail has none of these, so there is nothing to allow or deny."""
READING = ("read", "grep", "glob", "list_dir")
MAX_ALTERNATIVES = 100


def translate(text: str, *, allows: bool, top: str = ".", start: Path | None = None) -> list[str]:
    """The rules that mean the same here. Raises `ValueError` if there are none.

    `top` is where a path with one leading slash starts, and `start` where all do if that is not the workspace.
    In doubt, a rule that `allows` is read narrowly, and any other widely.
    """
    text = text.strip().replace("（", "(").replace("）", ")")
    if not (found := re.fullmatch(r"([\w*-]+)\s*(?:\((.*)\)|:\*)?", text, re.DOTALL)):
        raise ValueError(text)
    name, pattern = found[1].lower(), (found[2] or "").strip()
    if name in ABSENT_TOOLS:
        return []
    if name.startswith("mcp__") and pattern in ("", "*"):
        return [f"{name}__*" if name.count("__") == 1 and "*" not in name else name]
    kind = "*" if name == "*" and not allows else TOOLS.get(name)
    if kind is None:
        raise ValueError(text)
    if name == "notebookedit" and pattern in ("", "*"):
        pattern = "**/*.ipynb"
    if pattern in ("", "*"):
        return _whole_tool(kind, allows)
    if kind in (*READING, "write"):
        patterns = [_path(each, allows, top, start) for each in _alternatives(pattern)]
    else:
        pattern = re.sub(r"[\xa0\u3000]", " ", pattern)  # as pasted from a page, or typed in Chinese
        patterns = [pattern.removeprefix("domain:") if kind == "fetch" else pattern]
    rules = [f"{kind}({each})" for each in patterns]
    for rule in rules:
        check_pattern(parse_rule(rule))
    return rules


def listed(text: str) -> list[str]:
    """The rules in a line such as `Read, Bash(git add:*) Edit`."""
    return re.findall(r"[\w*][\w*-]*(?::\*)?(?:\((?:[^()]|\([^()]*\))*\))?", text)


def _whole_tool(kind: str, allows: bool) -> list[str]:
    """The rules for a bare name. `Read` or `Edit` opens neither secrets nor what lies outside the workspace."""
    if allows and kind in READING:
        return []
    return ["write(./**)" if allows and kind == "write" else kind]


def _path(pattern: str, allows: bool, top: str, start: Path | None) -> str:
    if pattern.startswith("//"):
        return pattern[1:]
    if start and not pattern.startswith("~"):
        depth = "" if "/" in pattern.rstrip("/") else "**/"
        folder = re.sub(r"[][]", r"\\\g<0>", str(start))
        return f"{folder}/{depth}{pattern.removeprefix('./').lstrip('/')}"
    if pattern.startswith("/") and allows:
        return top + pattern
    return pattern


def _alternatives(pattern: str) -> list[str]:
    """`*.{pem,key}` as two patterns."""
    patterns = [""]
    for index, piece in enumerate(re.split(r"\{([^{}]*)\}", pattern)):
        endings = [each.strip() for each in piece.split(",")] if index % 2 else [piece]
        patterns = [start + ending for start in patterns for ending in endings]
        if len(patterns) > MAX_ALTERNATIVES:
            raise ValueError(pattern)
    return patterns
