"""Which of the paths that a command named, or complained of, its sandbox kept from it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from handrail.safety.policy import VISIBLE, Kind, Policy
from handrail.safety.shell import UNKNOWN, parse

PATH = re.compile(r"(?<![\w/.~$-])(?:~|\$HOME|\$\{HOME\}|\.\.|(?=/\w))[^\s'\"`‘’“”:：;,|&<>()*?\0]*")
QUOTED = re.compile(r"['\"‘]((?:/|\$HOME/)[^'\"’\n\0]+)['\"’]")
RELATIVE = re.compile(r"(?<![\w/.~$-])[\w.][\w./-]*")
COMPLAINT = re.compile(
    r"no such|not found|not exist|not appear|can.?not|can't|could.?n.t|denied|not permitted|ENOENT|EACCES|没有那个|权限",
    re.IGNORECASE,
)
MOST_NAMES = 200


def missed_paths(
    policy: Policy, command: str, output: str, cwd: Path, home: Path, resolve: Callable[[str], Path]
) -> list[Path]:
    """The paths that exist on this machine, and that the command wanted and could not see."""
    complaints = "\n".join(line for line in output.splitlines() if "/" in line and COMPLAINT.search(line))
    words = list(dict.fromkeys(RELATIVE.findall(f"{command}\n{complaints}")))[:MOST_NAMES]
    linked = [word for word in words if os.path.islink(cwd / word.removeprefix("./").partition("/")[0])]
    paths = list(map(resolve, [*_named(command)[:MOST_NAMES], *linked]))
    for path in map(resolve, _paths_in(complaints)[:MOST_NAMES]):
        # The command may have meant to make it. The folders above the workspace are there for it, though.
        is_new = not os.path.exists(path) and path.parent != home and not cwd.is_relative_to(path.parent)
        paths.append(path.parent if is_new else path)
    # Asking to read a daemon's socket would get its powers under a harmless name.
    found = (path for path in dict.fromkeys(paths) if os.path.isfile(path) or os.path.isdir(path))
    return [path for path in found if _is_hidden(policy, path)]


def _paths_in(text: str) -> list[str]:
    return list(dict.fromkeys(QUOTED.findall(text) + PATH.findall(text)))


def _named(command: str) -> list[str]:
    """The command's paths. One with `..`, and a bare `~`, count only as a whole word: source code is full of them."""
    script = parse(command)
    upward = [
        os.path.join(part.folder, name)
        for part in script.parts
        for word in part.words
        if part.program not in ("echo", "printf") and (name := word.rpartition("=")[2]).startswith("..")
    ]
    rooted = [name for name in _paths_in(command) if not name.startswith("..")]
    if "~" in rooted and not any("~" in part.words for part in script.parts):
        rooted.remove("~")
    return [name for name in dict.fromkeys([*rooted, *upward, *script.reads]) if UNKNOWN not in name]


def _is_hidden(policy: Policy, path: Path) -> bool:
    mount = policy.at(path)
    if mount.kind in VISIBLE:
        return not (mount.layer or os.path.exists(policy.source_of(path)))
    return mount.kind is Kind.ABSENT
