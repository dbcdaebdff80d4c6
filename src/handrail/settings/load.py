"""Putting the layers together: flags, --config, variables, the trusted project, the user's file, defaults."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from handrail.core.errors import SettingsError
from handrail.project.identity import project_folder
from handrail.settings.files import read_dotenv, read_table
from handrail.settings.project import Choices, fingerprints
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import Settings
from handrail.settings.values import checked, table

CUMULATIVE = {"allow", "deny"}
Layer = tuple[str, dict[str, Any], Path]
"""Where values came from, the values, and the folder that their paths start at."""


def load_settings(
    workdir: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    trust: bool = False,
    environ: Mapping[str, str] | None = None,
    **options: Any,
) -> Settings:
    variables = dict(os.environ if environ is None else environ)
    root = Path(workdir or ".").resolve()
    if not root.is_dir():
        raise SettingsError(f"The workspace {root} is not a folder.")
    user_home = Path(variables.get("HOME") or Path.home()).resolve()
    home, config_dir = _own_folders(variables)
    accepted = Choices.load(project_folder(home, root)).trusted
    files = {name: trust or accepted.get(name) == mark for name, mark in fingerprints(root).items()}
    dotenv = read_dotenv(root / ".env") if files.get(".env") else {}

    def layers() -> Iterator[Layer]:
        if (own := config_dir / "config.toml").exists():
            yield str(own), read_table(own), config_dir
        yield from ((str(root / ".env"), values, root) for _, values in _from_variables(dotenv))
        if files.get(".mcp.json"):
            yield (
                str(root / ".mcp.json"),
                {"mcp_servers": read_table(root / ".mcp.json").get("mcpServers")},
                root,
            )
        if files.get(".handrail.toml"):
            yield str(root / ".handrail.toml"), read_table(root / ".handrail.toml"), root
        yield from ((name, values, root) for name, values in _from_variables(variables))
        if config:
            path = Path(config).absolute()
            yield str(path), read_table(path), path.parent
        yield "options", options, Path.cwd() if options.get("add_dirs") or options.get("read_dirs") else root

    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for source, raw, folder in layers():
        layer = checked(raw, source, folder, user_home)
        if key_is_for_another(values, layer):
            del values["api_key"]
        values |= {name: _merged(name, values.get(name), value) for name, value in layer.items()}
        origins |= dict.fromkeys(layer, source)
    values["mode"] = values.get("mode") or ("ask" if root in (user_home, Path("/")) else "auto")
    return Settings(
        **values,
        workdir=root,
        home=home,
        config_dir=config_dir,
        environ=dotenv | variables,
        origins={name: origins[name] for name in origins if name in values},
        untrusted=tuple(name for name, trusted in files.items() if not trusted),
    )


def key_is_for_another(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> bool:
    """A key saved beside `provider/model` does not follow a switch to another provider or address."""
    provider = earlier.get("model", "").partition("/")[0]
    if not earlier.get("api_key") or earlier.get("base_url") or provider not in PROVIDERS:
        return False
    return bool(later.get("base_url")) or later.get("model", provider).partition("/")[0] != provider


def _own_folders(variables: Mapping[str, str]) -> tuple[Path, Path]:
    if named := variables.get("HANDRAIL_HOME", "").strip():
        home = Path(named).expanduser().resolve()
        return home, home
    import platformdirs

    return platformdirs.user_data_path("handrail").resolve(), platformdirs.user_config_path(
        "handrail"
    ).resolve()


def _from_variables(variables: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    for setting in table().values():
        if value := variables.get(setting.variable, "").strip():
            yield setting.variable, {setting.name: value}


def _merged(name: str, earlier: Any, later: Any) -> Any:
    if earlier and name in CUMULATIVE:
        return (*earlier, *later)
    return earlier | later if isinstance(earlier, dict) else later


class Load:
    """Loads the settings with the flags that were given. A shell may need to again, after a question."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self.flags = {name: value for name, value in flags.items() if value not in (None, ())}

    def __call__(self, **more: Any) -> Settings:
        return load_settings(**self.flags | more)
