"""Which prompt, tools and help a model gets."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.tools import Tool
from handrail.tools.prompts import FULL_PROMPT, MINIMAL_PROMPT, SMALL_PROMPT


class Brief(Struct, frozen=True):
    """A shorter way to offer a tool. Its other arguments are still accepted."""

    description: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


class Profile(Struct, frozen=True):
    prompt: str
    only: Mapping[str, Brief | None] | None = None
    """The tools that are offered, if not all."""
    is_guided: bool = False
    """For small models: no line numbers to copy, no blind or broken edits, and a nudge when they stop early."""
    prefers_patches: bool = False
    """`apply_patch` is offered in place of `edit` and `write`. Either way, all three are accepted."""

    def select(self, tools: Iterable[Tool]) -> list[Tool]:
        return [self._fitted(tool) for tool in tools if self._has(tool)]

    def _has(self, tool: Tool) -> bool:
        return self.only is None or any(name in self.only for name in (tool.name, *tool.stands_for))

    def _fitted(self, tool: Tool) -> Tool:
        if self.prefers_patches and tool.name in ("apply_patch", "edit", "write"):
            return replace(tool, is_advertised=tool.name == "apply_patch")
        if not (brief := (self.only or {}).get(tool.name)):
            return tool
        full = tool.schema["parameters"]["properties"]
        properties = {name: {"type": full[name]["type"]} for name in (*brief.required, *brief.optional)}
        parameters = {"type": "object", "properties": properties, "required": list(brief.required)}
        return replace(
            tool.hiding(*(full.keys() - properties.keys())),
            schema={"name": tool.name, "description": brief.description, "parameters": parameters},
        )


_EDIT = ("path", "old_string", "new_string")
PROFILES = {
    "full": Profile(FULL_PROMPT),
    "compact": Profile(
        SMALL_PROMPT,
        {
            "read": Brief(
                "Show a text file. offset is the first line, for long files.", ("path",), ("offset",)
            ),
            "write": Brief("Create a file with this content.", ("path", "content")),
            "edit": Brief(
                "Change a file: replace old_string, whole lines copied exactly from it, with new_string.",
                _EDIT,
            ),
            "bash": Brief(
                "Run a shell command: ls to list files, grep -rn to search, grep -c to count matching lines, "
                "or a program.",
                ("command",),
            ),
        },
        is_guided=True,
    ),
    "minimal": Profile(
        MINIMAL_PROMPT,
        {
            "bash": None,
            "edit": Brief(
                "Replace old_string, which must match one place unless replace_all. An empty one creates the file.",
                _EDIT,
                ("replace_all",),
            ),
        },
    ),
}


def choose_profile(name: str, model: str, is_small: bool) -> Profile:
    if name == "auto":
        name = "compact" if is_small else "full"
    knows_patches = re.search(r"(^|[/.])(gpt-(4\.1|[5-9]|oss)|o[34]\b)|codex", model.lower())
    return replace(PROFILES[name], prefers_patches=name == "full" and bool(knows_patches))
