"""Reasoning and tool calls that a model wrote into its text, and arguments that are almost JSON."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from handrail.core import aliases
from handrail.core.messages import Arguments, Message, ToolResult, ToolSchema, UserMessage

InlineCall = tuple[str, Any]
OPENERS = ("<tool_call>", "<function=", "<｜", "<|DSML", "<||DSML", "[TOOL_CALLS]")

# Left uncompiled, since most replies need none of them.
_DSML = r"[｜|]+DSML[｜|]+"
_BARE_CALL = r'(?s)\{\s*"name"\s*:\s*"\w+"\s*,\s*"(arguments|parameters)"\s*:.*\}(\s*</tool_call>)?'
"""Local models often leave the tags out. It counts only as the whole reply."""
_FENCE = r"(?ms)^[ \t]*(?P<mark>`{3,}|~{3,})[^\n`]*\n(?P<code>.*?)(?:^[ \t]*(?P=mark)[`~]*[ \t\r]*$|\Z)"
_CALL = (
    r"(?s)(?:<tool_call>\s*)?<function=(?P<qwen>[^>\s]+)>(?P<qwen_body>.*?)(?:</function>|\Z)"
    r"(?:\s*</tool_call>)?"
    r"|<tool_call>\s*(?P<hermes>\{.*?)(?:(?<=\})\s*</tool_call>|\Z)"
    r"|<tool_call>\s*(?P<glm>[\w.-]+)\s*(?P<glm_body>(?:<arg_key>.*?)?)(?:</tool_call>|\Z)"
    rf'|<{_DSML}invoke name="(?P<dsml>[^"]+)">(?P<dsml_body>.*?)(?:</{_DSML}invoke>|\Z)'
    r"|<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?(?P<old>[\w.-]+)(?:<｜tool▁sep｜>|\s*```json)"
    r"(?P<old_body>.*?)(?:(?:```)?<｜tool▁call▁end｜>|\Z)"
    r"|\[TOOL_CALLS\](?P<mistral>[\w.-]+)\[ARGS\](?P<mistral_body>.*?)(?=\[TOOL_CALLS\]|\Z)"
)
_WRAPPER = rf"</?{_DSML}(?:tool|function)_calls>|<｜tool▁calls▁(?:begin|end)｜>"
_PARAMETERS = {
    "qwen": r"(?s)<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>",
    "glm": r"(?s)<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    "dsml": rf'(?s)<{_DSML}parameter name="([^"]+)"[^>]*>(.*?)</{_DSML}parameter>',
}
_NAME_KEY = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']([\w.-]+)["']"""
_ARGUMENTS_KEY = r"""["'](?:arguments|parameters|params|args|input|tool_input|action_input)["']\s*:"""
_CALL_ENDS = ("}", "]", ")", ">")
_LOOKALIKES = (
    rf"{_NAME_KEY}\s*,\s*{_ARGUMENTS_KEY}",
    rf"\}}\s*,\s*{_NAME_KEY}\s*\}}",
    r'<(?:\w+:)?(?:invoke|tool|tool_use|tool_call|function) name="([\w.-]+)"',
    r"(?:<\|tool_call\w*\|?>\s*(?:call:)?|\bto=(?=functions\.))([\w.-]+)",
    r'(?m)^<(\w+)(?:>\s*<\w+>| \w+=")',
    r"""(?m)^(?:\[|print\()?(?:default_api\.)?([\w.]+)\(\s*(?:\{\s*"|\w+=["'])""",
    r"(?m)^Action: *([\w.-]+)\s+Action Input:",
)
"""Shapes that name a tool, but are too loose to run."""


def parse_object(text: str) -> Arguments | None:
    """The JSON object that `text` is, or nearly is. A string that was never closed is not mended."""
    if not text.strip():
        return {}
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text, strict=False)
        if isinstance(value, str):
            return parse_object(value)
        return value if isinstance(value, dict) else None
    has_open_string = re.sub(r"\\.", "", text).count('"') % 2
    if has_open_string or not text.rstrip("` \n").endswith(("}", '"')):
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


def recover_calls(
    text: str, tools: Sequence[ToolSchema], history: Sequence[Message]
) -> tuple[str, list[InlineCall]]:
    """Split off the calls that end `text` in a model's own markup, unless they may be quoted."""
    marked = _marked(text)
    found = _markup(marked, tools)
    if not found:
        return text, []
    before = re.sub(_WRAPPER, "", marked[: found[0][0].start()])
    starts = [match.start() for match, _ in found[1:]] + [len(marked)]
    between = "".join(marked[match.end() : start] for (match, _), start in zip(found, starts, strict=True))
    calls = [call for _, call in found]
    starts_afresh = re.fullmatch(r" {0,3}|[^>\s].*[.。!！] ?", before.rpartition("\n")[2])
    if not starts_afresh or re.sub(_WRAPPER, "", between).strip():
        return text, []
    if any(is_copied(call, history) for call in calls):
        return text, []
    return before.strip(), calls


def looks_like_a_call(text: str, tools: Sequence[ToolSchema]) -> bool:
    """Whether `text` is only a call, or ends in one outside a code fence."""
    text = text.strip()
    if not tools or not (text.endswith((*_CALL_ENDS, "```", "~~~")) or any(tag in text for tag in OPENERS)):
        return False
    fences = list(re.finditer(_FENCE, text))
    if fences and not re.sub(_FENCE, "", text).strip():
        text = fences[-1]["code"].strip()
        if not re.match(r"[{\[<]|[\w.]+\(", text):
            return False
    elif fences:
        text = text[fences[-1].end() :]
    for match, _ in _markup(text, tools):
        if match.end() == len(text) or text[: match.start()][-1:] in ("", "\n"):
            return True
    prose = re.sub(r"`[^`\n]+`", "", text)
    names = [name for shape in _LOOKALIKES for name in re.findall(shape, prose)]
    return text.endswith(_CALL_ENDS) and any(_is_offered(name, tools) for name in names)


def _marked(text: str) -> str:
    """`text`, with the tag put back if it is a bare call."""
    if text.lstrip().startswith("{") and re.fullmatch(_BARE_CALL, text.strip()):
        return f"<tool_call>{text}"
    return text


def _markup(text: str, tools: Sequence[ToolSchema]) -> list[tuple[re.Match[str], InlineCall]]:
    """The calls to offered tools that stand outside any code fence or code span."""
    if not any(opener in text for opener in OPENERS):
        return []
    found, position = [], 0
    code, markup = re.compile(rf"{_FENCE}|`[^`\n]+`"), re.compile(_CALL)
    while match := markup.search(text, position):
        quote = code.search(text, position)
        if quote and quote.start() < match.start():
            position = quote.end()
            continue
        position = match.end()
        if (call := _read(match)) and _is_offered(call[0], tools):
            found.append((match, call))
    return found


def _read(found: re.Match[str]) -> InlineCall | None:
    """The name and arguments. Values in markup stay text; the tool's signature gives them their types."""
    if found["hermes"]:
        if call := parse_object(found["hermes"]):
            return str(call.get("name")), call.get("arguments", call.get("parameters", {}))
        named = re.search(_NAME_KEY, found["hermes"])
        return (named[1], found["hermes"]) if named else None
    family = next(family for family in ("qwen", "glm", "dsml", "old", "mistral") if found[family])
    body, pattern = found[f"{family}_body"], _PARAMETERS.get(family)
    return found[family], dict(re.findall(pattern, body)) if pattern else body


def _is_offered(name: str, tools: Sequence[ToolSchema]) -> bool:
    return bool(aliases.tool_name(name, [tool["name"] for tool in tools]))


def is_copied(call: InlineCall, history: Sequence[Message]) -> bool:
    """Whether a file, a page or the user has shown the model this very call."""
    name, arguments = call
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    # Words alone, since line numbers and escapes differ between the source and the copy.
    words = {name, *(word for value in values for word in re.findall(r"\w+", str(value))[:3])}
    shown = [message.content for message in history if isinstance(message, UserMessage)]
    shown += [message.output for message in history if isinstance(message, ToolResult)]
    return any(
        all(word in text for word in words)
        and (any(opener in text for opener in OPENERS) or re.search(_LOOKALIKES[0], text))
        for text in shown
    )
