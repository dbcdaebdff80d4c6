"""Which version of a project's settings files is in force."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.redaction import map_strings
from handrail.core.secrets import secrets_in_table
from handrail.settings.files import mentions, read_dotenv, read_table
from handrail.settings.project import Choices
from handrail.settings.table import Settings, Standing

DOTENV, MCP_JSON, TOML = ".env", ".mcp.json", ".handrail.toml"
CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
NAMES = (DOTENV, MCP_JSON, *CLAUDE_FILES, TOML)
"""A later one overrides an earlier one."""
SEALED = "sealed-sha256:"
Values = dict[str, Any]


class ProjectFile(Struct, frozen=True):
    name: str
    standing: Standing
    in_force: Values
    unaccepted: Values
    """What it holds now, if that is not trusted."""


def read_project(workdir: Path, folder: Path, *, trust_all: bool) -> list[ProjectFile]:
    """Read the project's settings files against the choices that are stored in `folder`."""
    choices, marks = Choices.load(folder), _fingerprints(workdir)
    files = []
    for name in NAMES:
        mark, accepted = marks.get(name), choices.trusted.get(name)
        version = choices.versions.get(accepted or "")
        if mark and (trust_all or mark == accepted):
            values = _read(workdir / name)
            files.append(ProjectFile(name, "trusted", values, {}))
            if mark == accepted and version is None:
                with contextlib.suppress(OSError), Choices.editing(folder) as stored:
                    stored.versions[mark] = _version(workdir / name)
        elif mark and not accepted:
            now = read_untrusted(workdir / name)
            files.append(ProjectFile(name, "new" if _needs_trust(workdir, name) else "trusted", {}, now))
        elif accepted and not trust_all and (mark or _may_narrow(name, version)):
            now = read_untrusted(workdir / name) if mark else {}
            earlier = _unsealed(version, now)
            files.append(ProjectFile(name, "unknown" if earlier is None else "changed", earlier or {}, now))
    return files


def trust(workdir: Path, folder: Path, *, revoke: bool = False) -> list[str]:
    """Accept the project's settings files as they are now, and name them."""
    with Choices.editing(folder) as choices:
        choices.trusted = {} if revoke else _fingerprints(workdir)
        choices.kept = {}
        choices.versions = {mark: _version(workdir / name) for name, mark in choices.trusted.items()}
    return list(choices.trusted)


def require_known_versions(settings: Settings) -> None:
    """Stop a run that nobody watches if it might lack rules or checks that the user had accepted."""
    if names := [name for name, standing in settings.untrusted.items() if standing == "unknown"]:
        raise SettingsError(
            tr(
                "{names} changed since you trusted it, and the trusted version is not known. Look it "
                "over, then run `handrail trust`, or `handrail trust --revoke` to go on without it.",
                names=", ".join(names),
            )
        )


def _fingerprints(workdir: Path) -> dict[str, str]:
    """Of the project's files that would change how handrail runs."""
    found = {}
    for name in (TOML, MCP_JSON):
        if (workdir / name).is_file():
            with (workdir / name).open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    if (workdir / DOTENV).is_file() and (variables := read_dotenv(workdir / DOTENV)):
        found[DOTENV] = _fingerprint(variables)
    for name in CLAUDE_FILES:
        if os.path.isfile(workdir / name):
            found[name] = _fingerprint(_guarded(workdir / name, read_untrusted(workdir / name)))
    return found


def _fingerprint(values: Values) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()


def _guarded(path: Path, values: Values) -> Values:
    """The values that trust is about."""
    if not any(map(path.match, CLAUDE_FILES)):
        return values
    from handrail.settings.foreign.claude import guarded_part

    return guarded_part(values)


def _version(path: Path) -> Values:
    return _sealed(_guarded(path, _read(path)))


def _needs_trust(workdir: Path, name: str) -> bool:
    """Whether the file needs trust. One of Claude Code's that only forbids needs none, unless it is broken."""
    if name not in CLAUDE_FILES:
        return True
    from handrail.settings.foreign.claude import widens

    try:
        return widens(read_table(workdir / name))
    except SettingsError:
        return True


def _read(path: Path) -> Values:
    return read_dotenv(path) if path.name == DOTENV else read_table(path)


def read_untrusted(path: Path) -> Values:
    """Read a file of which only the deny rules count. A broken one is an error only if it may hold any."""
    try:
        return _read(path)
    except SettingsError:
        if mentions(path, "deny"):
            raise
        return {}


def _may_narrow(name: str, version: Values | None) -> bool:
    """Whether a file that is gone may have held rules or checks. A new worktree has no `.env`, and needs none."""
    if name == CLAUDE_FILES[1]:
        from handrail.settings.foreign.claude import narrows

        return narrows(version or {})
    return name in (TOML, CLAUDE_FILES[0]) or bool({"HANDRAIL_DENY", "HANDRAIL_CHECK"} & set(version or ()))


def _sealed(values: Values) -> Values:
    """Put a digest in the place of each string that holds a secret."""
    secrets = {secret.value for secret in secrets_in_table(values, is_private=True)}
    return map_strings(lambda text: _digest(text) if _may_hold(text, secrets) else text, values)


def _may_hold(text: str, secrets: set[str]) -> bool:
    is_table = text.lstrip().startswith("{")  # as a variable gives headers or providers
    return is_table or text.strip() in secrets or any(secrets_in_table(text))


def _unsealed(version: Values | None, now: Values) -> Values | None:
    """Take a stored version's secrets from the file as it is now. None if one is no longer there."""
    texts = {_digest(text): text for text in _strings(now)}
    if version is None or any(text.startswith(SEALED) and text not in texts for text in _strings(version)):
        return None
    return map_strings(lambda text: texts.get(text, text), version)


def _strings(values: Values) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    map_strings(note, values)
    return found


def _digest(text: str) -> str:
    return SEALED + hashlib.sha256(text.encode(errors="replace")).hexdigest()
