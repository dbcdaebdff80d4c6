"""What there is to ask about a shell command, and how it may run."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from handrail.safety.boundary import Boundary
from handrail.safety.grant import Grant
from handrail.safety.places import within
from handrail.safety.reading import is_plain, only_reads, part_only_reads
from handrail.safety.risks import Risks
from handrail.safety.rules import Rules, narrow_rules, spellings
from handrail.safety.sandbox import Sandbox
from handrail.safety.shell import UNKNOWN, Part, Script, parse
from handrail.settings.table import Mode, Settings

NAMES_NO_FILES = ("echo", "printf", "tr")


class Concern(NamedTuple):
    reason: str
    remedy: str
    rules: tuple[str, ...] = ()
    """What "always" would store."""

    @property
    def read_only_remedy(self) -> str:
        return self.remedy if self.remedy.startswith(("--read-dir", "--network")) else "--mode auto"


class Verdict(NamedTuple):
    grant: Grant
    concern: Concern | None = None
    rule: str | None = None
    """The allow rule that settles the concern."""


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

    def denying(self, command: str, cwd: Path, network: bool, unsandboxed: bool) -> str | None:
        """The deny rule that names any part of the command, or a file that it mentions."""
        if not self._deny:
            return None
        script, deny = parse(command), self._deny
        texts = [command.strip(), *(text for part in script.parts for text in spellings(part))]
        kinds = ["bash"] + ["network"] * network + ["unsandboxed"] * unsandboxed
        written = [path for word in script.writes for path in self._risks.expanded(word, cwd)]
        written += [
            path
            for part in script.parts
            if not part_only_reads(part)
            for path in self._risks.paths(part, cwd)
        ]
        rules = [
            *(deny.naming(kind, *texts) for kind in kinds),
            *(deny.naming_path("read", path) for path in self._mentioned(script, cwd)),
            *(deny.naming_path("write", path) for path in written),
        ]
        return next(filter(None, rules), None)

    def verdict(self, mode: Mode, command: str, cwd: Path, network: bool, unsandboxed: bool) -> Verdict:
        script, confined = parse(command), self._sandbox.name != "none"
        asks_network = network and not self._settings.network
        writes = mode != "read-only" and (not only_reads(script) or (mode == "auto" and confined))
        grant = Grant(writes, network or self._settings.network, confined and not unsandboxed)
        risks = {part: risk for part in script.parts if (risk := self._risks.of_part(part, cwd))}
        acting = [part for part in script.parts if part in risks or not part_only_reads(part)]
        reasons = [*dict.fromkeys(risks.values()), *filter(None, [self._risks.of_script(script)])]
        kind, remedy = "bash", ""
        if unsandboxed and confined:
            kind, reasons, acting = (
                "unsandboxed",
                ["it would run outside the sandbox", *reasons],
                script.parts,
            )
        elif asks_network and confined:
            kind, remedy, reasons = (
                "network",
                "" if reasons else "--network",
                ["it asks for the network", *reasons],
            )
        elif not confined and not (only_reads(script) and self._stays_inside(script, cwd)):
            reasons.append(f"there is no sandbox ({self._sandbox.passed_over})")
            acting = acting if self._stays_inside(script, cwd) else script.parts
        elif mode == "ask" and writes:
            remedy, reasons = "" if reasons else "--mode auto", [*reasons, "the mode is ask"]
        elif not within(cwd, self._boundary.readable) and not self._boundary.is_scratch(cwd):
            return Verdict(grant, Concern("its folder is outside the workspace", f"--read-dir {cwd}"))
        else:
            return self._ruled(
                grant, reasons, "", kind, list(risks), not self._risks.of_script(script), exact=True
            )
        is_nameable = is_plain(script) or (
            kind == "network" and script.understood and not script.sets_variables
        )
        return self._ruled(
            grant, reasons, remedy, kind, acting or script.parts, is_nameable, exact=bool(risks)
        )

    def _ruled(
        self,
        grant: Grant,
        reasons: list[str],
        remedy: str,
        kind: str,
        parts: list[Part],
        is_nameable: bool,
        exact: bool,
    ) -> Verdict:
        """Rules settle a concern only if they name every part that it is about."""
        if not reasons:
            return Verdict(grant)
        narrow = narrow_rules(kind, parts, exact) if is_nameable else []
        flags = " ".join(f"--allow '{rule}'" for rule in narrow) or "--mode full"
        naming = [self._allow.naming(kind, part.text) for part in parts] if is_nameable else []
        rule = naming[0] if naming and all(naming) else self._allow.naming(kind)
        return Verdict(grant, Concern("; ".join(reasons), remedy or flags, tuple(narrow)), rule)

    def _stays_inside(self, script: Script, cwd: Path) -> bool:
        """With no sandbox, even a command that only reads must name nothing outside the workspace."""
        parts = [part for part in script.parts if part.program not in NAMES_NO_FILES]
        if any(
            UNKNOWN in part.text + part.folder or re.match(r"~\w", word)
            for part in parts
            for word in part.words
        ):
            return False
        boundary, folders = self._boundary, [cwd / part.folder for part in parts]
        paths = [
            *self._mentioned(script, cwd),
            *(path for folder in folders for path in self._risks.expanded(".", folder)),
        ]
        existing = (path for path in paths if os.path.exists(path) and str(path) != "/dev/null")
        return all(boundary.can_read(path) and not boundary.is_hidden(path) for path in existing)

    def _mentioned(self, script: Script, cwd: Path) -> Iterator[Path]:
        for part in script.parts:
            if part.program not in NAMES_NO_FILES:
                yield from self._risks.paths(part, cwd)
        for word in script.reads:
            yield from self._risks.expanded(word, cwd)
