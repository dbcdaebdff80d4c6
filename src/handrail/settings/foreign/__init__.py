"""Settings that were written for other agents. None of this is imported unless the user has some."""

from pathlib import Path
from typing import NamedTuple

from handrail.core.language import tr


class Omission(NamedTuple):
    """A part of the user's set-up that has no effect here. `reason` is yet to be translated."""

    source: str
    part: str
    reason: str
    is_urgent: bool = False
    """The user may be relying on it, so it is named at every start."""

    def text(self, workdir: Path) -> str:
        file = self.source.removeprefix(f"{workdir}/")
        return tr("{file}: {part} is not used. {reason}", file=file, part=self.part, reason=tr(self.reason))
