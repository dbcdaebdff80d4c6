"""Making a copy's installed packages its own, where they name the project's path or are shared with it."""

import os
import re
import shlex
from pathlib import Path

from handrail.settings.copied import Copied
from handrail.settings.temporary import remove_tree
from handrail.workspace.checkpoints.disposable import CACHES
from handrail.workspace.copying import copy_folder

MAX_BYTES = 1_000_000
IN_PYTHON = ("*.pth", "*.egg-link", "__editable__*.py", "_editable*.py", "*.dist-info/direct_url.json")
IN_VENV = ("pyvenv.cfg", "bin/*", *(f"lib/*/site-packages/{name}" for name in IN_PYTHON))
PNPM_NOTES = (".modules.yaml", ".pnpm-workspace-state")
IN_NODE_MODULES = (".bin/*", *(f"{name}*" for name in PNPM_NOTES))
INSTALLS = (".package-lock.json", ".pnpm/lock.yaml", ".yarn-*", "lib/*/site-packages/*.dist-info/RECORD")
"""What a package manager writes only when it changes the packages."""


def relocate(copy: Copied, source: Path, target: Path) -> None:
    """Write to `target` those files of the packages in `source` that must read differently in the copy."""
    patterns = IN_VENV if (source / "pyvenv.cfg").exists() else IN_NODE_MODULES
    for file in (file for pattern in patterns for file in source.glob(pattern)):
        if file.resolve() != file or not file.is_file() or (status := file.stat()).st_size > MAX_BYTES:
            continue
        if b"\0" in (data := file.read_bytes()) or bytes(copy.source.workdir) not in data:
            continue
        moved = target / file.relative_to(source)
        moved.parent.mkdir(parents=True, exist_ok=True)
        moved.unlink(missing_ok=True)
        moved.write_bytes(os.fsencode(_startable(copy.rebased(os.fsdecode(data)), str(copy.path))))
        moved.chmod(status.st_mode)


def unshare(copy: Copied) -> None:
    """Copy the layered folders after all. Outside the sandbox there is no layer, and writes would reach the original."""
    for name in copy.layered:
        source, target, whole = copy.source.workdir / name, copy.path / name, copy.layer(name) / "whole"
        if (done := whole.with_name("unshared")).exists():
            continue
        remove_tree(whole)
        whole.parent.mkdir(parents=True, exist_ok=True)
        copy_folder(source, whole, lambda: None, copy.source.workdir)
        relocate(copy, source, whole)
        for link in filter(Path.is_symlink, target.iterdir()):
            link.unlink()
        for entry in whole.iterdir():  # the folder itself is a mount point, and must stay
            entry.rename(target / entry.name)
        done.touch()


def has_other_packages(copy: Copied, path: str, made: int) -> bool:
    """Whether packages there were installed or patched since the copy was `made`, and not in the project after that."""
    folder = copy.path / path
    if path in copy.layered:
        return _is_written(copy.layer(path) / "upper", made)
    if not (folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()):
        return False
    since = max(made, _last_install(copy.source.workdir / path))
    return _last_install(folder) > since or _is_written(folder, since)


def _last_install(folder: Path) -> int:
    return max((record.lstat().st_mtime_ns for name in INSTALLS for record in folder.glob(name)), default=0)


def _is_written(top: Path, since: int) -> bool:
    """Whether a command has changed a file there, other than a cache or what pnpm notes of its own place."""
    for folder, folders, names in os.walk(top):
        folders[:] = set(folders) - CACHES
        files = (name for name in names if name not in CACHES and not name.startswith(PNPM_NOTES))
        if any(os.lstat(f"{folder}/{name}").st_ctime_ns > since for name in files):
            return True
    return False


def _startable(script: str, root: str) -> str:
    """A `#!` line can hold no space and only so many bytes, so the shell must then start Python."""
    line = re.match(rf"#!({re.escape(root)}/\S+)(.*)", script)
    if not line or (" " not in root and len(os.fsencode(line[0])) < 250):
        return script
    start = f"#!/bin/sh\n'''exec' {shlex.quote(line[1])}{line[2]} \"$0\" \"$@\"\n' '''"
    return start + script[line.end() :]
