"""What the sandbox did, and how to get a better one, in words."""

from collections.abc import Sequence
from pathlib import Path


def reverted_text(path: Path, settings: Sequence[str]) -> str:
    """For a git hook, or for these `settings` of a git config, that a command changed."""
    if settings:
        return f"A command changed {', '.join(settings)} in {path}. That was undone: git settings can run programs."
    return f"A command changed {path}. That was undone: git would run such a hook outside the sandbox."
