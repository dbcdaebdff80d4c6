"""What was done in a copy: changes, with the content that is needed to show and to merge them."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from handrail.core.reports import FileChange
from handrail.safety.environment import own_program
from handrail.settings.table import Settings
from handrail.workspace.checkpoints import diffs, records
from handrail.workspace.checkpoints.git import Git
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import Change

FILE = "work.json"


class Done(Struct):
    changes: list[Change]
    left: list[str]
    known: list[str]


class Work:
    """`left` is what changed and cannot be carried over, such as installed packages.

    `known` are the paths that the copy began with, by which a file is recognised that the user has renamed since.
    """

    def __init__(self, settings: Settings, objects: Objects, done: Done) -> None:
        self.changes, self.left, self.known = done.changes, done.left, done.known
        self._settings = settings
        self._objects = objects

    @staticmethod
    def load(settings: Settings, folder: Path) -> "Work":
        return Work(settings, objects_in(settings, folder), records.load(folder / FILE, Done))

    def save(self, folder: Path) -> None:
        """Keep it in a folder of its own, which outlives the copy."""
        self.copy_into(objects_in(self._settings, folder))
        records.save(folder / FILE, Done(self.changes, self.left, self.known))

    def copy_into(self, objects: Objects) -> None:
        copy_versions(self.changes, self._objects, objects)

    def file_changes(self) -> list[FileChange]:
        return records.Record("", changes=self.changes).file_changes()

    def diffs(self) -> dict[str, str]:
        with self._objects:
            patches = diffs.patches(self._objects, self.changes, self._settings.encodings)
        return {change.path: patches[change.path] for change in self.file_changes()}


def copy_versions(changes: Sequence[Change], source: Objects, target: Objects) -> None:
    versions = (version for change in changes for version in (change.before, change.after))
    target.copy_from(source, (version.blob for version in versions if version))


def objects_in(settings: Settings, folder: Path) -> Objects:
    return Objects(Git(own_program("git", settings), folder / "git"))
