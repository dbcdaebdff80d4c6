"""What the sandbox did, and how to get a better one, in words."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

Obstacle = Literal["missing", "apparmor", "userns_clone", "max_namespaces", "container"]

STEPS: dict[Obstacle, tuple[str, ...]] = {
    "missing": ("sudo apt install bubblewrap util-linux  # or dnf, pacman, zypper or apk",),
    "apparmor": (
        "echo 'abi <abi/4.0>, profile bwrap BWRAP flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap",
        "sudo apparmor_parser -r /etc/apparmor.d/bwrap",
    ),
    "userns_clone": (
        "echo kernel.unprivileged_userns_clone=1 | sudo tee /etc/sysctl.d/60-userns-clone.conf",
        "sudo sysctl --system",
    ),
    "max_namespaces": (
        "echo user.max_user_namespaces=15000 | sudo tee /etc/sysctl.d/60-user-namespaces.conf",
        "sudo sysctl --system",
    ),
    "container": (
        "# These loosen the container itself. Start it with:",
        "#   --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
        " --security-opt systempaths=unconfined",
    ),
}


def reverted_text(path: Path, settings: Sequence[str]) -> str:
    """For a git hook, or for these `settings` of a git config, that a command changed."""
    if settings:
        return f"A command changed {', '.join(settings)} in {path}. That was undone: git settings can run programs."
    return f"A command changed {path}. That was undone: git would run such a hook outside the sandbox."


def bubblewrap_steps(obstacles: Sequence[Obstacle], bwrap: Path) -> list[str]:
    """The commands that let bubblewrap run, ready to paste."""
    return [step.replace("BWRAP", str(bwrap)) for obstacle in obstacles for step in STEPS[obstacle]]
