"""An MCP tool's name and schema, in a form that every provider takes. One that it refuses fails each request."""

import hashlib
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import msgspec

from handrail.core.messages import ToolSchema

if TYPE_CHECKING:
    from mcp.types import Tool

MAX_NAME = 64
PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
REFUSED_AT_THE_ROOT = {
    "$schema",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "enum",
    "const",
    "if",
    "then",
    "else",
}
Schema = dict[str, Any]


def tool_name(server: str, tool: str, taken: Collection[str] = ()) -> str:
    """mcp__SERVER__TOOL. Where making it fit could give two tools one name, it ends in a hash."""
    whole = f"mcp__{server}__{tool}"
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", whole)
    if len(name) <= MAX_NAME and whole.isascii() and name not in taken:
        return name
    digest = hashlib.sha256(repr((server, tool)).encode()).hexdigest()[:8]
    return f"{name[: MAX_NAME - 9]}_{digest}"


def portable_schema(name: str, tool: "Tool") -> ToolSchema | None:
    """The tool's schema with one plain object at its root, or None if a provider would refuse even that."""
    import jsonschema  # type: ignore[import-untyped]

    choices: list[str] = []
    try:
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        parameters = _flattened(tool.input_schema, tool.input_schema, choices)
    except (jsonschema.SchemaError, LookupError, TypeError, RecursionError):
        return None
    points_into_a_branch = re.search(rb'"#/(all|any|one)Of/', msgspec.json.encode(parameters))
    if points_into_a_branch or not all(map(PARAMETER_NAME.fullmatch, parameters["properties"])):
        return None
    description = "\n".join(filter(None, [tool.description, *choices]))
    return {"name": name, "description": description, "parameters": _with_items(parameters)}


def _flattened(schema: Schema | bool, root: Schema, choices: list[str]) -> Schema:
    """One object with the properties of all branches. What it can no longer say is added to `choices`."""
    if isinstance(schema, bool):
        schema = {}
    parts = [_flattened(part, root, choices) for part in schema.get("allOf", ())]
    if "$ref" in schema:
        parts.append(_flattened(_resolved(schema["$ref"], root), root, choices))
    required = [*schema.get("required", ()), *(name for part in parts for name in part.get("required", ()))]
    properties = {
        name: value for part in [*parts, schema] for name, value in part.get("properties", {}).items()
    }
    variants: dict[str, list[Schema]] = {}
    for keyword in ("anyOf", "oneOf"):
        branches = [_flattened(branch, root, choices) for branch in schema.get(keyword, ())]
        needs = [branch.get("required", []) for branch in branches]
        required += [name for need in needs[:1] for name in need if all(name in other for other in needs)]
        if all(needs) and any(need != needs[0] for need in needs):
            choices.append(f"Give one of: {'; '.join(' and '.join(need) for need in needs)}.")
        for name, value in (item for branch in branches for item in branch["properties"].items()):
            if value not in variants.setdefault(name, []):
                variants[name].append(value)
    for name, values in variants.items():
        properties.setdefault(name, values[0] if len(values) == 1 else {"anyOf": values})
    flat = {key: value for key, value in schema.items() if key not in REFUSED_AT_THE_ROOT}
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat | {"type": "object", "properties": properties}


def _resolved(reference: str, root: Schema) -> Any:
    found: Any = root
    for key in reference.removeprefix("#/").split("/"):
        found = found[key]
    return found


def _with_items(value: Any) -> Any:
    """`value` with `items` in each array's schema, which OpenAI and Gemini insist on."""
    if isinstance(value, list):
        return [_with_items(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _with_items(item) for key, item in value.items()}
    kind = copy.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        copy.setdefault("items", {})
    return copy
