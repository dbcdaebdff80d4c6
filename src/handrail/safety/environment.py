"""The variables that commands see, and the programs that handrail itself runs."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from handrail.safety.places import package_caches, within
from handrail.settings.providers import KEY_VARIABLES
from handrail.settings.table import OwnProvider, Settings

OWN_VARIABLES = {"HANDRAIL_API_KEY", "HANDRAIL_HEADERS", "HANDRAIL_PROVIDERS", "HANDRAIL_MCP_SERVERS"}
FORGE_VARIABLES = re.compile(
    r"(HANDRAIL|GH|GITHUB|GITLAB|GL|GLAB|GITEA|GITEE|CNB|FORGEJO|BITBUCKET)_(\w+_)?(TOKEN|PAT|PASSWORD|SECRET)"
    r"|CI_JOB_TOKEN|ACTIONS_\w+_TOKEN"
)
SOUNDS_SECRET = re.compile("key|token|secret|auth|password|cookie", re.IGNORECASE)
REAL_KEY_LENGTH = 16
SYSTEM_FOLDERS = [Path(folder) for folder in ("/usr/bin", "/bin", "/usr/sbin", "/usr/local/bin")]
SHIMS = Path(__file__).resolve().with_name("shims")
"""Wrappers that lead a command's PATH. They lie with handrail's code, since a command may write to its scratch."""


def command_environment(settings: Settings) -> dict[str, str]:
    """The user's variables without model and forge keys, except those that `pass_env` names."""
    names = KEY_VARIABLES | OWN_VARIABLES | {own.key_variable for own in settings.providers.values()}
    key_names = {name for name in settings.environ if name in names or FORGE_VARIABLES.fullmatch(name)}
    keys = {*_configured_keys(settings), *(settings.environ[name] for name in key_names)} - {""}
    return {
        name: value
        for name, value in settings.environ.items()
        if name in settings.pass_env
        or not (name in key_names or any(_holds(name, value, key) for key in keys))
    }


def _configured_keys(settings: Settings) -> Iterator[str]:
    owners: list[Settings | OwnProvider] = [settings, *settings.providers.values()]
    for owner in owners:
        yield owner.api_key
        for name, value in owner.headers.items():
            if SOUNDS_SECRET.search(name):
                yield value.rpartition(" ")[2]


def _holds(name: str, value: str, key: str) -> bool:
    """Whether the variable gives `key` away."""
    if len(key) >= REAL_KEY_LENGTH:
        return key in value
    # A local server's key is often a plain word, such as "lm-studio", which PATH may hold too.
    return value == key and bool(SOUNDS_SECRET.search(name))


def own_program(name: str, settings: Settings) -> Path | None:
    """Find git, rg or the like where neither the project nor a command can have put it."""

    def is_trusted(program: Path) -> bool:
        if program.parent in SYSTEM_FOLDERS:
            return True
        writable = [settings.workdir, *settings.add_dirs, *package_caches(settings)]
        return not (within(program.parent.resolve(), writable) or within(program.resolve(), writable))

    folders = [Path(folder) for folder in settings.environ.get("PATH", os.defpath).split(os.pathsep)]
    for program in (folder / name for folder in folders if folder.is_absolute()):
        if _is_program(program) and is_trusted(program):
            return program
    installed = Path(sys.executable).with_name(name)  # as trustworthy as handrail's own code
    return installed if _is_program(installed) else None


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
