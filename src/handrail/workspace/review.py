"""What a change to a text comes to: its diff, and any syntax error that it brings."""

import itertools
import json
import re
import warnings
from pathlib import Path

from handrail.workspace.textfile import LINE_END, common_start

CONTEXT = 2
MAX_COMPARED_LINES = 5000


def unified_diff(name: str, before: str, after: str) -> str:
    import difflib

    old, new = _lines(before), _lines(after)
    # Only the part that differs is compared, since comparing can take quadratic time.
    head = max(common_start(old, new) - CONTEXT, 0)
    tail = max(common_start(old[head + CONTEXT :][::-1], new[head + CONTEXT :][::-1]) - CONTEXT, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if min(len(old), len(new)) > MAX_COMPARED_LINES:
        lines = [
            f"@@ -1,{len(old)} +1,{len(new)} @@",
            *(f"-{line}" for line in old),
            *(f"+{line}" for line in new),
        ]
    else:
        lines = list(itertools.islice(difflib.unified_diff(old, new, n=CONTEXT, lineterm=""), 2, None))
    moved = [
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + head), line)
        if line.startswith("@@")
        else line
        for line in lines
    ]
    return "\n".join([f"--- {name}", f"+++ {name}", *moved])


def _lines(text: str) -> list[str]:
    lines = LINE_END.split(text)
    return lines if lines[-1] else lines[:-1]


def new_syntax_error(path: Path, before: str | None, after: str) -> str:
    error = _syntax_error(path, after)
    return error if error and (before is None or not _syntax_error(path, before)) else ""


def _syntax_error(path: Path, text: str) -> str:
    import ast
    import tomllib

    allows_comments = re.match(r"(ts|js)config|\.eslintrc|devcontainer", path.name) or ".vscode" in path.parts
    try:
        match path.suffix.lower():
            case ".py" | ".pyi":
                with warnings.catch_warnings(action="ignore"):
                    ast.parse(text)
            case ".json" if not allows_comments:
                json.loads(text)
            case ".toml":
                tomllib.loads(text)
    except SyntaxError as error:
        return f"{error.msg}, at line {error.lineno}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return ""
