"""What the guard hands to whoever runs a command."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Grant:
    """How one command runs. Without `write`, only the temporary folder is writable."""

    write: bool = True
    network: bool = False
    sandboxed: bool = True
