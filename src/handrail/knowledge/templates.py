"""Filling in a command or skill: its arguments, and the places of its inline shell."""

import hashlib
import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from handrail.knowledge.skills import Skill

INLINE_SHELL = re.compile(r"(?<![\w`])!`([^`\n]+)`|^```!\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
PLACEHOLDER = re.compile(
    r"\$ARGUMENTS\[(\d{1,3})\]|\$(\d{1,3})(?![0-9A-Za-z]|[.,]\d)|\$\{(\w+)\}|\$(\w+)", re.ASCII
)
AWK_PROGRAM = re.compile(r"""\b[gm]?awk\b(?:[^'|\n]|'[^'\n]*')*?\s'[^']*\Z""")
WORD = re.compile(r""""([^"]*)"|'([^']*)'(?!\S)|“([^”]*)”|(\S+)""")


class Piece(NamedTuple):
    """Words for the model, or a command whose output takes its place."""

    text: str
    is_shell: bool = False


def inline_shell(skill: Skill) -> list[str]:
    return [found[1] or found[2] for found in INLINE_SHELL.finditer(skill.body)]


def powers(skill: Skill) -> str:
    """What the skill does that needs trust, as the user is shown it. Empty if nothing."""
    if not skill.is_projects:
        return ""
    allowed = [f"allowed-tools: {tools}"] if (tools := skill.fields.get("allowed-tools")) else []
    return "\n".join([*allowed, *(f"!{command}" for command in inline_shell(skill))])


def fingerprint(skill: Skill) -> str:
    return hashlib.sha256(f"{skill.name}\n{powers(skill)}".encode()).hexdigest()


def fill(skill: Skill, typed: str, variables: dict[str, str]) -> list[Piece]:
    """The skill's text with its arguments in. What was typed is never read as a placeholder or as shell."""
    words = ["".join(groups) for groups in WORD.findall(typed)]
    # Claude Code once counted from $1, and now counts from $0.
    numbers = {found[2] for found in PLACEHOLDER.finditer(skill.body) if not _is_awk_field(found)}
    first = 0 if "0" in numbers else 1
    names = re.findall(r"\w+", skill.fields.get("arguments", ""))
    values = (
        variables | dict.fromkeys(names, "") | dict(zip(names, words, strict=False)) | {"ARGUMENTS": typed}
    )

    def value(found: re.Match[str]) -> str | None:
        if name := found[3] or found[4]:
            return values.get(name)
        if _is_awk_field(found):
            return None
        index = int(found[1]) if found[1] else int(found[2]) - first
        return words[index] if 0 <= index < len(words) else None

    def as_text(found: re.Match[str]) -> str:
        return found[0] if (text := value(found)) is None else text

    def as_shell(found: re.Match[str]) -> str:
        if (text := value(found)) is None:
            return found[0]
        if quote := _open_quote(found.string[: found.start()]):
            return f"{quote}{shlex.quote(text)}{quote}"
        return shlex.join(words) if "ARGUMENTS" in (found[3], found[4]) else shlex.quote(text)

    return _pieces(skill.body, as_text, as_shell)


def _is_awk_field(found: re.Match[str]) -> bool:
    return bool(found[2] and AWK_PROGRAM.search(found.string, max(found.start() - 500, 0), found.start()))


def _pieces(
    body: str, as_text: Callable[[re.Match[str]], str], as_shell: Callable[[re.Match[str]], str]
) -> list[Piece]:
    pieces, position = [], 0
    for found in INLINE_SHELL.finditer(body):
        pieces.append(Piece(PLACEHOLDER.sub(as_text, body[position : found.start()])))
        pieces.append(Piece(PLACEHOLDER.sub(as_shell, found[1] or found[2]), is_shell=True))
        position = found.end()
    return [*pieces, Piece(PLACEHOLDER.sub(as_text, body[position:]))]


def _open_quote(start: str) -> str:
    """The quotation mark that is open at the end of this start of a command, if any. `$(` starts afresh."""
    quotes = [""]
    for mark in re.findall(r"""\\[^']|\$\(|['"()]""", start):
        if quotes[-1] == "'":
            quotes[-1] = "" if mark == "'" else "'"
        elif mark == "$(" or (mark == "(" and not quotes[-1]):
            quotes.append("")
        elif mark == ")" and not quotes[-1] and len(quotes) > 1:
            quotes.pop()
        elif mark in ("'", '"') and quotes[-1] in ("", mark):
            quotes[-1] = "" if quotes[-1] else mark
    return quotes[-1]
