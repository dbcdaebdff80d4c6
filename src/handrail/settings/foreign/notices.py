"""What a conversation says, as it opens, of the settings that have no effect."""

import contextlib
import hashlib
from collections.abc import Iterator

from handrail.core.language import tr
from handrail.settings.project import Choices
from handrail.settings.table import Settings


def omission_warnings(settings: Settings) -> Iterator[str]:
    """Name those that the user may rely on each time, and the others only when they have changed."""
    yield from (each.text(settings.workdir) for each in settings.omissions if each.is_urgent)
    parts = list(dict.fromkeys(each.part for each in settings.omissions if not each.is_urgent))
    mark = hashlib.sha256(ascii(parts).encode()).hexdigest()
    if parts and mark != Choices.load(settings.project_dir).told:
        with contextlib.suppress(OSError), Choices.editing(settings.project_dir) as choices:
            choices.told = mark
        yield tr(
            "These settings have no effect here: {names}. `handrail doctor` says more.",
            names=", ".join(parts),
        )
