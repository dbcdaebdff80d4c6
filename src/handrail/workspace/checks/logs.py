"""All that the latest checks printed and ran. An event holds only the output's two ends, and the notable tests."""

import contextlib
import os

import msgspec
from msgspec import Struct

from handrail.core.text import encodable
from handrail.core.turn import new_id
from handrail.safety.secrets import redactor_for
from handrail.settings.storage import write_private
from handrail.settings.table import Settings
from handrail.workspace.checks.reports import Case

KEPT_LOGS = 100


class Log(Struct, frozen=True):
    """What one check printed and ran. `output` is empty if the event has all of it."""

    output: str = ""
    cases: list[Case] = []


def save_log(settings: Settings, output: str, cases: list[Case]) -> str:
    """Keep them with their secrets masked, and return the log's id. That is empty if it could not be kept."""
    folder, id, redact = settings.workspace_dir / "check-logs", new_id(), redactor_for(settings)
    redact.refresh()
    with contextlib.suppress(OSError):
        write_private(folder / id, msgspec.json.encode(redact.throughout(Log(encodable(output), cases))))
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-KEPT_LOGS]:
            old.unlink()
        return id
    return ""


def read_log(settings: Settings, id: str) -> Log:
    """The log of this id, or an empty one if it is no longer kept."""
    if id.isalnum():
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((settings.workspace_dir / "check-logs" / id).read_bytes(), type=Log)
    return Log()
