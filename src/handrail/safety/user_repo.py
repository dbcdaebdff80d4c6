"""Asking the user's own git repository."""

import os
import subprocess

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
    git = own_program("git", settings)
    if git is None or enclosing_repository(settings.workdir) is None:
        return b""
    try:
        return subprocess.check_output(
            [git, *QUIETLY, *arguments],
            input=given,
            stderr=subprocess.DEVNULL,
            cwd=settings.workdir,
            env=settings.environ if as_user else ENVIRONMENT | OFFLINE,
            timeout=SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.SubprocessError):
        return b""
