"""Reading settings files as people save them."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from handrail.core.decoding import decode_lines
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.problems import worded
from handrail.settings.providers import PROVIDER_VARIABLES
from handrail.settings.storage import write_private

MAX_BYTES = 1_000_000
_LINE = r"""[#;\s]*(?:export\s+|set\s+)?([^\s=]+)\s*(?:=|:\s(?=\S+$))\s*(?:"([^"]*)"|'([^']*)'|["'](\S+)$|([^\s#"']\S*(?: +[^\s#]\S*)*))"""


def read_table(path: Path) -> dict[str, Any]:
    """A TOML or JSON file's keys."""
    text = _text(path).rstrip()
    is_json = text.lstrip().startswith("{") or (text and path.suffix.lower() == ".json")
    try:
        values = msgspec.json.decode(_plain_json(text)) if is_json else msgspec.toml.decode(text)
    except msgspec.DecodeError as error:
        form = "JSON" if is_json else "TOML"
        problem = tr("{path} is not valid {form}: {error}.", path=path, form=form, error=worded(error))
        if set("“”‘’") & set(text):
            problem += tr(" It has curly quotes; use straight ones.")
        raise SettingsError(problem) from None
    if not isinstance(values, dict):
        raise SettingsError(tr("{path} must hold an object of settings.", path=path))
    return values


def _plain_json(text: str) -> str:
    """Blank out the comments and trailing commas that VS Code allows, keeping all else in its place."""
    for extra in (r"//[^\n]*|/\*.*?(?:\*/|\Z)", r",(?=\s*[]}])"):
        pattern = rf"""(?s)("(?:\\.|[^"\\])*"?)|{extra}"""
        text = re.sub(pattern, lambda found: found[1] or " " * len(found[0]), text)
    return text


def read_dotenv(path: Path) -> dict[str, str]:
    """A `.env` file's variables for handrail and the providers. The rest is the project's business."""
    try:
        text = _text(path)
    except SettingsError:
        return {}
    if not any(name in text for name in ("HANDRAIL_", *PROVIDER_VARIABLES)):
        return {}
    variables = dict(_assignments(text))
    ours = [name for name in variables if name.startswith("HANDRAIL_") or name in PROVIDER_VARIABLES]
    return {name: variables[name] for name in ours if variables[name]}


def read_variables(path: Path) -> dict[str, str]:
    """All of a `.env` file's variables."""
    return dict(_assignments(_text(path)))


def named_values(path: Path, *, is_dotenv: bool = False) -> list[tuple[str, str]]:
    """Every name and value in a file of settings, even those that are overridden, commented out or mistyped."""
    try:
        text = _text(path)
    except SettingsError:
        return []
    lines = filter(None, (re.match(_LINE, line.rstrip()) for line in text.splitlines()))
    pairs = [(line[1], line[2] or line[3] or line[4] or line[5] or "") for line in lines]
    return [*_assignments(text), *pairs] if is_dotenv else pairs


def mentions(path: Path, word: str) -> bool:
    """Whether a settings file, valid or not, holds the word in any letter case."""
    with contextlib.suppress(SettingsError):
        return word in _text(path).lower()
    return False


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(text, None)):
        if binding.key and binding.value is not None:
            yield binding.key, binding.value


def save_settings(path: Path, values: dict[str, str]) -> None:
    """Set top-level keys in a TOML file, keeping its comments and all else."""
    import tomlkit

    document = tomlkit.parse(_text(path) if path.exists() else "")
    document.update(values)
    write_private(path, tomlkit.dumps(document).encode())


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            tr("{path} cannot be read: {reason}.", path=path, reason=error.strerror)
        ) from None
    if len(data) > MAX_BYTES:
        raise SettingsError(tr("{path} is over 1 MB, too large for a settings file.", path=path))
    return re.sub(r"\r(?!\n)", "\n", decode_lines(data).text)
