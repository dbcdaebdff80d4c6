"""pnpm refuses a `node_modules` that was filled from another store than the one in use.

So commands must find the project's own store at the usual path. Where it cannot be mounted there, the record in
`node_modules` is switched while they run.
"""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from handrail.safety.places import folder_of, named_by, user_config
from handrail.settings.table import Settings

RECORD = "node_modules/.modules.yaml"
STORE_SETTING = re.compile(r"^store-?dir\s*[=:]\s*['\"]?([~/][^'\"\r\n]*)", re.IGNORECASE | re.MULTILINE)


def pnpm_settings(settings: Settings) -> Path:
    if sys.platform == "darwin" and "XDG_CONFIG_HOME" not in settings.environ:
        return settings.user_home / "Library/Preferences/pnpm"
    return user_config(settings) / "pnpm"


def pnpm_store(settings: Settings) -> Path:
    """The store that the user's own pnpm uses."""
    home, own = settings.user_home, pnpm_settings(settings)
    if named := named_by(settings.environ, ["pnpm_config_store_dir", "npm_config_store_dir"]):
        return named[0]
    for file in (own / "config.yaml", home / ".npmrc", own / "rc"):
        with suppress(OSError):
            if found := STORE_SETTING.search(file.read_text("utf-8-sig", "replace")):
                return home / found[1].strip().removeprefix("~/")
    default = folder_of(settings, "XDG_DATA_HOME", ".local/share") / "pnpm"
    if sys.platform == "darwin":
        default = home / "Library/pnpm"
    return folder_of(settings, "PNPM_HOME", default) / "store"


def switch_store(root: Path, cwds: Iterable[Path], old: Path, new: Path) -> None:
    """Make the workspace's installs that came from the store at `old` name the one at `new`."""
    folders = {folder for cwd in cwds for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)}
    for record in {*(folder / RECORD for folder in folders), *root.glob(f"*/{RECORD}")}:
        with suppress(OSError):
            if record.resolve() == record and bytes(old) in (data := record.read_bytes()):
                record.write_bytes(data.replace(bytes(old), bytes(new)))
