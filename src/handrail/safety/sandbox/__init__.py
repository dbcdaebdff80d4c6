"""The OS sandboxes, behind one small interface."""

import importlib
import sys

from handrail.core.errors import SettingsError
from handrail.safety.boundary import Boundary
from handrail.safety.sandbox.base import Confined, Sandbox
from handrail.settings.table import Settings

__all__ = ["Confined", "Sandbox", "choose_sandbox"]


def choose_sandbox(settings: Settings, boundary: Boundary) -> Sandbox:
    """The best back end that passes a real probe."""
    native = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    problems: list[str] = []
    for name in {"auto": native, "none": []}.get(settings.sandbox, [settings.sandbox]):
        backend = getattr(importlib.import_module(f"{__name__}.{name}"), name.title())
        sandbox: Sandbox = backend(settings, boundary)
        if (problem := sandbox.probe()) is None:
            sandbox.passed_over = "; ".join(problems)
            return sandbox
        problems.append(f"{name}: {problem}")
    if settings.sandbox not in ("auto", "none"):
        raise SettingsError(f"That sandbox does not work here. {problems[0]}.")
    none = Sandbox(settings, boundary)
    none.passed_over = "; ".join(problems) or "it is switched off"
    return none
