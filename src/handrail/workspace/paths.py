"""From a path as the model wrote it to the file that it means."""

import contextlib
import os
import re
import unicodedata
from pathlib import Path

from handrail.core.errors import ToolError
from handrail.core.text import encodable
from handrail.safety.boundary import Boundary
from handrail.settings.table import Settings


class Paths:
    def __init__(self, settings: Settings, boundary: Boundary, private_tmp: bool = False) -> None:
        self.root = settings.workdir
        self._home = settings.user_home
        self._boundary = boundary
        self._private_tmp = private_tmp

    def resolve(self, given: str) -> Path:
        """Absolute, with links followed. A name that was only misspaced leads to the real file."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        named = re.sub(r"^~(?=/|$)", lambda _: str(self._home), given)
        if named.startswith("$TMPDIR/") or self._is_commands_tmp(Path(named)):
            named = f"{self._boundary.temporary}/{named.lstrip('/').partition('/')[2]}"
        path = self.root / named
        return Path(os.path.realpath(path if os.path.lexists(path) else _respaced(path)))

    def shown(self, path: Path) -> str:
        return encodable(str(path.relative_to(self.root) if path.is_relative_to(self.root) else path))

    def remark(self, given: str, path: Path) -> str:
        """Tells the model when it got a file under another spelling."""
        respaced = path.name != Path(given).name and _squeezed(path.name) == _squeezed(Path(given).name)
        return f"[The real name is {self.shown(path)}.]\n" if respaced else ""

    def missing(self, path: Path) -> ToolError:
        import difflib

        known: list[Path] = []
        start = next((folder for folder in path.parents if os.path.isdir(folder)), self.root)
        for top in dict.fromkeys([start, self.root]) if self._boundary.can_read(start) else ():
            for folder, folders, files in os.walk(top):
                folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
                known += [Path(folder, name) for name in (*files[:2000], *folders)]
                if len(known) > 5000:
                    break
        names = difflib.get_close_matches(
            path.name.lower(), {file.name.lower() for file in known}, cutoff=0.7
        )
        near = dict.fromkeys(
            self.shown(file) for name in names for file in known if file.name.lower() == name
        )
        advice = (
            f"Did you mean {', '.join(list(near)[:4])}?" if near else "List its folder to see what is there."
        )
        return ToolError(f"{self.shown(path)} does not exist. {advice}")

    def _is_commands_tmp(self, path: Path) -> bool:
        is_in_tmp = self._private_tmp and path.parts[:2] == ("/", "tmp") and len(path.parts) > 2
        return is_in_tmp and not os.path.lexists(Path(*path.parts[:3]))


def _respaced(path: Path) -> Path:
    """Some models put spaces between Chinese and Latin letters."""
    if path.name.isascii() or os.path.lexists(path):
        return path if str(path).isascii() or os.path.lexists(path) else _respaced(path.parent) / path.name
    folder = _respaced(path.parent)
    with contextlib.suppress(OSError):
        if len(same := [name for name in os.listdir(folder) if _squeezed(name) == _squeezed(path.name)]) == 1:
            return folder / same[0]
    return folder / path.name


def _squeezed(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).split())
