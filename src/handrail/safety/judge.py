"""What there is to ask about a shell command, and how it may run."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from handrail.core.access import Bash, Grant
from handrail.core.advice import Remedy
from handrail.core.language import join_both, tr_both, tr_later
from handrail.safety.boundary import Boundary
from handrail.safety.command_rules import narrow_rules, spellings
from handrail.safety.decider import AUTO_MODE, NETWORK, Concern, allowing, opening
from handrail.safety.denied import DeniedPaths
from handrail.safety.git_commands import GitCommands, changes_controls, is_only_git
from handrail.safety.places import within
from handrail.safety.reading import descends, follows_links, git_words, is_plain, only_reads, part_only_reads
from handrail.safety.risks import PRINTERS, Risks
from handrail.safety.rules import Rules
from handrail.safety.sandbox import Sandbox
from handrail.safety.shell import UNKNOWN, Part, Script, parse
from handrail.settings.env_names import is_env_name
from handrail.settings.path_rules import binding_rules
from handrail.settings.table import Mode, Settings

CHANGE_MODES = ("chmod", "chown", "chgrp", "setfacl")
FILTER = re.compile(r"cat|(head|tail)( -n)?( -?\d+)?")
"""It only passes on its input, so no rule need name it."""
SIBLINGS = tr_later("git would change files of the repository that are outside the workspace")
NAMES_NO_FILES = ("echo", "printf", "tr")


class Verdict(NamedTuple):
    grant: Grant
    concern: Concern | None = None
    rule: str | None = None
    """The allow rule that settles the concern."""
    denying_rule: str | None = None
    destinations: str = ""
    """Where the remotes lead, if the command takes the user's credentials to one."""


class _Doubt(NamedTuple):
    kind: str
    """Of the rules that can settle it."""
    reasons: list[str]
    parts: list[Part]
    is_nameable: bool
    """Whether rules for `parts` would say all that the command does."""
    remedies: tuple[Remedy, ...] = ()


class Judge:
    def __init__(
        self, settings: Settings, boundary: Boundary, sandbox: Sandbox, allow: Rules, deny: Rules
    ) -> None:
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._allow = allow
        self._deny = deny
        self._risks = Risks(settings, boundary)
        self._denied = DeniedPaths(settings, boundary)
        self.git = GitCommands(settings, boundary)
        self.known_destinations = ""
        """Where the remotes led when the user last approved a push, or else before the first command."""

    def naming_rule(self, rules: Rules, bash: Bash) -> str | None:
        """The rule that names any part of the command, or a file that it mentions."""
        if not rules:
            return None
        command, cwd = bash.command, bash.cwd
        script = parse(command)
        texts = [command.strip(), *(text for part in script.parts for text in spellings(part))]
        kinds = ["bash"]
        if bash.network:
            kinds.append("network")
        if bash.unsandboxed:
            kinds.append("unsandboxed")
        written = [path for word in script.writes for path in self._risks.expanded(word, cwd)]
        shown: set[Path] = set()
        for part in script.parts:
            if not part_only_reads(part):
                written += self._risks.paths(part, cwd)
            if part.program in PRINTERS:
                shown.update(self._risks.paths(part, cwd))
        # A denied `.env` may still be handed to a program, since its values are masked.
        read = [path for path in self._mentioned(script, cwd) if path in shown or not is_env_name(path.name)]
        matches = [
            *(rules.match(kind, *texts) for kind in kinds),
            *(rules.match_path("read", path) for path in read),
            *(rules.match_path("write", path) for path in written),
        ]
        return next(filter(None, matches), None)

    def verdict(self, mode: Mode, bash: Bash) -> Verdict:
        """How the command may run, and what there is to ask about first."""
        if mode == "full":
            return self._in_full_mode(bash)
        script, verdict = parse(bash.command), self._as_called(mode, bash)
        if mode == "read-only" or not verdict.grant.write or self._sandbox.name == "none":
            return verdict
        self.known_destinations = self.known_destinations or self.git.destinations()
        if is_only_git(script):
            verdict = self._as_user(mode, bash, verdict) or verdict
        if not verdict.grant.sandboxed:
            verdict = self._with_destinations(script, verdict)
        if not verdict.grant.sandboxed or not changes_controls(script):
            return verdict
        return self._whole(bash, verdict._replace(grant=replace(verdict.grant, opens_git=True)))

    def _in_full_mode(self, bash: Bash) -> Verdict:
        """Deny rules still bind the command, and only the user can let it leave them behind."""
        if not (bash.unsandboxed and self._sandbox.name != "none" and (passed := self._passed_rules())):
            return Verdict(Grant(sandboxed=False))
        asked = self._as_called("auto", bash)
        assert asked.concern
        remedies = asked.concern.remedies if asked.concern.rules else (Remedy("exempt", passed[0]),)
        concern = asked.concern._replace(in_every_mode=True, remedies=remedies)
        return Verdict(Grant(sandboxed=False, passes_rules=True), concern, asked.rule)

    def _passed_rules(self) -> list[str]:
        """The deny rules that keep something from commands, but cannot outside the sandbox."""
        return list(dict.fromkeys(each.rule for each in self._denied.existing(Grant())))

    def _with_destinations(self, script: Script, verdict: Verdict) -> Verdict:
        """A rule names a remote, so it counts only while the remotes lead where the user knew them to."""
        acting = {git_words(part)[0] for part in script.parts if not part_only_reads(part)}
        if not (verdict.concern and acting & {"push", "pull", "fetch"}):
            return verdict
        concern, verdict = verdict.concern, verdict._replace(destinations=self.git.destinations())
        if verdict.destinations != self.known_destinations:
            reason = tr_both(
                "{reason}; a remote's address has changed (see `git remote -v`)",
                reason=tr_both(concern.reason),
            )
            return verdict._replace(concern=concern._replace(reason=reason), rule=None)
        return verdict._replace(rule=None) if acting & {"remote", "config"} else verdict

    def _as_user(self, mode: Mode, bash: Bash, inside: Verdict) -> Verdict | None:
        """What needs the user's credentials leaves the sandbox, under the one question that it needs anyway."""
        parts, outside = parse(bash.command).parts, replace(bash, unsandboxed=True)
        signs = any(map(self.git.signs, parts))
        if not (bash.unsandboxed or signs or any(self.git.logs_in(part, bash.cwd) for part in parts)):
            return None
        verdict = self._as_called(mode, outside)
        if self.naming_rule(self._deny, outside) or (inside.rule and not (verdict.rule or signs)):
            return None
        return verdict._replace(grant=replace(verdict.grant, as_user=True))

    def _whole(self, bash: Bash, verdict: Verdict) -> Verdict:
        """Git replaces all the files that it means to, or does not start: it would stop half way, and not say so."""
        boundary, deny = self._boundary, Rules(binding_rules(self._settings), self._settings)
        script = parse(bash.command)
        stays_inside = boundary.can_write(boundary.checkout) or self.git.keeps_to_workspace(script)
        if stays_inside and not deny:
            return verdict
        paths = list(self.git.rewritten(script, bash.cwd))
        for path in paths:
            unreadable = None if is_env_name(path.name) else deny.match_path("read", path)
            if rule := deny.match_path("write", path) or unreadable:
                return verdict._replace(denying_rule=rule)
        if stays_inside or all(map(boundary.can_write, paths)):
            return verdict
        top = boundary.checkout
        remedies, always = opening("add_dirs", top), (self._allow.for_path("write", top),)
        concern, rule = Concern(tr_both(SIBLINGS), remedies, always), self._allow.match_path("write", top)
        if other := verdict.concern:
            reason = join_both("; ", [SIBLINGS, other.reason])
            concern = Concern(reason, remedies + other.remedies, always + other.rules)
            rule = rule and verdict.rule
        return Verdict(replace(verdict.grant, writes=(top,)), concern, rule)

    def _as_called(self, mode: Mode, bash: Bash) -> Verdict:
        script, confined = parse(bash.command), self._sandbox.name != "none"
        writes = mode != "read-only" and not only_reads(script)  # no checkpoint is taken before a read
        network, sandboxed = bash.network or self._settings.network, confined and not bash.unsandboxed
        grant = Grant(writes, network, sandboxed, passes_rules=bash.unsandboxed)
        risks = {part: risk for part in script.parts if (risk := self._risk(part, script, bash.cwd))}
        reasons = list(dict.fromkeys(risks.values()))
        if script_risk := self._risks.of_script(script):
            reasons.append(script_risk)
        acting = [part for part in script.parts if part in risks or not part_only_reads(part)]
        doubt = self._doubt(mode, bash, script, writes, reasons, acting or script.parts)
        if doubt:
            return self._ruled(grant, doubt, exact=risks)
        if not within(bash.cwd, self._boundary.readable) and not self._boundary.is_scratch(bash.cwd):
            remedies = opening("read_dirs", bash.cwd)
            reason = tr_both("its folder is outside the workspace")
            return Verdict(grant, Concern(reason, remedies, read_only_remedies=remedies))
        if reasons:
            return self._ruled(grant, _Doubt("bash", reasons, list(risks), not script_risk), exact=risks)
        return Verdict(grant)

    def _risk(self, part: Part, script: Script, cwd: Path) -> str | None:
        if self._sandbox.name == "landlock" and part.program in CHANGE_MODES and self._may_leave(part, cwd):
            return tr_both(
                "it may change a mode or an owner outside the workspace, which Landlock cannot stop"
            )
        risk = self._risks.of_part(part, cwd)
        if risk and part.program == "git" and self.git.loses_only_own_work(part, script, cwd):
            return None
        return risk

    def _may_leave(self, part: Part, cwd: Path) -> bool:
        """Whether the part names a path that is not writable, or one that is not known beforehand."""
        if part.fed_by or _names_unknown(part):
            return True
        paths = filter(os.path.exists, self._risks.paths(part, cwd))
        return not all(map(self._boundary.can_write, paths))

    def _doubt(
        self, mode: Mode, bash: Bash, script: Script, writes: bool, risks: list[str], acting: list[Part]
    ) -> _Doubt | None:
        """What the sandbox or the mode has against the command, along with its risks."""
        if self._sandbox.name == "none":
            stays_inside = self._stays_inside(script, bash.cwd)
            if only_reads(script) and stays_inside and not self._may_stray(script):
                return None
            why = self._sandbox.fallback_reason
            reasons = [*risks, tr_both("there is no sandbox ({fallback_reason})", fallback_reason=why)]
            return _Doubt("bash", reasons, acting if stays_inside else script.parts, is_plain(script))
        if bash.unsandboxed:
            reasons = [tr_both("it would run outside the sandbox, with your credentials"), *risks]
            if passed := self._passed_rules():
                reasons.append(
                    tr_both("there, its programs can pass the deny rules {rules}", rules=", ".join(passed))
                )
            named = [part for part in script.parts if script.reads or not FILTER.fullmatch(part.text)]
            return _Doubt("unsandboxed", reasons, named or script.parts, is_plain(script))
        if bash.network and not self._settings.network:
            is_nameable = is_plain(script) or (script.understood and not script.sets_variables)
            remedies = () if risks else NETWORK
            return _Doubt(
                "network", [tr_both("it asks for the network"), *risks], acting, is_nameable, remedies
            )
        if mode == "ask" and writes:
            remedies = () if risks else AUTO_MODE
            return _Doubt("bash", [*risks, tr_both("the mode is ask")], acting, is_plain(script), remedies)
        if mode == "ask" and self._boundary.holds_home:
            remedies = () if risks else opening("read_dirs", "~")
            return _Doubt(
                "bash", [*risks, tr_both("it can read your home folder")], acting, is_plain(script), remedies
            )
        return None

    def _ruled(self, grant: Grant, doubt: _Doubt, exact: Collection[Part]) -> Verdict:
        """Rules settle a concern only if they name every part that it is about."""
        parts = doubt.parts if doubt.is_nameable else []
        narrow = narrow_rules(doubt.kind, parts, exact)
        remedies = doubt.remedies or allowing(*narrow) or (Remedy("mode", "full"),)
        matches = [self._allow.match(doubt.kind, part.text) for part in parts]
        rule = matches[0] if matches and all(matches) else self._allow.match(doubt.kind)
        concern = Concern(join_both("; ", doubt.reasons), remedies, tuple(narrow))
        if doubt.kind == "network" and doubt.remedies:
            concern = concern._replace(read_only_remedies=remedies)
        return Verdict(grant, concern, rule)

    def _may_stray(self, script: Script) -> bool:
        """With no sandbox, nothing keeps a search from a denied path, or from where a link leads."""
        searches = list(filter(descends, script.parts))
        if searches and self._deny.path_patterns("read"):
            return True
        return self._boundary.holds_home or any(map(follows_links, searches))

    def _stays_inside(self, script: Script, cwd: Path) -> bool:
        """With no sandbox, even a command that only reads must name nothing outside the workspace."""
        parts = [part for part in script.parts if part.program not in NAMES_NO_FILES]
        if any(map(_names_unknown, parts)):
            return False
        boundary, paths = self._boundary, list(self._mentioned(script, cwd))
        paths += [path for part in parts for path in self._risks.expanded(".", cwd / part.folder)]
        existing = (path for path in paths if os.path.exists(path) and str(path) != "/dev/null")
        return all(boundary.can_read(path) and not boundary.is_hidden(path) for path in existing)

    def _mentioned(self, script: Script, cwd: Path) -> Iterator[Path]:
        for part in script.parts:
            if part.program not in NAMES_NO_FILES:
                yield from self._risks.paths(part, cwd)
        for word in script.reads:
            yield from self._risks.expanded(word, cwd)


def _names_unknown(part: Part) -> bool:
    """Whether only running it would tell which paths it names. `~NAME` is another user's home folder."""
    return UNKNOWN in part.text + part.folder or any(re.match(r"~\w", word) for word in part.words)
