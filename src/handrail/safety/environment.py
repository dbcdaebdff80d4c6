"""The variables that commands see, and the programs that handrail itself runs."""

import functools
import os
import sys
from pathlib import Path

import msgspec

from handrail.core.secrets import LONG, Secret, is_distinctive, looks_secret, secrets_in_table
from handrail.safety.places import within
from handrail.settings.table import Settings

OWN_TABLES = {"HANDRAIL_HEADERS", "HANDRAIL_PROVIDERS", "HANDRAIL_MCP_SERVERS"}
SYSTEM_FOLDERS = [Path(folder) for folder in ("/usr/bin", "/bin", "/usr/sbin", "/usr/local/bin")]
PROJECT_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")
SHIMS = Path(__file__).resolve().with_name("shims")
"""Wrappers that lead a command's PATH. They lie with handrail's code, since a command may write to its scratch."""


def command_environment(settings: Settings) -> dict[str, str]:
    """The user's variables without those that look secret or hold a key, unless `pass_env` names them."""
    environ = settings.environ
    names = {name for name, value in environ.items() if looks_secret(name, value)}
    keys = {*(environ[name] for name in names), *(secret.value for secret in model_keys(settings))}
    telling = [key for key in keys if len(key) >= LONG and is_distinctive(key)]
    names |= OWN_TABLES | {own.key_variable for own in settings.providers.values()}
    names |= {name for name, value in environ.items() if any(key in value for key in telling)}
    # Git refuses to run when one of its numbered settings is missing, so they go together.
    if any(name.startswith("GIT_CONFIG_VALUE_") for name in names - set(settings.pass_env)):
        names.add("GIT_CONFIG_COUNT")
    return {name: value for name, value in environ.items() if name in settings.pass_env or name not in names}


def model_keys(settings: Settings) -> list[Secret]:
    """The keys in the settings, but for placeholders such as `lm-studio`."""
    keys = [
        Secret("api_key", settings.api_key),
        *secrets_in_table([settings.headers, msgspec.to_builtins(settings.providers)]),
        *(
            Secret(own.key_variable, settings.environ.get(own.key_variable, ""))
            for own in settings.providers.values()
        ),
    ]
    return [key for key in keys if is_distinctive(key.value)]


def project_programs(root: Path, cwd: Path) -> list[Path]:
    """The project's folders that lead the PATH of a command in `cwd`."""
    return list(filter(os.path.isdir, _program_places(root, cwd)))


@functools.lru_cache(maxsize=64)
def _program_places(root: Path, cwd: Path) -> tuple[Path, ...]:
    folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)]
    return tuple(folder / name for folder in folders for name in PROJECT_PROGRAMS)


def own_program(name: str, settings: Settings) -> Path | None:
    """Find git, rg or the like where neither the project nor a command can have put it."""

    def is_trusted(program: Path) -> bool:
        if program.parent in SYSTEM_FOLDERS:
            return True
        writable = [settings.workdir, *settings.add_dirs]
        return not (within(program.parent.resolve(), writable) or within(program.resolve(), writable))

    folders = [Path(folder) for folder in settings.environ.get("PATH", os.defpath).split(os.pathsep)]
    for program in (folder / name for folder in folders if folder.is_absolute()):
        if _is_program(program) and is_trusted(program):
            return program
    installed = Path(sys.executable).with_name(name)  # as trustworthy as handrail's own code
    return installed if _is_program(installed) else None


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
