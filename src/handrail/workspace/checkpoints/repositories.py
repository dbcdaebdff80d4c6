"""What a turn did to git repositories. Undo moves no branch: it only brings back what was destroyed."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from handrail.core.language import tr_both
from handrail.core.reports import Remainder
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import Change, Snapshot, Trees, Version

REF_FILES = ("HEAD", "packed-refs", "refs", "logs/refs/stash", "reftable/tables.list")
REF_VALUE = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/\S+")
ORDINARY = re.compile(r"hooks/.+|info/(exclude|attributes)|config(\.worktree)?|description")
"""Files that a person writes, which are undone like any other. So is any older file that is not `GITS_OWN`."""
GITS_OWN = re.compile(
    r"([A-Z_]+|objects|refs|reftable|logs|packed-refs|index|sharedindex|shallow|info/refs|lfs|worktrees|modules"
    r"|rebase-\w+|sequencer|rr-cache|gc|fsmonitor--daemon|commondir)([./].*)?|.*\.lock"
)
PACKED_REFS = re.compile(rb"((#.*|\^\w+|[0-9a-f]{40,64} refs/.+)\n)*")
OBJECTS = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(pack|idx)|info/alternates)")
BROUGHT_BACK = re.compile(r"index|shallow|logs/HEAD|(lfs/objects|worktrees|modules|logs/refs/heads)/.+")
"""Files that git rewrites as it works, which come back only if they were deleted."""


class Refs(Struct):
    """A repository's HEAD, branches and tags, and its stashes as lines of the reflog, the oldest first."""

    names: dict[str, str] = {}
    stashes: list[str] = []

    @staticmethod
    def parse(files: dict[str, bytes]) -> "Refs":
        texts = {name: os.fsdecode(data).strip() for name, data in files.items()}
        packed = (line.partition(" ") for line in texts.pop("packed-refs", "").split("\n"))
        found = {name: value for value, _, name in packed} | texts
        names = {name: value for name, value in found.items() if _is_ref(name) and REF_VALUE.fullmatch(value)}
        if tables := texts.get("reftable/tables.list"):  # refs in that format are only seen to change
            names["reftable"] = tables
        stashes = texts.get("logs/refs/stash", "").split("\n") if "refs/stash" in found else []
        return Refs(names, [line for line in stashes if REF_VALUE.fullmatch(_stash_id(line))])

    @staticmethod
    def on_disk(folder: Path) -> "Refs":
        files = [*(folder / name for name in REF_FILES), *folder.glob("refs/**/*")]
        return Refs.parse(
            {str(file.relative_to(folder)): file.read_bytes() for file in files if file.is_file()}
        )

    def described(self, name: str) -> str:
        """A ref that has moved since, with its tip: no reflog may be left to tell. Undo tells HEAD's anyway."""
        short, tip = re.sub(r"^refs/(heads/)?", "", name), self.names.get(name, "")
        is_told = self.names.get("HEAD") == f"ref: {name}" or not _commits([tip])
        return short if is_told else tr_both("{short} (was {tip})", short=short, tip=tip[:10])

    @property
    def local(self) -> dict[str, str]:
        """All but the remote branches, which an editor may fetch at any time."""
        return {name: value for name, value in self.names.items() if not name.startswith("refs/remotes/")}

    @property
    def stash_ids(self) -> set[str]:
        return set(map(_stash_id, self.stashes))


class Repository(Struct):
    """The changes in one git folder. It is `whole` if the turn made, removed or replaced the repository itself."""

    path: str
    before: Refs
    after: Refs
    whole: bool
    changes: list[Change]

    @property
    def lost_refs(self) -> list[str]:
        return [name for name in self.before.names if name not in self.after.names]

    @property
    def lost_stashes(self) -> set[str]:
        return self.before.stash_ids - self.after.stash_ids

    def has_new_work(self, now: Refs) -> bool:
        """Whether someone has committed or stashed in it since."""
        known = (*self.before.names.items(), *self.after.names.items())
        is_known = now.local.items() <= set(known)
        return not (is_known and now.stash_ids <= self.before.stash_ids | self.after.stash_ids)

    def missing_refs(self, now: Refs, objects: Objects) -> dict[str, Version]:
        """The files that bring back the lost branches, tags and stashes, beside those that are there `now`."""
        texts = {name: self.before.names[name] for name in self.lost_refs if name not in now.names}
        if lost := self.lost_stashes - now.stash_ids:
            lines = [line for line in self.before.stashes if _stash_id(line) in lost | now.stash_ids]
            lines += [line for line in now.stashes if _stash_id(line) not in self.before.stash_ids]
            texts |= {"logs/refs/stash": "\n".join(lines), "refs/stash": _stash_id(lines[-1])}
        return {
            f"{self.path}/{name}": Version(objects.add(os.fsencode(text + "\n")), 0o644)
            for name, text in texts.items()
        }


class Examiner:
    """Sorts the changes inside git folders into what undo puts back and what stays."""

    def __init__(self, root: Path, objects: Objects, before: Snapshot, after: Snapshot) -> None:
        self.ordinary: list[Change] = []
        self.repositories: list[Repository] = []
        self.remainders: list[Remainder] = []
        self._root = root
        self._objects = objects
        self._trees = Trees(objects)
        self._before = before
        self._after = after

    def examine(self, path: str, changes: list[Change]) -> None:
        before, after = self._refs(self._before, path), self._refs(self._after, path)
        survives = path in self._before.repositories and path in self._after.repositories
        if not (survives and "HEAD" in after.names and self._keeps_history(path, before, after)):
            self.repositories.append(Repository(path, before, after, True, changes))
            return
        repository = Repository(path, before, after, False, [])
        for change in changes:
            name = change.path.removeprefix(f"{path}/")
            is_lost = change.before and change.after is None and BROUGHT_BACK.fullmatch(name)
            if ORDINARY.fullmatch(name) or (change.before and not GITS_OWN.fullmatch(name)):
                self.ordinary.append(change)
            elif is_lost or (change.before and OBJECTS.fullmatch(name)) or self._is_junk(name, change.after):
                repository.changes.append(change)
            elif name == "index" and self._staged(change.before) != self._staged(change.after):
                self.remainders.append(Remainder("staged", path))
        if repository.changes or repository.lost_refs or repository.lost_stashes:
            self.repositories.append(repository)
        moved = [
            before.described(name) for name, value in after.local.items() if before.names.get(name) != value
        ]
        if after.stash_ids - before.stash_ids:
            moved.append("stash")
        if moved:
            self.remainders = [each for each in self.remainders if each != Remainder("staged", path)]
        if path != ".git":
            moved = [
                tr_both("{name} in {folder}", name=name, folder=path.removesuffix("/.git")) for name in moved
            ]
        self.remainders += [Remainder("ref", name) for name in moved]

    def _refs(self, snapshot: Snapshot, path: str) -> Refs:
        files = {}
        for name in REF_FILES:
            for each, version in self._trees.versions(snapshot, f"{path}/{name}").items():
                if version.is_kept and not version.is_folder:
                    files[each.removeprefix(f"{path}/")] = self._objects.read(version.blob)
        return Refs.parse(files)

    def _keeps_history(self, path: str, before: Refs, after: Refs) -> bool:
        """Whether any earlier tip is still there, as none is after `rm -rf .git; git init`."""
        tips = _commits(before.local.values())
        if not tips or tips & _commits(after.names.values()):
            return True
        theirs = f"{self._root / path}/objects"
        with contextlib.suppress(CheckpointError):
            return any(self._objects.git.sizes(list(tips), env={"GIT_OBJECT_DIRECTORY": theirs}))
        return True

    def _is_junk(self, name: str, version: Version | None) -> bool:
        """Whether one of the files that git cannot work without is no longer in its format."""
        if version is None or not version.is_kept or version.is_folder:
            return False
        if name == "packed-refs":
            return not PACKED_REFS.fullmatch(self._objects.read(version.blob))
        return name == "index" and not self._objects.read(version.blob).startswith(b"DIRC")

    def _staged(self, index: Version | None) -> bytes:
        """The index without its time stamps, which even `git status` rewrites."""
        if index is None or not index.is_kept or index.is_folder:
            return b""
        with contextlib.suppress(CheckpointError), self._objects.draft() as draft:
            Path(draft).write_bytes(self._objects.read(index.blob))
            return self._objects.git("ls-files", "--stage", env={"GIT_INDEX_FILE": draft})
        return index.blob.encode()


def _is_ref(name: str) -> bool:
    if name == "refs/stash" or name.endswith(".lock") or ".." in name:
        return False
    return name == "HEAD" or (name.startswith("refs/") and not name.startswith("refs/bisect/"))


def _commits(values: Iterable[str]) -> set[str]:
    return {value for value in values if re.fullmatch(r"[0-9a-f]{40}", value)}


def _stash_id(line: str) -> str:
    return line.partition(" ")[2].partition(" ")[0]
