"""Asking the user's own git repository."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from handrail.safety.environment import own_program
from handrail.safety.repositories import enclosing_repository
from handrail.settings.table import Settings

SECONDS = 60
ENVIRONMENT = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "LC_ALL": "C"}
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
"""A partial clone would fetch what it lacks."""
QUIETLY = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotepath=false")


def user_repo(settings: Settings, *arguments: str, as_user: bool = False, given: bytes = b"") -> bytes:
    """Run a git command that only reads, in the workspace. Empty if it fails, or there is no repository.

    The user's own git config counts only `as_user`.
    """
    if enclosing_repository(settings.workdir) is None:
        return b""
    variables = settings.environ if as_user else ENVIRONMENT | OFFLINE
    return git_output(settings, *QUIETLY, *arguments, variables=variables, given=given)


def no_filters(settings: Settings) -> list[str]:
    """The options with which git compares files without running a filter, which is a program."""
    keys = git_output(settings, "config", "--name-only", "--get-regexp", r"^filter\.")
    return [word for key in os.fsdecode(keys).splitlines() for word in ("-c", f"{key}=")]


def git_output(
    settings: Settings,
    *arguments: str,
    variables: Mapping[str, str] = ENVIRONMENT,
    cwd: Path | None = None,
    given: bytes = b"",
) -> bytes:
    """Run a git that no command can have planted, by default in the workspace. Empty if it fails."""
    if git := own_program("git", settings):
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                [git, *arguments],
                input=given,
                stderr=subprocess.DEVNULL,
                cwd=cwd or settings.workdir,
                env=variables,
                timeout=SECONDS,
                start_new_session=True,
            )
    return b""
