"""From a path as the model wrote it to the file that it means."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from handrail.core.decoding import decode_lines
from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.safety.boundary import Boundary
from handrail.settings.table import Settings

_SPACES_AND_QUOTES = re.compile(r"""[\s\u200b\ufeff'"‘’“”]""")


class Paths:
    def __init__(
        self, settings: Settings, boundary: Boundary, hides_name: Callable[[Path], bool], private_tmp: bool
    ) -> None:
        self.root = settings.workdir
        self._home = settings.user_home
        self._boundary = boundary
        self._hides_name = hides_name
        self._copy = settings.copy
        self._private_tmp = private_tmp

    def resolve(self, given: str, *, must_exist: bool = False) -> Path:
        """Return the absolute path, with links followed.

        A name that differs only in its spaces or quotes leads to the real file. An ASCII name does so only if it
        `must_exist`, since `a b.txt` may well be meant as a new file beside `ab.txt`.
        """
        if "\0" in given:
            raise ToolError(tr_both("A path cannot hold a NUL character."))
        named = re.sub(r"^~(?=/|$)", lambda _: str(self._home), given)
        if named.startswith("$TMPDIR/") or self._is_commands_tmp(Path(named)):
            named = f"{self._boundary.temporary}/{named.lstrip('/').partition('/')[2]}"
        path = self.root / named
        if self._copy:
            return self._copy.locate(_real_spelling(self._copy.twins(path)[-1], must_exist))
        return Path(os.path.realpath(_real_spelling(path, must_exist)))

    def shown(self, path: Path) -> str:
        if self._copy:
            path = self._copy.twins(path)[-1]
        return readable(str(path.relative_to(self.root) if path.is_relative_to(self.root) else path))

    def remark(self, given: str, path: Path) -> str:
        """Tells the model when it got a file under another spelling."""
        respaced = path.name != Path(given).name and squeezed(path.name) == squeezed(Path(given).name)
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
        alike = (file for name in names for file in known if file.name.lower() == name)
        near = dict.fromkeys(self.shown(file) for file in alike if not self._hides_name(file))
        if near:
            return ToolError(
                tr_both(
                    "{path} does not exist. Did you mean {names}?",
                    path=self.shown(path),
                    names=", ".join(list(near)[:4]),
                )
            )
        return ToolError(
            tr_both("{path} does not exist. List its folder to see what is there.", path=self.shown(path))
        )

    def _is_commands_tmp(self, path: Path) -> bool:
        is_in_tmp = self._private_tmp and path.parts[:2] == ("/", "tmp") and len(path.parts) > 2
        return is_in_tmp and not os.path.lexists(Path(*path.parts[:3]))


def readable(name: str) -> str:
    """A file's name as text, also if it was saved in a legacy encoding."""
    if name.isascii():
        return name
    return "/".join(decode_lines(part).text for part in os.fsencode(name).split(b"/"))


def squeezed(name: str) -> str:
    """What names that look alike have in common."""
    with contextlib.suppress(UnicodeEncodeError):
        name = readable(name)
    return _SPACES_AND_QUOTES.sub("", unicodedata.normalize("NFC", name))


def _real_spelling(path: Path, ascii_too: bool) -> Path:
    if os.path.lexists(path) or (str(path).isascii() and not ascii_too):
        return path
    folder = _real_spelling(path.parent, ascii_too)
    if os.path.lexists(folder / path.name) or (path.name.isascii() and not ascii_too):
        return folder / path.name
    wanted = squeezed(path.name)
    with contextlib.suppress(OSError):
        if len(same := [name for name in os.listdir(folder) if squeezed(name) == wanted]) == 1:
            return folder / same[0]
    return folder / path.name
