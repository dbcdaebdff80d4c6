"""What keeps bubblewrap from running on this machine."""

import os
from contextlib import suppress
from pathlib import Path

from handrail.safety.environment import own_program
from handrail.settings.table import Settings
from handrail.text.sandbox import Obstacle

SWITCHES: dict[Obstacle, tuple[str, str]] = {
    "apparmor": ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"),
    "userns_clone": ("proc/sys/kernel/unprivileged_userns_clone", "0"),
    "max_namespaces": ("proc/sys/user/max_user_namespaces", "0"),
}
"""Each file of the kernel's, with the value that forbids user namespaces."""


def obstacles(settings: Settings, root: Path = Path("/")) -> list[Obstacle]:
    found: list[Obstacle] = []
    if not (own_program("bwrap", settings) and own_program("nsenter", settings)):
        found.append("missing")
    if any(os.path.exists(root / name) for name in (".dockerenv", "run/.containerenv")):
        return [*found, "container"]  # the kernel's switches are the host's
    for obstacle, (name, forbidding) in SWITCHES.items():
        with suppress(OSError):
            if (root / name).read_text().strip() == forbidding:
                found.append(obstacle)
    return found
