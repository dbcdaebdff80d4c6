"""Writing the workspace's files, or those of a checkpoint, to other folders."""

import contextlib
import marshal
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from handrail.workspace.checkpoints import stamps
from handrail.workspace.checkpoints.capture import Cache
from handrail.workspace.checkpoints.objects import Objects
from handrail.workspace.checkpoints.snapshot import LINK, Version, joined

FILES_WORTH_A_PROCESS = 1000
MAX_PROCESSES = 8

Folders = dict[str, list[stamps.Wanted]]
Heartbeat = Callable[[], None]
"""Called often. It may raise, to stop the copying."""


def write_files(
    objects: Objects,
    files: Mapping[str, Version],
    original: Path,
    tops: Sequence[Path],
    heartbeat: Heartbeat,
    checkout: Path | None = None,
) -> list[Cache]:
    """Write the files to each of `tops`, and return for each what its first snapshot need not read.

    A file that `original` still has keeps its time, and any other is newer, so builds redo just enough.
    If the copies will have the rest of a `checkout` around them, relative links into it stay as git has them.
    """
    folders, caches = _by_folder(objects, files, original), [Cache() for _ in tops]
    with objects:
        for folder, made in _copy_unchanged(original, tops, folders, heartbeat).items():
            copied, blobs = [], []
            for (raw, _, _), copies in zip(folders[folder], made, strict=True):
                version = files[path := joined(folder, os.fsdecode(raw))]
                if copies:
                    copied.append(copies)
                    blobs.append(version.blob)
                    continue
                heartbeat()
                for top in tops:
                    _write_stored(objects, version, top / path)
            for top, cache, own in zip(tops, caches, zip(*copied, strict=True), strict=False):
                cache.add(os.fsencode(f"{top}/{folder}".removesuffix("/")), list(own), blobs)
        for path, version in files.items():
            if version.mode == LINK:  # last, so that nothing is written through one
                goal = os.fsdecode(objects.read(version.blob))
                goal = _goal_in_copy(goal, original / path, original, checkout or original)
                for link in filter(make_room, (top / path for top in tops)):
                    link.symlink_to(goal)
    return caches


def known_stamps(objects: Objects) -> dict[tuple[str, str], int]:
    """The stamp that each file had when the last snapshot saw that content in it."""
    return {
        (os.fsdecode(folder + b"/" + file[0]), blob): file[3]
        for folder, (files, blobs, _) in Cache.load(objects).folders.items()
        for file, blob in zip(files, blobs, strict=True)
    }


def make_room(target: Path) -> bool:
    """Make the folders above `target`, unless its place is taken or lies behind a link."""
    if os.path.lexists(target) or target.parent.resolve() != target.parent:
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    return True


def copy_folder(source: Path, target: Path, heartbeat: Heartbeat, root: Path) -> None:
    """Copy a folder of the workspace `root`, passing over what goes away meanwhile or cannot be read."""
    heartbeat()
    target.mkdir()
    for entry in list(os.scandir(source)):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if entry.is_symlink():
                os.symlink(_goal_in_copy(os.readlink(entry), Path(entry), root, root), target / entry.name)
            elif entry.is_dir():
                copy_folder(Path(entry), target / entry.name, heartbeat, root)
            elif entry.is_file():
                shutil.copy2(entry, f"{target}/{entry.name}")


def _by_folder(objects: Objects, files: Mapping[str, Version], original: Path) -> Folders:
    known, folders = known_stamps(objects), defaultdict[str, list[stamps.Wanted]](list, {"": []})
    for path, version in files.items():
        folder, _, name = path.rpartition("/")
        if version.is_folder:
            folders.setdefault(path, [])
        elif version.mode != LINK:
            stamp = known.get((f"{original}/{path}", version.blob), 0)
            folders[folder].append((os.fsencode(name), version.mode, stamp))
    return folders


def _copy_unchanged(
    original: Path, tops: Sequence[Path], folders: Folders, heartbeat: Heartbeat
) -> dict[str, list[stamps.Made]]:
    """Share the folders among processes. Threads would fight over the interpreter's lock."""
    worth = sum(map(len, folders.values())) * len(tops) // FILES_WORTH_A_PROCESS + 1
    count, made = min(worth, os.cpu_count() or 1, MAX_PROCESSES), dict[str, list[stamps.Made]]()
    largest_first = sorted(folders.items(), key=lambda item: -len(item[1]))
    with contextlib.ExitStack() as stack:
        copiers = [stack.enter_context(_copier()) for _ in range(count)]
        for index, copier in enumerate(copiers):
            assert copier.stdin
            share = dict(largest_first[index::count])
            copier.stdin.write(marshal.dumps((str(original), list(map(str, tops)), share, os.getpid())))
            copier.stdin.close()
            copier.stdin = None  # or `communicate` would flush it
        for copier in copiers:
            made |= marshal.loads(_output(copier, heartbeat))
    return made


@contextlib.contextmanager
def _copier() -> Iterator[subprocess.Popen[bytes]]:
    same_names = f"-Xutf8={sys.flags.utf8_mode}"  # or it would encode paths by the locale, such as GBK
    command, pipe = [sys.executable, "-I", "-S", same_names, stamps.__file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def _output(process: subprocess.Popen[bytes], heartbeat: Heartbeat) -> bytes:
    while True:
        heartbeat()
        with contextlib.suppress(subprocess.TimeoutExpired):
            output, errors = process.communicate(timeout=0.05)
            if process.returncode:
                raise OSError(errors.decode(errors="replace").strip() or f"exit code {process.returncode}")
            return output


def _write_stored(objects: Objects, version: Version, target: Path) -> None:
    with open(os.open(target, stamps.NEW_FILE, version.mode), "wb") as file:
        os.fchmod(file.fileno(), version.mode)
        file.writelines(objects.chunks(version.blob))


def _goal_in_copy(goal: str, link: Path, root: Path, checkout: Path) -> str:
    """In a copy, a link must lead to the copy if it led into the workspace, and else to the same place."""
    place = Path(os.path.normpath(link.parent / goal))
    if not place.is_relative_to(root):
        real = Path(
            os.path.realpath(link.parent / goal)
        )  # the workspace may have another name, through a link outside it
        if real.is_relative_to(root):
            return os.path.relpath(real, link.parent)
    if os.path.isabs(goal):
        return os.path.relpath(place, link.parent) if place.is_relative_to(root) else goal
    climbs = Path(os.path.normpath(goal)).parts.count("..")
    if climbs <= len(link.parent.parts) - len(checkout.parts):
        return goal
    return os.path.relpath(place, link.parent) if place.is_relative_to(root) else str(place)
