"""A function's annotations as a JSON schema, and as a check on the model's arguments."""

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from handrail.core.errors import ToolError
from handrail.core.language import paired, tr_both
from handrail.core.messages import Arguments
from handrail.core.problems import worded


class Signature:
    def __init__(self, function: Callable[..., object], injected_type: type) -> None:
        """A parameter annotated `injected_type` is the caller's to fill, and hidden from the model."""
        self.injected: str | None = None
        self._defaults: dict[str, Any] = {}
        fields: list[tuple[str, Any, Any]] = []
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
            if parameter.annotation is injected_type:
                self.injected = name
            elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                kind = Any if parameter.annotation is parameter.empty else parameter.annotation
                if parameter.default is parameter.empty:
                    fields.append((name, kind, msgspec.NODEFAULT))
                else:
                    # The default is filled in later, since it need not be of the annotated type.
                    fields.append((name, kind, msgspec.UNSET))
                    self._defaults[name] = parameter.default
        self._struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
        (root,), definitions = msgspec.json.schema_components([self._struct], ref_template="{name}")
        self.schema: dict[str, Any] = _plain(root, definitions)

    def bind(self, given: Arguments) -> Arguments:
        """The arguments as the function takes them. Numbers may come as strings, and the reverse."""
        properties = self.schema["properties"]
        loosened = {
            name: _loosened(value, properties.get(name, {}).get("type"))
            for name, value in given.items()
            if value is not None or name not in self._defaults
        }
        try:
            checked = msgspec.convert(loosened, self._struct, strict=False)
        except msgspec.ValidationError as error:
            names = ", ".join(f"{name}?" if name in self._defaults else name for name in properties)
            names = names or tr_both("no arguments")
            problem = paired(str(error), worded(error))
            raise ToolError(
                tr_both("Bad arguments: {error}. This tool takes: {names}.", error=problem, names=names)
            ) from None
        return {
            name: self._defaults[name] if value is msgspec.UNSET else value
            for name, value in msgspec.structs.asdict(checked).items()
        }


def _loosened(value: Any, wanted: str | None) -> Any:
    if wanted == "string" and type(value) in (int, float):
        return str(value)
    if wanted in ("array", "object") and isinstance(value, str):
        try:
            return msgspec.json.decode(value)
        except msgspec.DecodeError:
            return value
    return value


def _plain(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Inline references and drop what costs tokens or upsets providers: titles, defaults, nulls."""
    if name := node.get("$ref"):
        others = {key: value for key, value in definitions.items() if key != name}
        return _plain(definitions.get(name, {"type": "object"}), others)  # recursive types stop here
    plain = {key: value for key, value in node.items() if key not in ("title", "default")}
    if plain.get("additionalProperties") is False:
        del plain["additionalProperties"]
    if plain.get("required") == []:
        del plain["required"]
    if "enum" in plain and all(isinstance(choice, str) for choice in plain["enum"]):
        plain["type"] = "string"
    if "properties" in plain:
        plain["properties"] = {key: _plain(value, definitions) for key, value in plain["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(plain.get(key), dict):
            plain[key] = _plain(plain[key], definitions)
    if "anyOf" in plain:
        choices = [_plain(choice, definitions) for choice in plain.pop("anyOf") if choice != {"type": "null"}]
        plain |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    return plain
