"""The fields between two `---` lines at the top of a skill."""

import re

from handrail.core.language import tr_both

_BLOCK = re.compile(r"-{3,}\n(.*?)^(?:-{3,}|\.\.\.)$\n?", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([A-Za-z][\w-]*)[ \t]*[:：](.*(?:\n[ \t]+.*)*)", re.MULTILINE)


def split(text: str) -> tuple[dict[str, str], str]:
    """The fields, by lower-case name, and the rest of the text. Raises ValueError with the reason."""
    if not re.match(r"-{3,}\n", text):
        return {}, text
    if not (block := _BLOCK.match(text)):
        raise ValueError(
            tr_both("the --- on its first line needs a second --- after the name and description")
        )
    fields = _as_yaml(block[1]) or _as_typed(block[1])
    if not fields and block[1].strip():
        raise ValueError(
            tr_both('the lines between the two --- should look like "description: when to use it"')
        )
    tidied = {name.lower(): " ".join(value.split()) for name, value in fields.items()}
    return tidied, text[block.end() :].strip()


def _as_yaml(block: str) -> dict[str, str]:
    import yaml

    try:
        fields = yaml.load(block, yaml.BaseLoader)  # it builds only strings, lists and mappings
    except (yaml.YAMLError, RecursionError):
        return {}
    if not isinstance(fields, dict):
        return {}
    return {name: _flat(value) for name, value in fields.items()}


def _flat(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(each for each in value if isinstance(each, str))
    return value if isinstance(value, str) else ""


def _as_typed(block: str) -> dict[str, str]:
    """What was meant by lines that YAML refuses: a second colon, a full-width one, a tab."""
    return {
        name: re.sub(r"""\A[>|][+-]?\n|\A(["'])(.*)\1\Z""", r"\2", value.strip(), flags=re.DOTALL)
        for name, value in _FIELD.findall(block)
    }
