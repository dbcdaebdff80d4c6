"""Commands whose effect reaches past the sandbox, or that discard what the user would seldom give up."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from handrail.core.language import tr_both, tr_later
from handrail.safety.boundary import Boundary
from handrail.safety.places import names, real, within
from handrail.safety.reading import git_words
from handrail.safety.shell import SHELLS, UNKNOWN, Part, Script
from handrail.settings.table import Settings

DOWNLOADERS = names("curl wget fetch http")
INTERPRETERS = SHELLS | names("python python3 node perl ruby php eval source .")
PRINTERS = names("cat head tail less more grep rg awk sed strings base64 xxd od cut sort nl tac")
HARMLESS_DEVICES = re.compile(r"/dev/(null|zero|std(out|err)|tty|fd/|shm/|tcp/|udp/)")
DISCARDS, REWRITES = tr_later("it discards uncommitted work"), tr_later("it rewrites git history")
GIT_RISKS = {
    "push": ("", tr_later("it pushes to a remote")),
    "reset": (
        r"--(hard|merge|keep)|^(?!.* --soft ).*([~^]|\b[0-9a-f]{7,}\b|origin/)",
        tr_later("it discards work or commits"),
    ),
    "checkout": (r" (--|\.|-f|--force|-B|--ours|--theirs) ", DISCARDS),
    "switch": (r" (-f|--force|--discard-changes|-C) ", DISCARDS),
    "restore": (r"^(?!.* (--staged|-S) )| (--worktree|-W) ", DISCARDS),
    "clean": (r"^(?!.* (-[a-z]*n[a-z]*|--dry-run) )", DISCARDS),
    "stash": (r"^ (drop|clear) ", DISCARDS),
    "worktree": (r"^ remove .*(-f|--force) ", DISCARDS),
    "rebase": (r"^(?!.*--(abort|continue))", REWRITES),
    "commit": (r" --amend ", REWRITES),
    "branch": (r" (-[a-z]*[DMf][a-z]*|--force) ", REWRITES),
    "reflog": (r"^ (expire|delete) ", REWRITES),
    "gc": (r"--prune", REWRITES),
    **dict.fromkeys(("filter-branch", "filter-repo", "update-ref", "prune"), ("", REWRITES)),
}


class Risks:
    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self._settings = settings
        self._boundary = boundary

    def of_script(self, script: Script) -> str | None:
        """A risk that belongs to no one part."""
        return tr_both("it writes to a device") if any(map(_is_device, script.writes)) else None

    def of_part(self, part: Part, cwd: Path) -> str | None:
        program, arguments = part.program, part.words[1:]
        if program in ("sudo", "doas", "su", "pkexec"):
            return tr_both("it runs as another user")
        if program in INTERPRETERS and part.fed_by & DOWNLOADERS and not _has_own_code(part):
            return tr_both("it runs a download")
        if _writes_device(program, arguments):
            return tr_both("it writes to a device")
        if program == "git":
            return self._of_git(part, cwd)
        if program in PRINTERS and any(map(self._boundary.is_secret, self.paths(part, cwd))):
            return tr_both("it shows a file of secrets")
        losses = (self._loss(target, cwd / part.folder) for target in _deleted_by(part))
        return next(filter(None, losses), None)

    def paths(self, part: Part, cwd: Path) -> Iterator[Path]:
        """Every path that the part's words may name."""
        for word in part.words[1:]:
            yield from self.expanded(word.rpartition("=")[2], cwd / part.folder)

    def expanded(self, word: str, folder: Path) -> list[Path]:
        joined = re.sub(r"^.*?/~(?=/|$)", lambda _: str(self._settings.user_home), str(folder / word))
        if UNKNOWN in joined or len(joined) > 4096:
            return []
        found = glob.glob(joined) if re.search(r"[*?[]", word) else []
        return [real(Path(name)) for name in found or [joined]]

    def _of_git(self, part: Part, cwd: Path) -> str | None:
        subcommand, rest = git_words(part)
        if UNKNOWN in subcommand:
            return tr_both("what it tells git to do is not known beforehand")
        if subcommand not in GIT_RISKS:
            return None
        pattern, reason = GIT_RISKS[subcommand]
        if re.search(pattern, f" {' '.join(rest)} "):
            return reason
        if subcommand != "checkout" or "-b" in rest:
            return None
        operands = [word for word in rest if not word.startswith("-")]
        paths = (path for word in operands for path in self.expanded(word, cwd / part.folder))
        return DISCARDS if any(map(os.path.exists, paths)) else None

    def _loss(self, target: str, folder: Path) -> str | None:
        if UNKNOWN in target or UNKNOWN in str(folder):
            return tr_both("what it deletes is not known beforehand")
        whole = re.sub(r"(^|/)\.?\*$", "", target)
        if any(within(self._boundary.root, [path]) for path in self.expanded(whole, folder)):
            return tr_both("it deletes the workspace")
        paths = [path for path in self.expanded(target, folder) if os.path.exists(path)]
        repositories = self._boundary.repositories() if paths else []
        if any(within(entry, paths) for entry in repositories) or any(
            ".git" in path.parts and path.suffix != ".lock" for path in paths
        ):
            return tr_both("it deletes a git repository's data")
        return None


def _has_own_code(part: Part) -> bool:
    """`curl … | python -m json.tool` only reads the download."""
    arguments = part.words[1:]
    is_known = not any(UNKNOWN in word for word in arguments)
    return part.program not in SHELLS and is_known and bool({"-m", "-c", "-e"} & set(arguments))


def _is_device(path: str) -> bool:
    return path.startswith("/dev/") and not HARMLESS_DEVICES.match(path)


def _writes_device(program: str, arguments: Sequence[str]) -> bool:
    if program.startswith("mkfs") or program in ("fdisk", "parted", "wipefs", "sfdisk"):
        return True
    targets = {
        "dd": [word[3:] for word in arguments if word.startswith("of=")],
        "tee": arguments,
        "shred": arguments,
        "cp": arguments[-1:],
    }
    return any(map(_is_device, targets.get(program, ())))


def _deleted_by(part: Part) -> list[str]:
    arguments = part.words[1:]
    operands = [word for word in arguments if not word.startswith("-")]
    if part.program in ("rm", "shred", "rimraf"):
        is_recursive = any(re.match(r"-[a-zA-Z]*[rR]|--recursive", word) for word in arguments)
        # What `find` hands over is judged with the `find`.
        unknown_is_fine = not is_recursive or "find" in part.fed_by
        return [word for word in operands if not (UNKNOWN in word and unknown_is_fine)]
    if part.program == "mv":
        return [word for word in operands[:-1] if Path(word).name == ".git"]
    if part.program == "find" and {"-delete", "rm"} & set(arguments):
        if not {"-name", "-iname", "-path", "-empty", "-regex"} & set(arguments):
            return list(takewhile(lambda word: word[:1] not in "-(!", arguments)) or ["."]
        return [".git"] if ".git" in arguments else []
    return []
