"""What a git command would do to the workspace's repository, as far as git can tell beforehand."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

from handrail.safety.boundary import Boundary
from handrail.safety.controls import HARMLESS
from handrail.safety.places import names, real, within
from handrail.safety.reading import git_words, is_plain, part_only_reads
from handrail.safety.repositories import enclosing_repository
from handrail.safety.shell import UNKNOWN, Part, Script
from handrail.safety.user_repo import user_repo
from handrail.settings.table import Settings

MOVES_FILES = names("switch checkout merge rebase reset stash cherry-pick revert pull bisect am")
SAVES_SETTINGS = names("config remote branch push fetch init restore submodule worktree sparse-checkout")
SIGNS = names("commit merge cherry-pick revert")
RUNS_AS_USER = SIGNS | names("add tag push fetch pull switch checkout branch remote")
"""The subcommands that may leave the sandbox together, when one of them needs the user's credentials."""
FORGE_TOKENS = {"gh": ("GH_TOKEN", "GITHUB_TOKEN"), "glab": ("GITLAB_TOKEN",)}
FORGE_COMMANDS = names("pr mr issue release run ci workflow repo api")
SSH_URL = re.compile(r"ssh://|[\w.@-]+:(?![:/])")
TAKES_VALUE = names("-b -B -c -C -m -s -X --create --orphan --source --message --strategy")
PLAIN_RESTORE = re.compile(rf"--|-[qSW]|--(quiet|staged|worktree|source=HEAD)|(?!-)[^{UNKNOWN}~:\n]+")
"""A word of a `checkout` or `restore` that takes files back to the index or to HEAD, and no further."""


def changes_controls(script: Script) -> bool:
    """Whether git may have to replace its config, or a hook that it tracks."""
    acting = (part for part in script.parts if not part_only_reads(part))
    return any(
        part.program in FORGE_TOKENS or git_words(part)[0] in MOVES_FILES | SAVES_SETTINGS for part in acting
    )


def is_only_git(script: Script) -> bool:
    """Whether all that acts in the script is everyday git, or a forge's client."""
    return is_plain(script) and all(part_only_reads(part) or _runs_as_user(part) for part in script.parts)


class GitCommands:
    def __init__(self, settings: Settings, boundary: Boundary) -> None:
        self._settings = settings
        self._boundary = boundary
        self.own_commits: set[str] = set()
        self.own_edits: Mapping[Path, Set[str]] = {}
        """For a file, the blobs from which nothing but the agent's edits lead to what it holds now."""

    def head(self) -> tuple[str, int]:
        """The current commit, and when it was made."""
        commit, _, seconds = self._ask("log", "-1", "--no-show-signature", "--format=%H %ct").partition(" ")
        return commit, int(seconds or 0)

    def loses_only_own_work(self, part: Part, script: Script, cwd: Path) -> bool:
        """Whether what the part discards or rewrites is the agent's, and has not been pushed."""
        (subcommand, rest), folder = git_words(part), self._folder(part, cwd)
        if folder is None:
            return False
        earlier = [git_words(each) for each in script.parts[: script.parts.index(part)]]
        if any(name in MOVES_FILES for name, _ in earlier):
            return False
        if subcommand == "commit":
            if any(name == "commit" and "--amend" not in words for name, words in earlier):
                return not any(name == "push" for name, _ in earlier)
            is_pushed = self._ask("branch", "--remotes", "--contains", "HEAD")
            return self.head()[0] in self.own_commits and not is_pushed
        if (
            subcommand not in ("checkout", "restore")
            or not rest
            or not all(map(PLAIN_RESTORE.fullmatch, rest))
        ):
            return False
        source = self._commit(rest[0]) if subcommand == "checkout" and rest[0] != "--" else ""
        if not (head := self.head()[0]) or source not in ("", head):
            return False
        specs = [os.path.normpath(folder / word) for word in _operands(rest)]
        if not all(Path(spec).is_relative_to(self._boundary.checkout) for spec in specs):
            return False
        spares_index = not source and all(word == "--" or word[0] != "-" for word in rest)
        if spares_index and self._differ_by_own_edits("--", *specs):
            return True
        staged, changed = (
            set(self._diff("--name-only", base, "--", *specs)) for base in ("--cached", "HEAD")
        )
        return staged <= changed and self._differ_by_own_edits("HEAD", "--", *specs)

    def rewritten(self, script: Script, cwd: Path) -> Iterator[Path]:
        """The files that git would replace. The whole checkout stands for those that are not known."""
        has_fetched = False
        for part in script.parts:
            subcommand, rest = git_words(part)
            has_fetched |= subcommand == "fetch" or (subcommand == "remote" and not part_only_reads(part))
            if subcommand not in MOVES_FILES or part_only_reads(part) or not self._folder(part, cwd):
                continue
            compared = self._compared(subcommand, rest, cwd / part.folder)
            if compared is None or (compared and has_fetched and subcommand != "stash"):
                yield self._boundary.checkout
            elif compared:
                listing = self._diff("--name-only", *compared, "--")
                yield from (self._boundary.checkout / name for name in listing)

    def keeps_to_workspace(self, script: Script) -> bool:
        """Whether a sparse checkout keeps git from writing the rest of the repository."""
        for subcommand, rest in map(git_words, script.parts):
            if subcommand == "stash" and {"pop", "apply"} & set(rest[:1]):  # these write all that it holds
                return False
        lines = self._ask("sparse-checkout", "list").splitlines()
        patterns = [re.sub(r"\\(.)", r"\1", line) for line in lines if line[:1] != "!"]
        return patterns == [f"/{self._boundary.root.relative_to(self._boundary.checkout)}/"]

    def destinations(self) -> str:
        """A digest of the addresses that a push or a fetch could go to, which may hold tokens."""
        settings = self._ask("config", "--get-regexp", r"^remote\.(.*url|pushdefault)$|^branch\..*remote$")
        addresses = re.findall(r"(?m)^(?:\S*url .*|\S+ .*[/:].*)$", settings)
        return hashlib.sha256(os.fsencode("\n".join(addresses))).hexdigest()

    def signs(self, part: Part) -> bool:
        subcommand, rest = git_words(part)
        if (subcommand not in SIGNS and subcommand != "tag") or part_only_reads(part):
            return False
        key = "tag.gpgsign" if subcommand == "tag" else "commit.gpgsign"
        if {"--no-gpg-sign", "--no-sign", "--abort", "--ff-only", "-d", f"{key}=false"} & set(part.words):
            return False
        option = r"-a?[su]|--sign" if subcommand == "tag" else r"-[as]*S\S*|--gpg-sign(=.*)?"
        if any(re.fullmatch(option, word) for word in rest) or f"{key}=true" in part.words:
            return True
        return user_repo(self._settings, "config", "--type=bool", key, as_user=True).strip() == b"true"

    def logs_in(self, part: Part, cwd: Path) -> bool:
        """Whether the part speaks to a remote or a forge, and the sandbox has no token for it."""
        if part.program in FORGE_TOKENS:
            return not set(FORGE_TOKENS[part.program]) & set(self._settings.pass_env)
        subcommand, rest = git_words(part)
        if subcommand not in ("push", "pull", "fetch"):
            return False
        remote = next(iter(_operands(rest)), "origin")
        if subcommand != "push":
            return bool(SSH_URL.match(self._ask("ls-remote", "--get-url", "--", remote)))
        url = self._ask("remote", "get-url", "--push", "--", remote) or remote
        # Commands can write the hooks of a remote that lies in their reach.
        path = real(cwd / part.folder / url.removeprefix("file://").replace(UNKNOWN, ""))
        return not (self._boundary.can_write(path) and os.path.isdir(path))

    def _differ_by_own_edits(self, *compared: str) -> bool:
        """Whether the agent found each file that differs just as git has it, or had it before the agent's commit."""
        fields = self._diff("--raw", "--no-abbrev", *compared)
        for status, name in zip(fields[::2], fields[1::2], strict=True):
            blob = re.sub(r"^0+$", "", status.split()[2])
            origins = self.own_edits.get(self._boundary.checkout / name, ())
            earlier = (
                self._ask("rev-parse", "-q", "--verify", f"{each}^:{name}") for each in self.own_commits
            )
            if blob not in origins and not any(each in origins for each in earlier):
                return False
        return True

    def _compared(self, subcommand: str, rest: list[str], folder: Path) -> list[str] | None:
        """What `git diff` must compare to list the files that the subcommand replaces. None if unknown."""
        if subcommand in ("switch", "checkout"):
            rest = [word for word in rest if word != "-m"]  # here it takes no message
        operands = _operands(rest)
        names_files = "--" in rest[:-1] and subcommand in ("checkout", "reset", "stash")
        if names_files or (subcommand == "reset" and not {"--hard", "--keep", "--merge"} & set(rest)):
            return []
        if subcommand == "stash":
            if operands[:1] in (["pop"], ["apply"]):
                stash = next(iter(operands[1:]), "stash")
                return [f"{stash}^", stash]
            if operands not in ([], ["push"]) and operands[0] != "save":
                return []
            takes_untracked = any(
                re.fullmatch(r"-[a-z]*[ua][a-z]*|--(include-untracked|all)", word) for word in rest
            )
            return None if takes_untracked else ["HEAD"]
        if subcommand in ("switch", "checkout") and not operands:
            return []
        target = self._commit(operands[0] if operands else "HEAD")
        if subcommand == "checkout" and (operands[1:] or (not target and (folder / operands[0]).exists())):
            return []  # it names its files
        if subcommand == "reset" and target:
            return [target]
        if subcommand in ("pull", "bisect", "am") or len(operands) != 1 or not target:
            return None
        return [f"{target}^" if subcommand in ("cherry-pick", "revert") else "HEAD", target]

    def _commit(self, name: str) -> str:
        """The commit that a name stands for, which may be a branch that only a remote has."""
        name = "@{-1}" if name == "-" else name
        return self._ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}") or self._ask(
            "for-each-ref", "--count=1", "--format=%(objectname)", f"refs/remotes/*/{name}"
        )

    def _folder(self, part: Part, cwd: Path) -> Path | None:
        """Where the part runs, if that is known to be in the workspace's repository."""
        own = part.words[1 : len(part.words) - len(git_words(part)[1])]
        folder = cwd.joinpath(part.folder, *(own[at + 1] for at, word in enumerate(own[:-1]) if word == "-C"))
        is_elsewhere = re.search(r"--git-dir|--work-tree|GIT_(DIR|WORK|INDEX)|/~", f"{part.text} {folder}")
        if is_elsewhere or UNKNOWN in str(folder):
            return None
        entry, top = enclosing_repository(folder := real(folder)), self._boundary.checkout
        return folder if entry and entry.parent == top and within(folder, [top]) else None

    def _diff(self, *arguments: str) -> list[str]:
        options = ("-z", "--no-renames", "--no-relative", "--ignore-submodules")
        return self._ask("diff", *options, *arguments).split("\0")[:-1]

    def _ask(self, *arguments: str) -> str:
        if any(UNKNOWN in argument for argument in arguments):
            return ""
        return os.fsdecode(user_repo(self._settings, *arguments)).strip("\n")


def _operands(words: list[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if before not in TAKES_VALUE and not re.match(r"-.", word)]


def _runs_as_user(part: Part) -> bool:
    if part.variables or part.words[0] != part.program:
        return False
    if part.program in FORGE_TOKENS:
        return bool(FORGE_COMMANDS.intersection(part.words[1:2]))
    subcommand, rest = git_words(part)
    own = part.words[1 : len(part.words) - len(rest) - 1]
    settings = [value.partition("=")[0].lower() for value in own[1::2]]
    is_usual = set(own[::2]) <= {"-c"} and all(re.fullmatch(HARMLESS, key) for key in settings)
    names_program = any(re.match(r"--(rec?e|exe|upl)", word) for word in rest)
    return subcommand in RUNS_AS_USER and is_usual and not names_program
