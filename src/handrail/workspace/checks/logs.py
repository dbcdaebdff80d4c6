"""The whole output of the latest checks, of which an event holds only the two ends."""

import contextlib
import os

from handrail.core.text import encodable
from handrail.core.turn import new_id
from handrail.safety.secrets import redactor_for
from handrail.settings.storage import write_private
from handrail.settings.table import Settings

KEPT_LOGS = 50


def save_log(settings: Settings, output: str) -> str:
    """Keep the output, with its secrets masked, and return its id. That is empty if it could not be kept."""
    folder, id, redact = settings.workspace_dir / "check-logs", new_id(), redactor_for(settings)
    redact.refresh()
    with contextlib.suppress(OSError):
        write_private(folder / id, encodable(redact(output)).encode())
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-KEPT_LOGS]:
            old.unlink()
        return id
    return ""


def read_log(settings: Settings, id: str) -> str:
    """Empty once it is no longer kept."""
    file = settings.workspace_dir / "check-logs" / id
    return file.read_text("utf-8") if id.isalnum() and file.exists() else ""
