"""The OS sandboxes, behind one small interface."""

import sys

from handrail.core.errors import SettingsError
from handrail.core.language import join_both, tr_both
from handrail.safety.boundary import Boundary
from handrail.safety.sandbox.base import Confined, Sandbox
from handrail.safety.sandbox.bubblewrap import Bubblewrap
from handrail.settings.table import Settings

__all__ = ["Confined", "Sandbox", "choose_sandbox"]

BEST_FIRST = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]


def choose_sandbox(settings: Settings, boundary: Boundary) -> Sandbox:
    """The best back end that passes a real probe."""
    problems: list[str] = []
    for name in {"auto": BEST_FIRST, "none": []}.get(settings.sandbox, [settings.sandbox]):
        sandbox = _backend(name)(settings, boundary)
        if (problem := sandbox.probe()) is None:
            sandbox.fallback_reason = join_both("; ", problems)
            return sandbox
        problems.append(tr_both("{name}: {problem}", name=name, problem=problem))
    if settings.sandbox not in ("auto", "none"):
        raise SettingsError(tr_both("That sandbox does not work here. {problems}.", problems=problems[0]))
    none = Sandbox(settings, boundary)
    none.fallback_reason = join_both("; ", problems) or tr_both("it is switched off")
    return none


def _backend(name: str) -> type[Sandbox]:
    if name == "bubblewrap":
        return Bubblewrap
    if name == "seatbelt":
        from handrail.safety.sandbox.seatbelt import Seatbelt

        return Seatbelt
    if sys.platform != "linux":
        raise SettingsError(tr_both("Only Linux has Landlock."))
    from handrail.safety.sandbox.landlock import Landlock  # its library is installed only on Linux

    return Landlock
