"""What the user should know before the first turn."""

from collections.abc import Iterator

from handrail.build import Runtime
from handrail.llm.embedded import ADVICE
from handrail.settings.project import take_dropped_rules
from handrail.settings.table import Settings
from handrail.text.privacy import trust_warnings


def opening_warnings(settings: Settings, runtime: Runtime) -> Iterator[str]:
    sandbox, started = runtime.workspace.sandbox, runtime.started
    yield from trust_warnings(settings.untrusted)
    for rule in take_dropped_rules(settings.project_dir):
        yield f"Dropped the stored rule `{rule}`, since it opened every host. You will be asked about each."
    if started.model == "local":
        yield ADVICE
    if started.mode != "full" and sandbox.name == "none":
        yield f"There is no sandbox ({sandbox.fallback_reason}), so commands that may write need approval."
    elif started.mode != "full" and sandbox.gaps:
        yield f"The {sandbox.name} sandbox is partial: {'; '.join(sandbox.gaps)}."
