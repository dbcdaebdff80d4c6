"""What the sandbox did to a command. Its words and complaints give the suspects, and its policy decides."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from handrail.core.access import Grant
from handrail.safety.boundary import Boundary
from handrail.safety.environment import project_programs
from handrail.safety.missed import MOST_NAMES, PATH, RELATIVE, missed_paths
from handrail.safety.places import KERNEL, names, real, within
from handrail.safety.policy import VISIBLE, Kind, Policy, Ruled
from handrail.safety.reading import only_reads
from handrail.safety.sandbox import Sandbox
from handrail.safety.shell import UNKNOWN, parse
from handrail.settings.path_rules import source_of
from handrail.settings.table import Settings
from handrail.text.sandbox import Finding

READ_ONLY = re.compile(r"read-only file ?system|resource busy|EROFS|EBUSY|只读文件系统|资源忙", re.IGNORECASE)
NOT_PERMITTED = re.compile(r"permission denied|not permitted|EACCES|EPERM|权限不够", re.IGNORECASE)
"""How the back ends that cannot mount refuse."""
QUOTED = re.compile(r"(?<!\w)['\"‘`]([^'\"’`\n\0]+)['\"’`]")
MISSING_PROGRAM = re.compile(r": ([\w.-]+): (?:Permission denied|(?:command )?not found)")
NO_LOGIN = re.compile(
    r"could not read (Username|Password)|\(publickey|Host key verif|gh auth login|failed to write commit object"
)
SILENCES = re.compile(r"2>(?!&1)|&>|/dev/null|\|")
MOST_COMPLAINTS, MOST_WORDS = 20, 9
GPU = re.compile(r"cuda|nvidia|\bgpus?\b|rocm|nvml", re.IGNORECASE)
GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
SEE_PROCESSES = names("ps pgrep pkill pidof pstree top htop killall lsof fuser")
ANSWER_BY_EXIT_CODE = names("grep egrep fgrep rg pgrep diff cmp")
SEE_PORTS = names("ss netstat lsof fuser ip ifconfig")


class Inquiry:
    """Finds what the sandbox did to one command, which ran in `cwd` under `policy`."""

    def __init__(
        self,
        settings: Settings,
        boundary: Boundary,
        sandbox: Sandbox,
        policy: Policy,
        grant: Grant,
        cwd: Path,
    ) -> None:
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._policy = policy
        self._grant = grant
        self._cwd = cwd

    def findings(self, command: str, output: str) -> list[Finding]:
        complaints = "" if only_reads(parse(command)) else output  # what a reader prints is a file's text
        found = self.refusals(command, complaints) if complaints else self._denied_reads(command, output)
        for word in _written(command):
            if SILENCES.search(command) or os.path.basename(word) in output:  # else it never came to that
                found += filter(None, [self._refusal(self._path(word))])
        told = {finding.path for finding in found}
        for path in missed_paths(
            self._policy, command, output, self._cwd, self._settings.user_home, self._path
        ):
            if path not in told:
                found.append(Finding("secret" if self._boundary.is_hidden(path) else "hidden", path))
        return list(dict.fromkeys([*found, *self._own_views(command, complaints)]))

    def refusals(self, command: str, output: str) -> list[Finding]:
        """The reads, writes and sockets of which the command complained, and which the policy does refuse."""
        found, folders = self._denied_reads(command, output), self._folders(command)
        lines = [line for line in output.splitlines() if READ_ONLY.search(line) or self._is_denial(line)]
        for line in lines[:MOST_COMPLAINTS]:
            words = QUOTED.findall(line) or PATH.findall(line.partition(": ")[2]) or RELATIVE.findall(line)
            words = words[-MOST_WORDS:]
            paths = [self._path(word, folder) for word in reversed(words) for folder in folders]
            # Git names files from the top of the repository.
            paths += filter(os.path.exists, (self._path(word, self._boundary.checkout) for word in words))
            if not READ_ONLY.search(line):  # of a hidden path, it may as well have been a read
                paths = [path for path in paths if self._policy.at(path).kind in VISIBLE]
            found += list(filter(None, map(self._refusal, paths)))[:1]
        for name in re.findall(r"/\w[\w./-]*\.sock(?:et)?\b", output)[:MOST_NAMES]:
            path = self._path(name)
            if os.path.exists(path) and self._policy.at(path).kind not in VISIBLE:
                found.append(Finding("socket", path))
        return found

    def rules_in_the_way(self, command: str) -> list[Finding]:
        """One finding for each deny rule that bound the command. A program that misses a file may not name it."""
        if only_reads(parse(command)):
            return []
        first = {each.rule: each for each in reversed(self._policy.ruled)}
        return [self._by_rule(each)._replace(kind="any_rule") for each in reversed(first.values())]

    def _denied_reads(self, command: str, output: str) -> list[Finding]:
        if not self._policy.ruled:
            return []
        lines = [line for line in output.splitlines() if NOT_PERMITTED.search(line)][:MOST_COMPLAINTS]
        words = [word for line in lines for each in (QUOTED, PATH, RELATIVE) for word in each.findall(line)]
        words += [word for line in lines for word in line.split(": ")]  # a name with spaces
        folders = [*self._folders(command), self._boundary.checkout]
        paths = {
            self._path(word, folder) for word in words[:MOST_NAMES] for folder in folders if "\0" not in word
        }
        # The shell passes over a program that it cannot reach, and may find another of that name.
        programs = [
            *(part.words[0] for part in parse(command).parts),
            *MISSING_PROGRAM.findall(output)[:MOST_NAMES],
        ]
        for folder in project_programs(self._boundary.root, self._cwd):
            paths.update(filter(os.path.isfile, (real(folder) / name for name in programs)))
        denied = [each for each in self._policy.ruled if each.kind == "read"]
        met = [self._by_rule(each) for each in denied if any(within(path, [each.path]) for path in paths)]
        if denied and not met and self._sandbox.name == "landlock" and any(map(self._is_open_file, paths)):
            return [self._by_rule(denied[0])._replace(kind="beside_rule")]
        return met

    def _is_open_file(self, path: Path) -> bool:
        is_writable = self._policy.at(path).kind is Kind.WRITE
        return is_writable and os.path.isfile(path) and os.access(path, os.R_OK | os.W_OK)

    def _by_rule(self, ruled: Ruled) -> Finding:
        source = source_of(self._settings, "deny", ruled.rule)
        return Finding(f"{ruled.kind}_rule", ruled.path, ruled.rule, source)

    def _folders(self, command: str) -> list[Path]:
        """Where the command's parts ran."""
        folders = (part.folder for part in parse(command).parts if UNKNOWN not in part.folder)
        return list(dict.fromkeys(map(self._path, folders))) or [self._cwd]

    def _is_denial(self, line: str) -> bool:
        return not self._sandbox.can_mount and bool(NOT_PERMITTED.search(line))

    def _refusal(self, path: Path) -> Finding | None:
        """Why the policy refuses a write to `path`, if that would have worked without the sandbox."""
        boundary, place = self._boundary, next(filter(os.path.exists, (path, *path.parents)))
        if self._policy.at(path).kind in (Kind.WRITE, Kind.LAYER) or within(path, KERNEL):
            return None
        copy = self._settings.copy
        is_copy_there = copy and self._sandbox.can_mount and within(path, copy.originals)
        if boundary.is_borrowed(path) and not is_copy_there:
            return Finding("original", path)
        is_unenforced = self._grant.write and boundary.can_write(path) and not self._sandbox.can_guard
        if is_unenforced or not os.access(place, os.W_OK):
            return None
        if not self._grant.write:
            return Finding("mode")
        is_new_outside = place != path and not within(path, [*boundary.writable, boundary.checkout])
        is_protected = boundary.is_hidden(place) or boundary.is_protected(place if is_new_outside else path)
        if is_protected and self._grant.sandboxed:
            return Finding("protected", path)
        if ruled := next((each for each in self._policy.ruled if within(path, [each.path])), None):
            return self._by_rule(ruled)
        holds_own = any(within(own, [place]) for own in (self._settings.home, self._settings.config_dir))
        return Finding("too_wide" if holds_own else "write", place)

    def _own_views(self, command: str, output: str) -> Iterator[Finding]:
        """Where the command took what is the sandbox's for the machine's."""
        script = parse(command)
        programs = {part.program for part in script.parts}
        if "sudo" in programs and re.search(r"(?m)^sudo: .*(no new privileges|setuid|owned by)", output):
            yield Finding("privileges")
        if self._sandbox.can_mount:
            if programs & SEE_PROCESSES or ("kill" in programs and "No such process" in output):
                yield Finding("processes")
            if not self._policy.network and (programs & SEE_PORTS or "/proc/net/" in command):
                yield Finding("ports")
            named = (self._path(word) for word in PATH.findall(command) if re.match(r"/tmp(/|$)", word))
            if any(
                os.path.exists(self._policy.source_of(path)) and self._policy.at(path).source
                for path in named
            ):
                yield Finding("tmp", self._boundary.temporary)
        seeks_gpu = "/dev/nvidia" in command if only_reads(script) else GPU.search(f"{command}\n{output}")
        if seeks_gpu and any(map(os.path.exists, GPU_DEVICES)):
            yield Finding("gpu")
        if NO_LOGIN.search(output) and self._grant.sandboxed:
            yield Finding("credentials")

    def _path(self, word: str, folder: Path | None = None) -> Path:
        home = str(self._settings.user_home)
        word = word.replace(self._policy.variables.get("HOME", home), home)
        return real((folder or self._cwd) / re.sub(r"^(.*/)?(~|\$\{?HOME\}?)(?=/|$)", lambda _: home, word))


def found_nothing(command: str, codes: Sequence[int]) -> bool:
    """Whether these exit codes of a pipeline only say that a search had no match, or that files differ."""
    script = parse(command)
    return (
        max(codes) == 1
        and only_reads(script)
        and any(part.fed_by & ANSWER_BY_EXIT_CODE for part in script.parts)
    )


def _written(command: str) -> list[str]:
    """The files that redirections and well-known programs write, so that their silence hides nothing."""
    script = parse(command)
    written = list(script.writes)
    for part in script.parts:
        operands = [os.path.join(part.folder, word) for word in part.words[1:] if not word.startswith("-")]
        if part.program == "tee":
            written += operands
        elif part.program in ("cp", "mv", "touch") and "-t" not in part.words:
            written += operands[-1:]
    if "TMPDIR" in command or "mktemp" in command:  # the parser takes them for /tmp
        written = [word for word in written if not word.startswith("/tmp")]
    return [word for word in written if UNKNOWN not in word]
