"""Which of the paths that a command named, or complained of, its sandbox kept from it."""

import os
import re
from pathlib import Path

from handrail.safety.places import real
from handrail.safety.policy import VISIBLE, Kind, Policy

PATH = re.compile(r"(?<![\w/.~$-])(?:~|\$HOME|\$\{HOME\}|\.\.|(?=/\w))[^\s'\"`‘’“”:：;,|&<>()*?\0]*")
QUOTED = re.compile(r"['\"‘]((?:/|\$HOME/)[^'\"’\n\0]+)['\"’]")
RELATIVE = re.compile(r"(?<![\w/.~$-])[\w.][\w./-]*")
COMPLAINT = re.compile(
    r"no such|not found|not exist|can.?not|can't|could.?n.t|denied|not permitted|ENOENT|EACCES|没有那个|权限",
    re.IGNORECASE,
)
MOST_NAMES = 200


def missed_paths(policy: Policy, command: str, output: str, cwd: Path, home: Path) -> list[Path]:
    """They exist on this machine, and the command could not see them."""
    complaints = [line for line in output.splitlines() if "/" in line and COMPLAINT.search(line)]
    text = "\n".join([command, *complaints])
    text = text.replace(policy.variables.get("HOME", str(home)), str(home))
    missed = []
    words = list(dict.fromkeys(RELATIVE.findall(text)))[:MOST_NAMES]
    linked = [word for word in words if os.path.islink(cwd / word.removeprefix("./").partition("/")[0])]
    for name in list(dict.fromkeys(QUOTED.findall(text) + PATH.findall(text) + linked))[:MOST_NAMES]:
        path = real(cwd / re.sub(r"^(~|\$\{?HOME\}?)(?=/|$)", lambda _: str(home), name))
        if not os.path.exists(path) and path.parent != home:  # the command may have meant to make it
            path = path.parent
        # Asking to read a daemon's socket would get its powers under a harmless name.
        if (os.path.isfile(path) or os.path.isdir(path)) and _is_hidden(policy, path):
            missed.append(path)
    return list(dict.fromkeys(missed))


def _is_hidden(policy: Policy, path: Path) -> bool:
    mount = policy.at(path)
    if mount.kind in VISIBLE:
        return not (mount.layer or os.path.exists(policy.source_of(path)))
    return mount.kind is Kind.ABSENT
