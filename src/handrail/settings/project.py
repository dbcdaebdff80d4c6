"""What the user has decided about one project. It is stored in the home folder, out of the project's reach."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.settings.storage import private_dir, private_opener, write_private

FORMAT = 1
TOO_WIDE = "browser"
"""Version 0.1 stored this for "always" on one click, and it opens every host."""


class Choices(msgspec.Struct):
    format: int = FORMAT
    trusted: dict[str, str] = {}
    """The fingerprint of each settings file, as it was when the user accepted it."""
    versions: dict[str, dict[str, Any]] = {}
    """The values of those files by fingerprint, with a digest in place of each secret. Version 0.1 kept none."""
    kept: dict[str, dict[str, list[str]]] = {}
    """The deny and ask rules that a command took out of each file. They hold until the next `trust`."""
    allow: list[str] = []
    exempt: list[str] = []
    """The deny rules that the user has let programs pass."""
    check: str | None = None
    """The check that the user took; empty if they declined the offer."""
    destinations: str = ""
    """A digest of the remotes' addresses at the last push that was allowed."""
    commands: list[str] = []
    """Digests of the project's commands and skills whose `allowed-tools` and inline shell are trusted."""
    told: str = ""
    """A digest of what the user was last told about the set-up that was taken over."""
    late_warnings: list[str] = []
    """What went wrong with hooks as a conversation closed, until the next start has said it."""
    dropped: list[str] = []
    """Rules that were taken out of `allow`, until the user has been told."""

    @staticmethod
    def load(folder: Path) -> "Choices":
        path = folder / "choices.json"
        try:
            choices = msgspec.json.decode(path.read_bytes(), type=Choices)
        except (FileNotFoundError, NotADirectoryError):
            return Choices()
        except (OSError, msgspec.DecodeError) as error:
            raise SettingsError(
                tr("{path} cannot be read ({error}). Mend it or delete it.", path=path, error=error)
            ) from None
        if TOO_WIDE in choices.allow:
            choices.allow = [rule for rule in choices.allow if rule != TOO_WIDE]
            choices.dropped = [TOO_WIDE]
        return choices

    @staticmethod
    @contextlib.contextmanager
    def editing(folder: Path) -> Iterator["Choices"]:
        """Load, change and save under a lock, so that no other handrail's choice is overwritten."""
        with open(private_dir(folder) / "choices.lock", "wb", opener=private_opener) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield (choices := Choices.load(folder))
            write_private(folder / "choices.json", msgspec.json.format(msgspec.json.encode(choices)))


def take_dropped_rules(folder: Path) -> list[str]:
    """Return the stored rules that no longer count, once."""
    dropped = Choices.load(folder).dropped
    if dropped:
        with contextlib.suppress(OSError), Choices.editing(folder) as choices:
            choices.dropped = []
    return dropped
