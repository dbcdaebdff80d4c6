"""How a rule names a command: the spellings that a deny rule meets, and the rule that "always" stores."""

import re
from collections.abc import Collection, Sequence

from handrail.safety.reading import git_words
from handrail.safety.risks import INTERPRETERS
from handrail.safety.shell import UNKNOWN, Part

RUNNERS = {"run", "exec", "dlx", "x", "compose"}
TAKE_NO_MESSAGE = {"branch", "checkout", "push", "api"}


def spellings(part: Part) -> list[str]:
    """The ways in which a deny rule may name this part."""
    plain = [part.text, " ".join([part.program, *part.words[1:]])]
    if part.program == "git":
        subcommand, rest = git_words(part)
        plain.append(" ".join(["git", subcommand, *rest]))
    return plain


def narrow_rules(kind: str, parts: Sequence[Part], exact: Collection[Part]) -> list[str]:
    """The rules that "always" stores for these parts; none if one of them cannot be named narrowly."""
    patterns = [_before_message(part) or (part.text if part in exact else _family(part)) for part in parts]
    if any(re.search(rf"[{UNKNOWN}*\n]", pattern.removesuffix(" *")) for pattern in patterns):
        return []
    if any(pattern == part.text and "*" in pattern for pattern, part in zip(patterns, parts, strict=True)):
        return []
    return list(dict.fromkeys(f"{kind}({pattern})" for pattern in patterns))


def _before_message(part: Part) -> str:
    """The pattern for a commit or a pull request with any message, since no message comes twice."""
    if part.program in ("git", "gh", "glab") and TAKE_NO_MESSAGE.isdisjoint(part.words[:4]):
        for at, word in enumerate(part.words[2:], 2):
            if re.match(r"-[aqsS]*m|-[tbF]$|--(message|title|body|file)", word):
                return " ".join([*part.variables, *part.words[:at], "*"])
    return ""


def _family(part: Part) -> str:
    words = part.words
    length = 3 if len(words) > 2 and (words[1] in RUNNERS or words[1] == "-m") else 2
    is_subcommand = len(words) >= length and re.fullmatch(r"[a-z][\w:-]*", words[length - 1])
    if part.variables or part.wraps or not is_subcommand or (part.program in INTERPRETERS and length == 2):
        return part.text
    return " ".join([*words[:length], "*"])
