"""What makes a workspace a copy of another, and how their paths correspond."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.redaction import map_strings

if TYPE_CHECKING:
    from handrail.settings.table import Settings

MOVED = (
    "workdir",
    "environ",
    "origins",
    "add_dirs",
    "read_dirs",
    "check",
    "setup",
    "junit",
    "mcp_servers",
    "copy",
)
"""The settings that differ in a copy."""


class Copied(Struct, frozen=True):
    """The copy at `path` of the workspace of `source`. All that belongs to it lies in `folder`."""

    source: "Settings"
    folder: Path
    path: Path
    layered: tuple[str, ...] = ()
    """Dependency folders that are not copied: the sandbox shows the source's, and keeps writes apart."""
    borrowed: tuple[Path, ...] = ()
    """What the copy reads and may not write: git's objects, and links to data that is too large to copy."""
    is_temporary: bool = False

    @property
    def originals(self) -> tuple[Path, ...]:
        """The project's own folder, and then each copy that this one descends from."""
        earlier = self.source.copy.originals if self.source.copy else ()
        return (*earlier, self.source.workdir)

    @property
    def readable(self) -> list[Path]:
        return [*self.borrowed, *(self.source.workdir / name for name in self.layered)]

    @property
    def private(self) -> list[Path]:
        """What commands do not see, but for the copy itself and what it may read."""
        return [*self.originals, self.folder, *(self.source.copy.private if self.source.copy else ())]

    def layer(self, name: str) -> Path:
        return self.folder / "layers" / str(self.layered.index(name))

    def twins(self, path: Path) -> list[Path]:
        """The same place in each of the originals and, last, in the copy. Any other path stands alone."""
        roots = [*self.originals, self.path]
        for root in reversed(roots):
            if path.is_relative_to(root):
                return [each / path.relative_to(root) for each in roots]
        return [path]

    def locate(self, path: Path) -> Path:
        """Where the file lies that the copy's commands find at `path`, with links followed."""
        path = self.twins(Path(os.path.realpath(self.twins(path)[-1])))[-1]
        for name in self.layered:
            if path.is_relative_to(self.path / name):
                lower = self.twins(path)[-2]
                upper = self.layer(name) / "upper" / path.relative_to(self.path / name)
                is_written = os.path.lexists(upper) and not (upper.is_dir() and lower.is_dir())
                path = upper if is_written else lower
        return Path(os.path.realpath(path))

    def is_outside(self, path: Path) -> bool:
        """Whether the path belongs to an original, or to what the copy borrows."""
        kept = (*self.originals, *self.borrowed, self.folder)
        return not path.is_relative_to(self.path) and any(map(path.is_relative_to, kept))

    def rebased(self, text: str) -> str:
        """The text with the source's path, wherever it is named, turned into the copy's."""
        source, folder = re.escape(str(self.source.workdir)), re.escape(str(self.folder))
        pattern = rf"{folder}|(?<![\w.-])({source})(?![\w.@+~-])"
        return re.sub(pattern, lambda found: str(self.path) if found[1] else found[0], text)

    def settings(self) -> "Settings":
        """The source's settings, moved to the copy."""
        source = self.source

        def moved(paths: Iterable[Path]) -> tuple[Path, ...]:
            return tuple(self.twins(path)[-1] for path in paths)

        return replace(
            source,
            workdir=self.path,
            environ={name: self.rebased(value) for name, value in source.environ.items()},
            origins={name: self.rebased(origin) for name, origin in source.origins.items()},
            add_dirs=moved(source.add_dirs),
            read_dirs=moved(source.read_dirs),
            check=tuple(map(self.rebased, source.check)),
            setup=self.rebased(source.setup),
            junit=tuple(map(self.rebased, source.junit)),
            mcp_servers=map_strings(self.rebased, source.mcp_servers),
            copy=self,
        )


def outside_copy(settings: "Settings") -> "Settings":
    """The same choices, in the project's own folder."""
    source = settings
    while source.copy:
        source = source.copy.source
    return replace(settings, worktree="", **{name: getattr(source, name) for name in MOVED})
