"""What the guard hands to whoever runs a command."""

from msgspec import Struct


class Grant(Struct, frozen=True):
    """How one command runs. Without `write`, only the temporary folder is writable."""

    write: bool = True
    network: bool = False
    sandboxed: bool = True
