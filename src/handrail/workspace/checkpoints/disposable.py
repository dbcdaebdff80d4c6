"""Folders that a tool can make again. Each is known by evidence, never by its name alone."""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterator, Set
from pathlib import Path

from handrail.safety.places import is_secret_name

PROBED_ENTRIES = 20_000
CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".lock"}
"""What merely running the tests writes among installed packages."""
CACHE_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"
VENV_PARTS = set(
    b"pyvenv.cfg bin Scripts lib Lib lib64 include Include share etc man .gitignore .lock CACHEDIR.TAG".split()
)
INSTALL_RECORDS = {b".package-lock.json", b".modules.yaml", b".yarn-integrity", b".yarn-state.yml"}
GRADLE = b"build.gradle build.gradle.kts settings.gradle settings.gradle.kts".split()
NODE = b"node_modules .pnpm-store .next .nuxt .svelte-kit .astro .angular .turbo .parcel-cache .docusaurus".split()
MADE_FROM = {
    **{name: [b"package.json"] for name in NODE},
    b".gradle": GRADLE,
    b".dart_tool": [b"pubspec.yaml"],
    b".build": [b"Package.swift"],
    b"_build": [b"mix.exs", b"dune-project"],
    b"Pods": [b"Podfile.lock"],
    b".tox": [b"tox.ini", b"pyproject.toml"],
    b".hypothesis": [b"pyproject.toml", b"setup.py"],
    b".nox": [b"noxfile.py"],
}
"""Folders with a name that only one tool uses, and the manifests that it makes them from."""
PACKAGES = {
    b"package.json": rb'"build"\s*:',
    b"pyproject.toml": rb"\[build-system\]",
    b"setup.py": rb"setup\(",
}
BUILT_BY = {
    b"dist": PACKAGES,
    b"build": PACKAGES | dict.fromkeys(GRADLE, b""),
    b"target": {b"pom.xml": b"", b"Cargo.toml": b"", b"build.sbt": b""},
}
"""Folders with a name that people use too. The manifest must describe a build, and the project must ignore them."""


def is_disposable(folder: bytes, names: Set[bytes], siblings: Set[bytes]) -> bool:
    """Whether the folder, which holds `names` and stands beside `siblings`, need not be kept."""
    parent, _, name = folder.rpartition(b"/")
    if b".git" in names:
        return False
    if b"pyvenv.cfg" in names:
        # `python -m venv .` leaves one among a project's own files.
        return len(names) > 1 and names <= VENV_PARTS
    if b"CACHEDIR.TAG" in names and _start(folder, b"CACHEDIR.TAG").startswith(CACHE_SIGNATURE):
        return True
    if name == b"__pycache__":
        return all(b".pyc" in each for each in names)
    if name == b"node_modules" and names & INSTALL_RECORDS:
        return True
    if name.endswith(b".egg-info"):
        return b"PKG-INFO" in names
    if name in MADE_FROM:
        return not siblings.isdisjoint(MADE_FROM[name])
    if name not in BUILT_BY or b".gitignore" not in siblings:
        return False
    if any(is_secret_name(os.fsdecode(each)) for each in names):  # no build makes a signing key
        return False
    is_ignored = re.search(rb"(?m)^(\xef\xbb\xbf)?/?%b/?\s*$" % name, _start(parent, b".gitignore"))
    manifests = (item for item in BUILT_BY[name].items() if item[0] in siblings)
    return bool(is_ignored) and any(re.search(sign, _start(parent, manifest)) for manifest, sign in manifests)


def is_cache(path: str) -> bool:
    """Whether a disposable folder is one that merely running the tests changes."""
    return bool(re.search(r"(^|/)(__pycache__|\.\w+_cache|\.hypothesis)/?$", path))


def change_times(top: Path, leaving_out: Collection[str] = ()) -> Iterator[int]:
    """When the folder and the first things in it last changed, the shallowest first."""

    def walk(folders: list[str]) -> Iterator[int]:
        for folder in folders:  # grows as it is read
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                own = os.lstat(folder).st_ctime_ns
                for entry in entries:
                    if entry.name in leaving_out:
                        if entry.stat(follow_symlinks=False).st_ctime_ns >= own:
                            own = 0  # making it may be all that changed the folder
                    elif entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    else:
                        yield entry.stat(follow_symlinks=False).st_ctime_ns
                yield own

    return itertools.islice(walk([str(top)]), PROBED_ENTRIES)


def _start(folder: bytes, name: bytes) -> bytes:
    path = os.path.join(folder, name)
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(100_000)
    return b""
