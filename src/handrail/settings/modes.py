"""The modes, the most careful first."""

from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.settings.table import Mode

MODES: dict[Mode, str] = {
    "read-only": tr_later("nothing can be changed"),
    "ask": tr_later("edits, and commands that may write, need the user's approval"),
    "auto": tr_later("edits and sandboxed commands run unasked; each new host needs approval"),
    "full": tr_later("there is no sandbox, and nothing needs approval"),
}
CAREFUL_MODES = ("read-only", "ask")


def most_careful(*modes: str | None) -> Mode:
    return next(mode for mode in MODES if mode in modes)


def parse_mode(name: str) -> Mode:
    for mode in MODES:
        if mode == name.lower().replace("_", "-"):
            return mode
    raise SettingsError(tr("The modes are: {names}.", names=", ".join(MODES)))
