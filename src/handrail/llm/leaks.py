"""Reasoning and tool calls that a model wrote into its text, and arguments that are almost JSON."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from handrail.core import spelling
from handrail.core.messages import Arguments, ToolSchema

OPENERS = ("<tool_call>", "<function=", "<｜", "<|DSML", "<||DSML", "[TOOL_CALLS]")
_DSML = r"[｜|]+DSML[｜|]+"
_BARE_CALL = r'(?s)\{\s*"name"\s*:\s*"\w+"\s*,\s*"(arguments|parameters)"\s*:.*\}(\s*</tool_call>)?'
"""Local models often leave the tags out. It counts only as the whole reply."""
_FENCE = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
_CALL = re.compile(
    r"(?:<tool_call>\s*)?<function=(?P<qwen>[^>\s]+)>(?P<qwen_body>.*?)(?:</function>|\Z)(?:\s*</tool_call>)?"
    r"|<tool_call>\s*(?P<hermes>\{.*?)(?:(?<=\})\s*</tool_call>|\Z)"
    r"|<tool_call>\s*(?P<glm>[\w.-]+)\s*(?P<glm_body>(?:<arg_key>.*?)?)(?:</tool_call>|\Z)"
    rf'|<{_DSML}invoke name="(?P<dsml>[^"]+)">(?P<dsml_body>.*?)(?:</{_DSML}invoke>|\Z)'
    r"|<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?(?P<old>[\w.-]+)(?:<｜tool▁sep｜>|\s*```json)"
    r"(?P<old_body>.*?)(?:(?:```)?<｜tool▁call▁end｜>|\Z)"
    r"|\[TOOL_CALLS\](?P<mistral>[\w.-]+)\[ARGS\](?P<mistral_body>.*?)(?=\[TOOL_CALLS\]|\Z)",
    re.DOTALL,
)
_WRAPPER = re.compile(rf"</?{_DSML}(?:tool|function)_calls>|<｜tool▁calls▁(?:begin|end)｜>")
_PARAMETERS = {
    "qwen": re.compile(r"<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>", re.DOTALL),
    "glm": re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL),
    "dsml": re.compile(rf'<{_DSML}parameter name="([^"]+)"[^>]*>(.*?)</{_DSML}parameter>', re.DOTALL),
}


def parse_object(text: str) -> Arguments | None:
    """The JSON object that `text` is, or nearly is. A string that was never closed is not mended."""
    if not text.strip():
        return {}
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text, strict=False)
        return parse_object(value) if isinstance(value, str) else value if isinstance(value, dict) else None
    if not text.rstrip("` \n").endswith(("}", '"')):
        return None
    import json_repair

    with contextlib.suppress(ValueError, RecursionError):
        return mended if isinstance(mended := json_repair.loads(text), dict) and mended else None
    return None


def split_thinking(text: str) -> tuple[str, str]:
    """The reasoning and the rest. The chat template may have opened the tag itself."""
    if text.lstrip().startswith("<think>") or (
        re.search(r"^</think>", text, re.MULTILINE) and "<think>" not in text
    ):
        thought, _, rest = text.lstrip().removeprefix("<think>").partition("</think>")
        return thought.strip(), rest.lstrip()
    return "", text


def recover_calls(text: str, tools: Sequence[ToolSchema]) -> tuple[str, list[tuple[str, Arguments | str]]]:
    """The text without its calls, and those calls. Markup in a code fence is only being talked about."""
    marked = f"<tool_call>{text}" if re.fullmatch(_BARE_CALL, text.strip()) else text
    if not any(opener in marked for opener in OPENERS):
        return text, []
    offered = [tool["name"] for tool in tools]
    fences = [fence.span() for fence in _FENCE.finditer(marked)]
    calls, kept, position = [], [], 0
    for found in _CALL.finditer(marked):
        is_quoted = marked[found.start() - 1 : found.start()] == "`"
        if is_quoted or any(start <= found.start() < end for start, end in fences):
            continue
        for name, arguments in _read(found):
            if spelling.tool_name(name, offered):
                calls.append((name, arguments))
                kept.append(marked[position : found.start()])
                position = found.end()
    return (_WRAPPER.sub("", "".join([*kept, marked[position:]])).strip(), calls) if calls else (text, [])


def _read(found: re.Match[str]) -> Iterator[tuple[str, Any]]:
    """Values in markup stay text; the tool's signature gives them their types."""
    if found["hermes"]:
        if call := parse_object(found["hermes"]):
            yield str(call.get("name")), call.get("arguments", call.get("parameters", {}))
        elif named := re.search(r'"name"\s*:\s*"([^"]+)"', found["hermes"]):
            yield named[1], found["hermes"]
    for family in ("qwen", "glm", "dsml", "old", "mistral"):
        if found[family]:
            body, pattern = found[f"{family}_body"], _PARAMETERS.get(family)
            yield found[family], dict(pattern.findall(body)) if pattern else body
