"""What a call needs. Tools declare it, one gate decides, and rules and questions use the same words."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct

from handrail.core.hosts import Address


class Read(Struct, frozen=True):
    """Reading a file or folder. The path is absolute and resolved."""

    path: Path


class Write(Struct, frozen=True):
    """Changing a file. `preview` gives the diff, and is called only when the user is asked about it."""

    path: Path
    preview: Callable[[], Awaitable[str]] | None = None


class Bash(Struct, frozen=True):
    """Running a shell command."""

    command: str
    cwd: Path
    network: bool = False
    unsandboxed: bool = False


class Host(Struct, frozen=True):
    """Reaching the host of `url`. It `is_known` if it is the workspace's own server, or was just approved."""

    url: str
    is_known: bool = False


class Connect(Struct, frozen=True):
    """Letting a command connect to a host, or to a port of this machine."""

    address: Address


class Use(Struct, frozen=True):
    """Using a tool that only says whether it writes, such as the user's own or an MCP server's.

    `target` narrows it, as the site does for a click in the browser. What it changes `is_outside` if no
    sandbox holds it and no undo reaches it.
    """

    tool: str
    writes: bool
    target: str = ""
    is_outside: bool = False


Access = Read | Write | Bash | Host | Connect | Use


class StandIn(Struct, frozen=True):
    """A copy that a command gets in the workspace's place. The paths that it shares are relative."""

    path: Path
    layers: Path
    """Where writes to the `layered` folders are kept."""
    layered: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()


class Grant(Struct, frozen=True):
    """What the gate allowed a call. A command without `write` can write only to the temporary folder."""

    write: bool = True
    network: bool = False
    sandboxed: bool = True
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    """With `reads`, the paths that were approved for this command, wherever they are."""
    read_only: tuple[Path, ...] = ()
    """Guarded paths: they lie in writable folders, but no checkpoint holds them. `writes` inside them win."""
    helpers: tuple[Path, ...] = ()
    """A hook's own files, which it may read. Links lead to some, so they are not resolved."""
    stand_in: StandIn | None = None
    hosts: tuple[Address, ...] = ()
    """The hosts, and ports of this machine, that were approved for this command."""
    opens_git: bool = False
    """Git's config and tracked hooks may be replaced. What would run a program is put back afterwards."""
    passes_rules: bool = False
    """The user let it leave the sandbox. Any other command is kept from the paths that deny rules name."""
    as_user: bool = False
    """It left the sandbox for the user's credentials, so the project's programs do not lead its PATH."""
