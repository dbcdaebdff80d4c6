"""Checking a value against the settings table, wherever it was written."""

import codecs
import functools
import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.problems import worded
from handrail.settings.rules import check_pattern, parse_rule
from handrail.settings.table import Options

OTHER_NAMES = {
    "api_base": "base_url",
    "checks": "check",
    "mcpservers": "mcp_servers",
    "profile": "prompt_size",
}
COMMA_SEPARATED = {"host_ports", "pass_env", "encodings"}


class Setting(Struct, frozen=True):
    name: str
    type: Any
    default: Any
    help: str
    flags: tuple[str, ...]
    metavar: str

    @property
    def variable(self) -> str:
        return f"HANDRAIL_{self.name.upper()}"

    @property
    def plain_type(self) -> Any:
        return get_args(self.type)[0]

    @property
    def is_list(self) -> bool:
        return get_origin(self.plain_type) is tuple

    @property
    def choices(self) -> tuple[str, ...]:
        kinds = (self.plain_type, *get_args(self.plain_type))
        return next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), ())


@functools.cache
def table() -> dict[str, Setting]:
    rows = {}
    for field in msgspec.structs.fields(Options):
        about = field.type.__metadata__[-1]
        flags = tuple(filter(None, about.extra["flags"] or [f"--{field.name.replace('_', '-')}"]))
        default = {} if field.default is msgspec.NODEFAULT else field.default
        rows[field.name] = Setting(
            field.name, field.type, default, about.description, flags, about.extra["metavar"]
        )
    return rows


def checked(values: dict[str, Any], source: str, folder: Path, home: Path) -> dict[str, Any]:
    """`values` under their real names and types. Paths start at `folder`, or with ~ at `home`."""
    result = {}
    if source == "options":
        source = tr("options")
    for key, value in values.items():
        name = _spelled(key)
        refuse_misplaced_deny(value, source, key)
        if (setting := table().get(OTHER_NAMES.get(name, name))) is None:
            problem = tr(
                "{source}: there is no setting named {key}. {hint}", source=source, key=key, hint=_hint(name)
            )
            raise SettingsError(problem)
        try:
            if value is not None:
                result[setting.name] = _converted(setting, value, folder, home)
        except (ValueError, LookupError, msgspec.DecodeError) as error:
            allowed = tr(setting.help)
            if setting.choices:
                allowed = tr("It must be one of: {names}.", names=", ".join(setting.choices))
            details = {"source": source, "key": key, "error": worded(error), "allowed": allowed}
            raise SettingsError(tr("{source}: {key} is wrong ({error}). {allowed}", **details)) from None
    return result


def deny_rules(values: dict[str, Any], source: str) -> list[str]:
    """The checked deny rules among `values`, whatever is wrong with the other settings."""
    rules: list[str] = []
    for key, value in values.items():
        refuse_misplaced_deny(value, source, key)
        if _spelled(key) == "deny":
            rules += checked({key: value}, source, Path(), Path()).get("deny", ())
    return rules


def refuse_misplaced_deny(value: Any, source: str, place: str) -> None:
    """Raise `SettingsError` for a deny rule inside a table, where a TOML line below a [table] ends up."""
    if isinstance(value, list):
        for each in value:
            refuse_misplaced_deny(each, source, place)
    elif isinstance(value, dict):
        for key, each in value.items():
            is_rules = isinstance(each, list) or (isinstance(each, str) and key == "deny")
            if is_rules and _spelled(str(key)) == "deny":
                raise SettingsError(
                    tr(
                        "{source}: deny = {each!r} is under {place}, where it does nothing. Put it at the top of "
                        ".handrail.toml or config.toml, above the first [table].",
                        source=source,
                        each=each,
                        place=place,
                    )
                )
            refuse_misplaced_deny(each, source, f"{place}.{key}")


def _spelled(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _converted(setting: Setting, value: Any, folder: Path, home: Path) -> Any:
    def as_path(_: type, text: Any) -> Path:
        path = (folder / re.sub(r"^~(?=/|$)", lambda _: str(home), str(text))).resolve()
        if not path.is_dir():
            raise ValueError(tr("{path} is not a folder", path=path))
        return path

    if isinstance(value, str):
        value = _parsed(setting, value.strip())
    if setting.is_list and not isinstance(value, list | tuple):
        value = [value]
    plain = msgspec.to_builtins(value, enc_hook=str)
    converted = msgspec.convert(plain, setting.type, strict=False, dec_hook=as_path)
    if setting.name == "encodings":
        return tuple(codecs.lookup(name).name for name in converted)
    if setting.name in ("allow", "deny", "exempt"):
        for rule in map(parse_rule, converted):
            if setting.name == "deny":
                check_pattern(rule)
    return converted


def _parsed(setting: Setting, text: str) -> Any:
    """The value that a flag's or a variable's text stands for. Lists and tables are written as JSON."""
    if setting.choices:
        spellings = {choice.lower(): choice for choice in setting.choices} | {"zh": "zh-CN"}
        return spellings.get(text.lower().replace("_", "-"), text)
    if setting.metavar == "SIZE" and (size := re.fullmatch(r"([\d.]+) *([kmgt]?)(i?)b?", text.lower())):
        return round(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))
    if setting.plain_type is bool:
        return {"yes": True, "on": True, "no": False, "off": False}.get(text.lower(), text)
    if setting.name == "price" and not text.startswith("{"):
        return dict(zip(("input", "output", "cached"), map(float, text.split(",")), strict=False))
    is_table = setting.name == "price" or setting.default == {}
    if is_table or (setting.is_list and re.match(r'\[\s*["\d\]]', text)):
        return msgspec.json.decode(text)
    if setting.name in COMMA_SEPARATED:
        return text.replace(",", " ").split()
    return [] if setting.is_list and not text else text


def _hint(name: str) -> str:
    import difflib

    listing = tr("The settings are: {names}.", names=", ".join(table()))
    if near := difflib.get_close_matches(name, table(), n=1):
        return tr("Did you mean {near}? ", near=near[0]) + listing
    return listing
