"""Telling that a file has not changed, and copying those that have not, which is much faster than asking the store.

As a script, of the standard library alone, it reads the arguments of `copy_unchanged` and prints the result.
"""

import marshal
import os
import stat
import sys

CHUNK = 1 << 20
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
FOLDER = os.O_RDONLY | os.O_DIRECTORY

File = tuple[bytes, int, int, int]
"""A name, mode, size and stamp."""
Wanted = tuple[bytes, int, int]
"""A name, the mode that its copies are to have, and the stamp that it must still have."""
Made = list[File] | None
"""A file's copies, or None if it has changed."""


def stamp_of(status: os.stat_result) -> int:
    """A number that changes whenever the file does."""
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def copy_unchanged(
    original: str, tops: list[str], folders: dict[str, list[Wanted]], parent: int
) -> dict[str, list[Made]]:
    """Make the folders in each of `tops`, with their files from `original`. It stops if `parent` is killed."""
    made = {}
    for folder, files in folders.items():
        if os.getppid() != parent:
            sys.exit(1)
        targets = [_make_folder(f"{top}/{folder}") for top in tops]
        source = os.fsencode(f"{original}/{folder}/")
        made[folder] = [_copy_file(source, targets, *file) for file in files]
        for target in targets:
            os.close(target)
    return made


def _make_folder(path: str) -> int:
    os.makedirs(path, exist_ok=True)
    return os.open(path, FOLDER)


def _copy_file(source: bytes, targets: list[int], name: bytes, mode: int, stamp: int) -> Made:
    try:
        reading = os.open(source + name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if stamp_of(status := os.fstat(reading)) != stamp:
            return None
        copies = [_write(reading, status, target, name, mode) for target in targets]
        if stamp_of(os.fstat(reading)) == stamp:
            return copies
        for target in targets:
            os.unlink(name, dir_fd=target)
        return None
    finally:
        os.close(reading)


def _write(reading: int, status: os.stat_result, folder: int, name: bytes, mode: int) -> File:
    writing, done = os.open(name, NEW_FILE, mode, dir_fd=folder), 0
    while done < status.st_size and (chunk := os.pread(reading, min(CHUNK, status.st_size), done)):
        done += os.write(writing, chunk)
    os.utime(writing, ns=(status.st_atime_ns, status.st_mtime_ns))
    if stat.S_IMODE((written := os.fstat(writing)).st_mode) != mode:  # by the umask
        os.fchmod(writing, mode)
        written = os.fstat(writing)
    os.close(writing)
    return name, written.st_mode, written.st_size, stamp_of(written)


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(marshal.dumps(copy_unchanged(*marshal.loads(sys.stdin.buffer.read()))))
    except OSError as error:
        sys.exit(str(error))
