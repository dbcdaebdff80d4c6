"""Writing handrail's own state: private to the user, and never half written."""

import os
import tempfile
from pathlib import Path


def private_dir(folder: Path) -> Path:
    """Make `folder` and its missing parents, for the user's eyes only."""
    if not folder.is_dir():
        private_dir(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def private_opener(path: str, flags: int) -> int:
    """An `opener` for `open` that creates the file for the user alone."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=private_dir(path.parent), prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
