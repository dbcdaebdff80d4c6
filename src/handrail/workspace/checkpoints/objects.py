"""The content of checkpoints, in git's object format.

`objects/` holds copies, each named by its hash. `linked/` holds the project's own git objects under their names,
as hard links where they are many: they outlive its `gc` or its removal, and let a tracked file be kept without a copy.
"""

import contextlib
import filecmp
import hashlib
import itertools
import os
import shutil
import subprocess
import zlib
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import BinaryIO

from handrail.core.language import tr_both
from handrail.workspace.checkpoints.git import CheckpointError, Git

CHUNK = 1 << 20
BLOCK = 4096
ASIDE = "replaced"
"""The folder in `linked/` for huge files that undo replaced."""


def is_linked(id: str) -> bool:
    """Whether the id is the path of a file in `linked/`, and not a hash."""
    return "/" in id


def blob_id(chunks: Iterable[bytes], size: int) -> str:
    digest = hashlib.sha1(_header(size), usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def open_file(path: bytes) -> BinaryIO:
    """Open what was just seen to be a file. A job may have put a link or a pipe in its place since."""
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0)


def chunks_of(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Exactly `size` bytes of a file, which may be growing."""
    while size:
        if not (chunk := file.read(min(size, CHUNK))):
            raise EOFError
        size -= len(chunk)
        yield chunk


class Objects:
    """Stores and reads content. Reading starts a git process, which a `with` block ends.

    What is added to a copy's store is linked from that of its `original`, where that has it.
    """

    def __init__(self, git: Git, original: "Objects | None" = None) -> None:
        self.git = git
        self.linked = git.folder / "linked"
        self.written = 0
        """The bytes that this instance has added to the disk."""
        self._own = f"{git.folder}/objects"
        self._original = original
        self._reader: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if reader := self._reader:
            self._reader = None
            with reader:
                reader.kill()

    @contextlib.contextmanager
    def draft(self) -> Iterator[str]:
        """Yield a name in the store that nobody else uses, and remove what is left under it."""
        path = f"{self.git.folder}/drafts/{os.urandom(8).hex()}"
        try:
            yield path
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def has(self, id: str) -> bool:
        return os.path.exists(self._path(id))

    def add(self, data: bytes, compress: bool = True) -> str:
        if not (self.has(id := blob_id([data], len(data))) or self._link_original(id)):
            self._write([data], len(data), compress)
        return id

    def add_file(self, file: BinaryIO, size: int, compress: bool = False) -> str:
        """Store `size` bytes of the file. Raises `EOFError` if it has shrunk."""
        if size <= CHUNK:
            return self.add(file.read(size), compress)
        return self._write(chunks_of(file, size), size, compress)

    def link(self, path: str, id: str, copy: bool = False) -> bool:
        """Keep a file in `linked/`, if that can be done. Only a `copy` survives a write in place."""
        target = f"{self.linked}/{id}"
        if os.path.exists(target):
            return self.is_same(path, id)
        try:
            _make_parent(target)
            if copy:
                with self.draft() as draft:
                    os.replace(shutil.copyfile(path, draft, follow_symlinks=False), target)
                self.written += os.path.getsize(target) + BLOCK
            else:
                os.link(path, target, follow_symlinks=False)
        except OSError:
            return False
        return True

    def copy_from(self, other: "Objects", ids: Iterable[str]) -> None:
        """Store these objects of another store."""
        self.git.prepare()
        wanted = [id for id in set(ids) if id and not self.has(id)]
        with other:
            for id, size in zip(wanted, other.git.sizes(wanted), strict=True):
                if size is None:
                    raise other._damaged()
                self._write(other.chunks(id), size, compress=True)

    def link_from(self, other: "Objects", ids: Iterable[str]) -> None:
        """Keep many objects of another store on the same disk, by hard links."""
        self.git.prepare()
        for file in other.linked.glob("pack/*"):
            self.link(str(file), f"pack/{file.name}")
        for id in filter(None, set(ids)):
            name = f"{id[:2]}/{id[2:]}"
            self.link(other._path(id) if other.has(id) else f"{other.linked}/{name}", name)

    def is_same(self, path: str, id: str) -> bool:
        """Whether the file is as `link` kept it."""
        target = f"{self.linked}/{id}"
        try:
            return os.path.samefile(path, target) or filecmp.cmp(path, target, shallow=False)
        except OSError:
            return False

    def read_own(self, id: str) -> bytes:
        """Read what `add` stored, without git."""
        try:
            with open(self._path(id), "rb") as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error):
            raise self._damaged() from None

    def read(self, id: str) -> bytes:
        return b"".join(self.chunks(id))

    def read_small(self, id: str, most: int) -> bytes | None:
        """The content, or None if it has over `most` bytes."""
        data = bytearray()
        for chunk in self.chunks(id):
            data += chunk
            if len(data) > most:
                return None
        return bytes(data)

    def chunks(self, id: str) -> Iterator[bytes]:
        """Yield an object's content, and raise at the end if it is not what was stored."""
        if is_linked(id):
            with (self.linked / id).open("rb") as file:
                yield from iter(lambda: file.read(CHUNK), b"")
            return
        reader, self._reader = self._reader or self.git.start("cat-file", "--batch"), None
        assert reader.stdin and reader.stdout
        with contextlib.ExitStack() as unfinished:  # a reader that was left half way cannot be asked again
            unfinished.enter_context(reader)
            unfinished.callback(reader.kill)
            reader.stdin.write(f"{id}\n".encode())
            reader.stdin.flush()
            if not (size := reader.stdout.readline().rpartition(b" ")[2].strip()).isdigit():
                raise self._damaged()
            digest = hashlib.sha1(_header(int(size)), usedforsecurity=False)
            with contextlib.suppress(EOFError):
                for chunk in chunks_of(reader.stdout, int(size)):  # type: ignore[arg-type]
                    digest.update(chunk)
                    yield chunk
            if digest.hexdigest() != id or not reader.stdout.read(1):
                raise self._damaged()
            unfinished.pop_all()
        self._reader = reader

    def sweep(self, live: Set[str]) -> None:
        """Delete all but the `live` objects."""
        self._sweep_packs(live)
        for folder in (*Path(self._own).glob("??"), *self.linked.glob("??"), *self.linked.glob(ASIDE)):
            for name in os.listdir(folder):
                if folder.name + name not in live and f"{folder.name}/{name}" not in live:
                    (folder / name).unlink()

    def _sweep_packs(self, live: Set[str]) -> None:
        """Delete the packs that the project has dropped, after taking out what only they hold."""
        packs = list(self.linked.glob("pack/*.pack"))
        dropped = [
            pack
            for pack in packs
            if pack.stat().st_nlink == 1 and live.isdisjoint([f"pack/{pack.name}", f"pack/{pack.stem}.idx"])
        ]
        needed = {id for pack in dropped for id in self._packed(pack) if id in live}
        for pack in (pack for pack in packs if needed and pack not in dropped):
            needed.difference_update(self._packed(pack))
        with self:
            for id, size in zip(needed, self.git.sizes(list(needed)), strict=True):
                if size is not None and not self.has(id):
                    self._write(self.chunks(id), size, compress=True)
        for pack in dropped:
            for path in sorted(pack.parent.glob(f"{pack.stem}.*")):
                path.unlink()

    def _packed(self, pack: Path) -> list[str]:
        try:
            listing = self.git("show-index", stdin=pack.with_suffix(".idx").read_bytes())
        except FileNotFoundError:
            return []
        return [line.split()[1] for line in listing.decode().splitlines()]

    def _link_original(self, id: str) -> bool:
        if self._original:
            with contextlib.suppress(OSError):
                os.link(self._original._path(id), _make_parent(self._path(id)))
                return True
        return False

    def _write(self, chunks: Iterable[bytes], size: int, compress: bool) -> str:
        digest, packer = hashlib.sha1(usedforsecurity=False), zlib.compressobj(1 if compress else 0)
        with self.draft() as draft:
            with open(draft, "wb") as file:
                for chunk in itertools.chain([_header(size)], chunks):
                    digest.update(chunk)
                    file.write(packer.compress(chunk))
                file.write(packer.flush())
                self.written += file.tell() + BLOCK
            os.replace(draft, _make_parent(self._path(digest.hexdigest())))
        return digest.hexdigest()

    def _path(self, id: str) -> str:
        return f"{self._own}/{id[:2]}/{id[2:]}"

    def _damaged(self) -> CheckpointError:
        return CheckpointError(tr_both("The checkpoint store {folder} is damaged.", folder=self.git.folder))


def _make_parent(path: str) -> str:
    if not os.path.isdir(folder := path.rpartition("/")[0]):
        os.makedirs(folder, exist_ok=True)
    return path


def _header(size: int) -> bytes:
    return b"blob %d\0" % size
