"""Putting the layers together: flags, --config, variables, the trusted project, the user's file, defaults."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.core.decoding import decode_lines
from handrail.core.errors import SettingsError
from handrail.core.language import is_language_set, set_language, tr
from handrail.project.identity import project_folder
from handrail.settings.files import MAX_BYTES, read_table
from handrail.settings.kept import kept_files
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import MOST_ATTEMPTS, Settings
from handrail.settings.trust import CLAUDE_FILES, DOTENV, MCP_JSON, ProjectFile, read_project
from handrail.settings.values import checked, deny_rules, refuse_misplaced_deny, table

if TYPE_CHECKING:
    from handrail.settings.foreign.gathering import Foreign

CUMULATIVE = {"allow", "deny", "exempt"}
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
    is_language_open = _set_given_language(options, variables)
    root = _workspace(workdir)
    user_home = Path(variables.get("HOME") or Path.home()).resolve()
    home, config_dir = _own_folders(variables)
    stored = project_folder(home, root)
    files = [*([] if trust else kept_files(root, stored)), *read_project(root, stored, trust_all=trust)]
    files = [file for file in files if root / file.name != user_home / CLAUDE_FILES[0]]  # the user's own
    dotenv = next((file.in_force for file in files if file.name == DOTENV), {})

    foreign = functools.cache(_foreign)  # made, and imported, only if a layer needs it

    def layers() -> Iterator[Layer]:
        yield from _users_layers(user_home, config_dir, foreign)
        yield from _outer_layers(root, user_home, foreign)
        for file in files:
            yield from ((str(root / file.name), values, root) for values in _as_settings(root, file, foreign))
        yield from ((name, values, root) for name, values in _from_variables(variables))
        if config:
            path = Path(config).absolute()
            yield str(path), read_table(path), path.parent
        yield "options", options, Path.cwd() if options.get("add_dirs") or options.get("read_dirs") else root

    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    rule_origins: dict[str, str] = {}
    for source, raw, folder in layers():
        if is_language_open and "language" in raw:
            set_language(str(raw["language"]), variables)
        layer = checked(raw, source, folder, user_home)
        if layer.get("hooks"):
            foreign().add_hooks(layer["hooks"], source, Path(source).is_relative_to(root))
        if key_is_for_another(values, layer):
            del values["api_key"]
        values |= {name: _merged(name, values.get(name), value) for name, value in layer.items()}
        origins |= dict.fromkeys(layer, source)
        rule_origins |= {
            f"{kind} {rule}": source for kind in ("allow", "deny") for rule in layer.get(kind, ())
        }
    set_language(values.get("language", "auto"), variables)
    values["mode"] = values.get("mode") or ("ask" if root in (user_home, Path("/")) else "auto")
    if origins.get("attempt_models") == "options":
        values.setdefault("attempts", min(len(values["attempt_models"]), MOST_ATTEMPTS) or 1)
    if foreign.cache_info().currsize:
        values |= foreign().fields(values.get("mcp_servers", {}))
        rule_origins |= foreign().ask_origins()
    return Settings(
        **values,
        flags={"workdir": root, "config": config, "trust": trust, "environ": variables, **options},
        trusts_all=trust,
        workdir=root,
        home=home,
        config_dir=config_dir,
        environ=dotenv | variables,
        rule_origins=rule_origins,
        origins={name: origins[name] for name in origins if name in values},
        untrusted={file.name: file.standing for file in files if file.standing != "trusted"},
    )


def _set_given_language(options: Mapping[str, Any], variables: Mapping[str, str]) -> bool:
    """Have a fault in the settings told in the language that they name. Returns whether a file may yet name it."""
    if is_language_set():
        return False
    given = options.get("language") or variables.get("HANDRAIL_LANGUAGE")
    set_language(str(given or "auto"), variables)
    return not given


def _workspace(workdir: str | os.PathLike[str] | None) -> Path:
    root = Path(workdir or ".").resolve()
    if not root.is_dir():
        raise SettingsError(tr("The workspace {root} is not a folder.", root=root))
    return root


def guessed_encodings(settings: Settings) -> Iterator[tuple[str, str]]:
    """The files that gave a setting and were read by a guess, each with its encoding."""
    for source in dict.fromkeys(settings.origins.values()):
        if os.path.isabs(source) and os.path.isfile(source):
            with contextlib.suppress(OSError), open(source, "rb") as file:
                if (decoded := decode_lines(file.read(MAX_BYTES))).is_guess:
                    yield source, decoded.encoding


def key_is_for_another(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> bool:
    """Whether `later` switches away from the provider or address beside which `earlier` saved its key."""
    provider = earlier.get("model", "").lower().partition("/")[0]
    if not earlier.get("api_key") or earlier.get("base_url") or provider not in PROVIDERS:
        return False
    return bool(later.get("base_url")) or later.get("model", provider).lower().partition("/")[0] != provider


def _own_folders(variables: Mapping[str, str]) -> tuple[Path, Path]:
    if named := variables.get("HANDRAIL_HOME", "").strip():
        home = Path(named).expanduser().resolve()
        return home, home
    import platformdirs

    folders = platformdirs.PlatformDirs("handrail")
    return folders.user_data_path.resolve(), folders.user_config_path.resolve()


def _from_variables(variables: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    for setting in table().values():
        if value := variables.get(setting.variable, "").strip():
            yield setting.variable, {setting.name: value}


def _foreign() -> "Foreign":
    from handrail.settings.foreign.gathering import Foreign

    return Foreign()


def _users_layers(user_home: Path, config_dir: Path, foreign: Callable[[], "Foreign"]) -> Iterator[Layer]:
    if os.path.isfile(path := user_home / CLAUDE_FILES[0]):
        yield str(path), foreign().users_file(path), user_home
    if (own := config_dir / "config.toml").exists():
        yield str(own), read_table(own), config_dir


def _outer_layers(root: Path, user_home: Path, foreign: Callable[[], "Foreign"]) -> Iterator[Layer]:
    """Claude Code's files in the folders of the workspace's repository that lie above it."""
    upwards = [root, *root.parents]
    top = next((index for index, folder in enumerate(upwards) if os.path.exists(folder / ".git")), 0)
    paths = (folder / name for folder in upwards[top:0:-1] if folder != user_home for name in CLAUDE_FILES)
    for path in filter(os.path.isfile, paths):
        yield str(path), foreign().outer_file(path), root


def _as_settings(root: Path, file: ProjectFile, foreign: Callable[[], "Foreign"]) -> Iterator[dict[str, Any]]:
    """What counts of one of the project's files, under the names of settings."""
    path = root / file.name
    for values, is_trusted in ((file.in_force, True), (file.unaccepted, False)):
        if file.name in CLAUDE_FILES:
            yield foreign().claude_file(path, values, is_trusted=is_trusted)
            continue
        if file.name == DOTENV:
            values = {key: value for _, setting in _from_variables(values) for key, value in setting.items()}
        elif file.name == MCP_JSON and values:
            refuse_misplaced_deny(values, file.name, tr("this file"))
            values = foreign().mcp_file(path, values)
        # A deny rule only narrows, so it needs no trust.
        yield values if is_trusted else {"deny": deny_rules(values, str(path)) or None}


def _merged(name: str, earlier: Any, later: Any) -> Any:
    if earlier and name in CUMULATIVE:
        return tuple(dict.fromkeys([*earlier, *later]))
    return earlier | later if isinstance(earlier, dict) else later


class Load:
    """Loads the settings with the flags that were given. A shell may need to again, after a question."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self.flags = {name: value for name, value in flags.items() if value not in (None, ())}

    def __call__(self, **more: Any) -> Settings:
        return load_settings(**self.flags | more)
