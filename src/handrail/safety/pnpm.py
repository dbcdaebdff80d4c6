"""pnpm refuses a `node_modules` that was filled from another store than the one in use.

Where a project's own store cannot be mounted at the usual place, the record is switched while commands run.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

RECORD = "node_modules/.modules.yaml"


def switch_store(root: Path, cwds: Iterable[Path], old: Path, new: Path) -> None:
    """Make the workspace's installs that came from the store at `old` name the one at `new`."""
    folders = {folder for cwd in cwds for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)}
    for record in {*(folder / RECORD for folder in folders), *root.glob(f"*/{RECORD}")}:
        with suppress(OSError):
            if record.resolve() == record and bytes(old) in (data := record.read_bytes()):
                record.write_bytes(data.replace(bytes(old), bytes(new)))
