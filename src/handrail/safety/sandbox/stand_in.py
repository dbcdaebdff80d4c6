"""For back ends that cannot mount: a home folder of links, which shows a policy's home folder by another name."""

import os
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from handrail.safety.places import real, within
from handrail.safety.policy import VISIBLE, Kind, Mount, Policy

_lock = threading.Lock()
_filled: dict[Path, tuple[Mount, ...]] = {}
"""The mounts that each place shows."""


def stand_in_home(policy: Policy, home: Path, place: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Bring the links in `place` up to date, and return the variables that send programs there."""
    if policy.at(home).kind is Kind.WRITE:
        return {}
    with _lock:
        if place not in _filled:  # an earlier conversation's links would give away names
            shutil.rmtree(place, ignore_errors=True)
        if _filled.get(place) != policy.mounts or policy.at(home).kind is Kind.READ or not place.exists():
            _fill(policy, home, place)
            _filled[place] = policy.mounts
    variables = {"HOME": str(place), "GRADLE_USER_HOME": str(place / ".gradle")}
    # Java does not read HOME. A virtual environment records where its Python is, and must outlast the links.
    variables["MAVEN_OPTS"] = f"{environ.get('MAVEN_OPTS', '')} -Duser.home={place}".strip()
    data = environ.get("XDG_DATA_HOME", f"{home}/.local/share")
    variables["UV_PYTHON_INSTALL_DIR"] = environ.get("UV_PYTHON_INSTALL_DIR", f"{data}/uv/python")
    for name, value in {**environ, **policy.variables}.items():
        if name == "HOME" or not value.startswith("/") or os.pathsep in value:
            continue
        path = real(Path(value))
        if (source := policy.source_of(path)) != path:
            variables[name] = str(source)
        elif name.startswith("XDG_") and within(path, [home]):
            variables[name] = str(place / path.relative_to(home))
    return variables


def _fill(policy: Policy, path: Path, place: Path) -> None:
    """Make `place` show what a command is to find at `path`."""
    mount = policy.at(path)
    inner = [each for each in policy.beneath(path) if each.kind not in (Kind.ABSENT, Kind.DENIED)]
    names = {each.path.parts[len(path.parts)] for each in inner}
    if mount.kind is Kind.LINK:
        _link(place, policy.source_of(real(path)))
        return
    if mount.kind in VISIBLE and not mount.source:
        if not any(each.source for each in inner):
            _link(place, path)
            return
        with suppress(OSError):
            names.update(os.listdir(path))
    if mount.source and mount.path == path:
        _link(place, mount.source)
        place = mount.source
    else:
        if place.is_symlink():
            place.unlink()
        place.mkdir(exist_ok=True)
    for name in names:
        with suppress(OSError):  # a command may have put something of its own in a cache
            _fill(policy, path / name, place / name)


def _link(place: Path, target: Path) -> None:
    if place.is_symlink() and place.readlink() == target:
        return
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    place.unlink(missing_ok=True)
    place.symlink_to(target)
