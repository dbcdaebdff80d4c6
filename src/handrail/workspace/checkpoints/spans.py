"""What has changed over more than one turn: since a git ref, or in several turns together."""

import functools
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.reports import FileChange
from handrail.safety.environment import own_program
from handrail.safety.repositories import enclosing_repository
from handrail.safety.user_repo import OFFLINE, QUIETLY, user_repo
from handrail.settings.table import Settings
from handrail.workspace.checkpoints import diffs
from handrail.workspace.checkpoints.git import Git, split
from handrail.workspace.checkpoints.records import Record
from handrail.workspace.checkpoints.snapshot import UNKEPT, Change, Snapshot, Trees, Version, enclosing
from handrail.workspace.checkpoints.store import Store

DEFAULT_BRANCHES = ("origin/HEAD", "main", "master", "trunk", "develop", "HEAD")
DIFF = ("diff", "--no-renames", "--relative", "-z")


class Span(NamedTuple):
    """The files as they are `now`, and the changes that led there."""

    now: Snapshot
    changes: list[Change]

    @property
    def file_changes(self) -> list[FileChange]:
        return Record("", changes=self.changes).file_changes()


class Spans:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = Store(settings)

    def is_in_git(self) -> bool:
        return self._git("rev-parse", "--is-inside-work-tree").strip() == b"true"

    def default_branch(self) -> str:
        """The branch that a pull request would go to. Empty in a plain folder."""
        return next((ref for ref in DEFAULT_BRANCHES if self._fork_point(ref)), "")

    def since_ref(self, ref: str) -> Span:
        """What a pull request against `ref` would hold, with the work that is not committed yet."""
        base = self._fork_point(ref)
        if not base and ref == "HEAD" and self.is_in_git():  # nothing is committed yet
            base = self._git("hash-object", "-t", "tree", os.devnull).decode().strip()
        if not base:
            raise SettingsError(
                tr("{ref} is no git branch, tag or commit that shares history with this one.", ref=ref)
            )
        untracked = self._git("ls-files", "--others", "--exclude-standard", "-z")
        with self._store.locked():
            earlier = dict.fromkeys(map(os.fsdecode, split(untracked))) | self._side(base)
            return self._up_to_now(earlier)

    def current_branch(self) -> str:
        return os.fsdecode(self._git("symbolic-ref", "--short", "HEAD")).strip()

    def is_on_default_branch(self) -> bool:
        upstream = os.fsdecode(self._git("symbolic-ref", "--short", "refs/remotes/origin/HEAD")).strip()
        names = ["main", "master", upstream.removeprefix("origin/"), self.default_branch()]
        return self.current_branch() in filter(None, names)

    def of_branch(self, ref: str) -> list[Change]:
        """What `ref` has changed since it parted from what is checked out."""
        if not (base := self._fork_point(ref)):
            return []
        with self._store.locked():
            old, new = self._side(base, ref), self._side(ref, base)
        return [Change(path, old[path], new[path]) for path in old if old[path] != new[path]]

    def since_turns(self, ids: Sequence[str]) -> Span:
        """From before the given checkpoints' changes, the oldest first, to now."""
        with self._store.locked():
            histories = self._by_path(ids).items()
            return self._up_to_now(
                {path: each[0].before for path, each in histories if each[0].before != each[-1].after}
            )

    def of_turns(self, ids: Sequence[str]) -> list[Change]:
        """What those turns changed between them, without what others edited from one turn to the next."""
        with self._store.objects:
            changes = [functools.reduce(self._chained, each) for each in self._by_path(ids).values()]
        return [
            Change(each.path, each.before, each.after, shared=each.shared)
            for each in changes
            if each.before != each.after
        ]

    def patches(self, changes: Sequence[Change]) -> dict[str, str]:
        with self._store.objects:
            files = [change for change in changes if not change.is_folder]
            return diffs.patches(self._store.objects, files, self._settings.encodings)

    def _by_path(self, ids: Sequence[str]) -> dict[str, list[Change]]:
        histories: dict[str, list[Change]] = {}
        for change in (change for id in ids for change in self._store.record(id).own_changes):
            histories.setdefault(change.path, []).append(change)
        return dict(sorted(histories.items()))

    def _chained(self, first: Change, then: Change) -> Change:
        """Two changes of a file as one. An edit between them counts as made before both, or else it is `shared`."""
        before, shared = first.before, first.shared or then.shared
        if first.before == first.after:
            before = then.before
        elif then.before not in (first.before, first.after):
            merged = diffs.merge(self._store.objects, first.after, first.before, then.before)
            before, shared = merged or before, shared or not merged
        return Change(first.path, before, then.after, shared=shared)

    def _up_to_now(self, earlier: dict[str, Version | None]) -> Span:
        objects = self._store.objects
        now = self._store.snapshot()
        trees = Trees(objects)
        paths = (path for path in sorted(earlier) if not enclosing(path, now.disposable))
        changes = [Change(path, earlier[path], trees.version(now, path)) for path in paths]
        changes = [change for change in changes if change.before != change.after and not change.is_folder]
        with objects:
            diffs.count_lines(objects, changes)
        return Span(now, changes)

    def _side(self, commit: str, *other: str) -> dict[str, Version | None]:
        """The commit's versions, put in the store, of what differs from the `other` commit or from the workspace.

        A submodule counts as no file. What a filter such as LFS rewrites is not kept, since git holds only a stand-in.
        """
        fields = split(self._ask("-c", self._autocrlf, *DIFF, "--raw", "--no-abbrev", commit, *other, "--"))
        paths = b"".join(path + b"\0" for path in fields[1::2])
        filters = split(self._ask("check-attr", "-z", "--stdin", "filter", given=paths))[2::3]
        self._store.objects.git.prepare()
        versions: dict[str, Version | None] = {}
        for status, path, filter in zip(fields[::2], map(os.fsdecode, fields[1::2]), filters, strict=True):
            octal, _, blob = status.decode().removeprefix(":").split()[:3]
            if not (stat.S_ISREG(mode := int(octal, 8)) or stat.S_ISLNK(mode)):
                versions[path] = None
            elif filter in (b"unspecified", b"unset"):
                is_link = stat.S_ISLNK(mode)
                data = self._ask("cat-file", "blob", blob) if is_link else self._checked_out(path, blob)
                versions[path] = Version.of(mode, self._store.objects.add(data))
            else:
                versions[path] = Version.of(mode, UNKEPT + blob)
        return versions

    def _checked_out(self, path: str, blob: str) -> bytes:
        """The blob with the line ends and encoding that git gives that path, unless the file is kept with LF."""
        from_top = self._prefix + path
        data = self._ask("-c", self._autocrlf, "cat-file", "--filters", f"--path={from_top}", blob)
        if b"\r\n" not in data:
            return data
        line_ends = self._ask("--literal-pathspecs", "ls-files", "--eol", "--", path).split()[:2]
        return self._ask("cat-file", "blob", blob) if b"w/lf" in line_ends else data

    @functools.cached_property
    def _prefix(self) -> str:
        return os.fsdecode(self._git("rev-parse", "--show-prefix")).removesuffix("\n")

    @functools.cached_property
    def _autocrlf(self) -> str:
        """The user's `core.autocrlf` as an option, since their own git config is not read otherwise."""
        value = user_repo(self._settings, "config", "core.autocrlf", as_user=True).decode().strip()
        return f"core.autocrlf={value or 'false'}"

    def _ask(self, *arguments: str, given: bytes = b"") -> bytes:
        """As `_git`, but a failure raises: it must not pass for no change, or for an empty file."""
        root = self._settings.workdir
        entry = enclosing_repository(root) or root / ".git"
        git = Git(own_program("git", self._settings), entry)
        return git(*QUIETLY, f"--work-tree={entry.parent}", *arguments, stdin=given, cwd=root, env=OFFLINE)

    def _fork_point(self, ref: str) -> str:
        if ref.startswith("-") or "\0" in ref:
            return ""
        return self._git("merge-base", ref, "HEAD").decode().strip()

    def _git(self, *arguments: str) -> bytes:
        return user_repo(self._settings, *arguments)
