"""Reading and replacing single paths, as undo and the file tools need."""

import contextlib
import errno
import os
import shutil
import signal
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from handrail.core.language import tr_both
from handrail.workspace.checkpoints.disposable import is_disposable
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.objects import ASIDE, Objects, blob_id, chunks_of, is_linked, open_file
from handrail.workspace.checkpoints.snapshot import LINK, UNKEPT, Version
from handrail.workspace.checkpoints.stamps import stamp_of
from handrail.workspace.textfile import MAX_BYTES

DRAFT = ".handrail-undo.tmp"
ENDING_SIGNALS = {signal.SIGTERM, signal.SIGHUP}


class Disk:
    """The workspace's paths, one at a time. It remembers the folders that it has listed, so it is for one job."""

    def __init__(self, root: Path, objects: Objects, limit: int) -> None:
        self._root = root
        self._objects = objects
        self._limit = max(limit, MAX_BYTES)  # whatever a file tool can change
        self._names: dict[Path, set[str]] = {}

    def version(self, path: str, *expected: Version | None) -> Version | None:
        """What is at the path now. A file that is still one of the `expected` may not need to be read."""
        file = self._root / path
        if not self._is_listed(file):
            return None
        try:
            status = file.lstat()
        except FileNotFoundError:
            return None
        if stat.S_ISDIR(status.st_mode):
            return Version.of(status.st_mode, "")
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(bytes(file))
            return Version(blob_id([target], len(target)), LINK)
        unkept = Version.of(status.st_mode, f"{UNKEPT}{stamp_of(status)}")
        for version in expected:
            if version and is_linked(version.blob) and self._objects.is_same(str(file), version.blob):
                return Version.of(status.st_mode, version.blob)
        if stat.S_ISREG(status.st_mode) and status.st_size <= self._limit and unkept not in expected:
            with contextlib.suppress(PermissionError, EOFError), open_file(bytes(file)) as opened:
                return Version.of(status.st_mode, blob_id(chunks_of(opened, status.st_size), status.st_size))
        return unkept

    def keep(self, path: str, version: Version | None) -> Version | None:
        """Put the content of the path, just seen as `version`, in the store if it can be read."""
        if version is None or version.is_folder or not version.is_kept:
            return version
        if is_linked(version.blob) or self._objects.has(version.blob):
            return version
        file = self._root / path
        if version.mode == LINK:
            return Version(self._objects.add(os.readlink(bytes(file))), LINK)
        with open_file(bytes(file)) as opened:
            return Version(self._objects.add_file(opened, os.fstat(opened.fileno()).st_size), version.mode)

    def save(self, path: str) -> Version | None:
        return self.keep(path, self.version(path))

    def set_aside(self, path: str, version: Version) -> Version | None:
        """Keep a file that is too large to copy and is about to be replaced. None if that cannot be done."""
        id = f"{ASIDE}/{os.urandom(8).hex()}"
        file = self._root / path
        return Version(id, version.mode) if file.is_file() and self._objects.link(str(file), id) else None

    def put(self, wanted: Mapping[str, Version | None]) -> dict[str, OSError]:
        """Make each path as wanted, and return what failed. No file is ever half written."""
        failed: dict[str, OSError] = {}

        @contextlib.contextmanager
        def trying(path: str) -> Iterator[Path]:
            try:
                yield self._root / path
            except OSError as error:
                failed.setdefault(path, error)
            except CheckpointError:
                failed.setdefault(path, OSError(errno.EIO, tr_both("its copy in the checkpoint is damaged")))

        paths = sorted(wanted)
        folders = {path: version for path in paths if (version := wanted[path]) and version.is_folder}
        for path in paths:
            with contextlib.suppress(OSError):
                if stat.S_ISDIR(mode := _real(self._root / path).lstat().st_mode) and mode & 0o700 != 0o700:
                    (self._root / path).chmod(mode | 0o700)
        for path in (path for path in reversed(paths) if wanted[path] is None):
            with trying(path) as file, contextlib.suppress(FileNotFoundError):
                _remove(_real(file))
        for path in paths:
            with trying(path) as file:
                if version := wanted[path]:
                    self._write(_real(file), version)
        for path in (path for path in reversed(folders) if path not in failed):
            with trying(path) as file:
                file.chmod(stat.S_IMODE(folders[path].mode))
        return failed

    def remove_drafts(self, paths: Iterable[str]) -> None:
        """Clear up after a `put` that was killed."""
        for folder in {(self._root / path).parent for path in paths}:
            with contextlib.suppress(OSError):
                _real(folder / DRAFT).unlink()

    def _is_listed(self, file: Path) -> bool:
        """Whether it is there under exactly this name, even where names ignore case, and not through a link."""
        if file.parent not in self._names:
            try:
                self._names[file.parent] = set(os.listdir(_real(file).parent))
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
                self._names[file.parent] = set()
        return file.name in self._names[file.parent]

    def _write(self, file: Path, version: Version) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        if version.is_folder:
            if not _is_folder(file):
                file.unlink(missing_ok=True)
                file.mkdir(0o700)
            return
        draft = file.with_name(DRAFT)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        try:
            self._fill(draft, version, file)
            if _is_folder(file):
                _remove(file)
            draft.replace(file)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def _fill(self, draft: Path, version: Version, replaced: Path) -> None:
        draft.unlink(missing_ok=True)
        if version.mode == LINK:
            os.symlink(self._objects.read(version.blob), draft)
            return
        kept = self._objects.linked / version.blob
        if is_linked(version.blob) and kept.stat().st_size > self._limit // 10:
            with contextlib.suppress(OSError):
                os.link(kept, draft)
                draft.chmod(version.mode)
                return
        with draft.open("xb") as opened:
            with contextlib.suppress(OSError):
                owner = replaced.lstat()
                os.fchown(opened.fileno(), owner.st_uid, owner.st_gid)
            os.fchmod(opened.fileno(), version.mode)
            opened.writelines(self._objects.chunks(version.blob))


def _real(file: Path) -> Path:
    if os.path.realpath(file.parent) != str(file.parent):
        raise NotADirectoryError(errno.ENOTDIR, tr_both("a link stands where its folder was"))
    return file


def _is_folder(file: Path) -> bool:
    return file.is_dir() and not file.is_symlink()


def _remove(file: Path) -> None:
    """Remove a file, or a folder that is empty but for Python's cache of the files that were in it."""
    if not _is_folder(file):
        file.unlink()
        return
    cache = file / "__pycache__"
    is_alone = os.listdir(file) == [cache.name] and _is_folder(cache)
    if is_alone and is_disposable(bytes(cache), set(os.listdir(bytes(cache))), set()):
        shutil.rmtree(cache)
    file.rmdir()
