"""Reading the Markdown that people write for the model: rules and skills."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from handrail.core.advice import Advice, Remedy
from handrail.core.decoding import decode_lines
from handrail.core.events import Emit, Notice
from handrail.core.language import tr_both
from handrail.core.text import encodable
from handrail.knowledge import front_matter
from handrail.safety.places import real
from handrail.settings.table import Settings

MAX_BYTES = 200_000
MAX_DEPTH = 3
SUFFIXES = (".md.txt", ".md", ".markdown", ".txt")
"""Notepad adds .txt to a name, and Windows then hides it."""

Conceals = Callable[[Path], bool]
"""Says which of the project's files the model may not see."""


class Documents:
    """Reads such files, and keeps what was wrong with them to tell the user once."""

    def __init__(self, settings: Settings, conceals: Conceals) -> None:
        self._settings = settings
        self._conceals = conceals
        self._reported: dict[Advice, bool] = {}

    def project_folders(self) -> list[Path]:
        """From the repository's root down to the workspace."""
        upwards = [self._settings.workdir, *self._settings.workdir.parents]
        top = next((index for index, folder in enumerate(upwards) if os.path.exists(folder / ".git")), 0)
        return upwards[top::-1]

    def places(self, *names: str) -> list[tuple[Path, Path | None]]:
        """The project's folders of these names, nearest first, then the user's; each with its `project`."""
        folders, own = self.project_folders(), [self._settings.user_home / name for name in names]
        shared = [folder / name for folder in reversed(folders) for name in names]
        places = [(place, None if place in own else folders[0]) for place in dict.fromkeys([*shared, *own])]
        return [(place, project) for place, project in places if os.path.lexists(place)]

    def markdown_under(self, folder: Path, project: Path | None, depth: int = 0) -> Iterator[Path]:
        """The Markdown files in `folder`, then those of its subfolders."""
        for path in sorted(self.entries(folder, project), key=os.path.isdir):
            if os.path.isdir(path):
                if depth < MAX_DEPTH:
                    yield from self.markdown_under(path, project, depth + 1)
            elif title(path):
                yield path
            else:
                self.skip(path, tr_both("it is not a .md file"))

    def parse(self, path: Path, project: Path | None) -> tuple[dict[str, str], str] | None:
        """The fields of the front matter and the text after it, or None when the file is skipped."""
        if (text := self.read(path, project)) is None:
            return None
        try:
            return front_matter.split(text)
        except ValueError as error:
            self.skip(path, str(error))
            return None

    def entries(self, folder: Path, project: Path | None) -> list[Path]:
        """What `folder` holds, but for hidden files. Links must stay inside `project`; the user's own have none."""
        if not os.path.lexists(folder) or not self._may_follow(folder, project):
            return []
        try:
            return [folder / name for name in sorted(os.listdir(folder)) if name[0] not in ".~"]
        except NotADirectoryError:
            return []
        except OSError as error:
            self.skip(folder, tr_both("it cannot be opened ({reason})", reason=error.strerror))
            return []

    def read(self, path: Path, project: Path | None) -> str | None:
        """The text with plain line ends, or None when the file is skipped."""
        if not self._may_follow(path, project):
            return None
        try:
            return self._text(path, project)
        except OSError as error:
            self.skip(path, tr_both("it cannot be read ({reason})", reason=error.strerror))
        except ValueError as error:
            self.skip(path, str(error))
        return None

    def shown(self, path: Path) -> str:
        workdir = self._settings.workdir
        return encodable(str(path.relative_to(workdir) if path.is_relative_to(workdir) else path))

    def skip(self, path: Path, reason: str) -> None:
        text = tr_both("Skipped {path}: {reason}.", path=self.shown(path), reason=reason)
        self._reported.setdefault(Advice(text), False)

    def report(self, emit: Emit) -> None:
        for problem in [problem for problem, reported in self._reported.items() if not reported]:
            self._reported[problem] = True
            emit(Notice.advising(problem))

    def _may_follow(self, path: Path, project: Path | None) -> bool:
        borrowed = self._settings.copy.borrowed if self._settings.copy else ()
        if project and not any(map(real(path).is_relative_to, (project, *borrowed))):
            self.skip(path, tr_both("it is a link that leads outside the project"))
            return False
        return True

    def _text(self, path: Path, project: Path | None) -> str:
        if project and self._conceals(real(path)):
            raise ValueError(tr_both("it is, or leads to, a file that the model may not read"))
        if path.stat().st_size > MAX_BYTES:
            limit = MAX_BYTES // 1000
            raise ValueError(
                tr_both("it is over {max_bytes} kB; split it into several skills", max_bytes=limit)
            )
        if not path.is_file():
            raise ValueError(tr_both("it is not an ordinary file"))
        text, encoding, is_guess = decode_lines(path.read_bytes(), self._settings.encodings)
        if "\0" in text or text.startswith("{\\rtf"):
            raise ValueError(tr_both("it is not plain text; save it as text, in UTF-8"))
        if is_guess:
            doubt = tr_both(
                "{path} was read as {encoding}. If that is wrong, save it as UTF-8.",
                path=self.shown(path),
                encoding=encoding,
            )
            how = tr_both("Or name the right one with --encoding.")
            self._reported.setdefault(Advice(doubt, how, (Remedy("encodings"),)), False)
        return "\n".join(line.rstrip() for line in text.splitlines()).strip()


def title(path: Path) -> str | None:
    """The name of a Markdown file without its suffix; None for any other file."""
    name = path.name
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), None)
