"""Telling what the sandbox and the shell did to a command, where its output does not."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from handrail.core.events import Notice
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.sandbox import Sandbox
from handrail.settings.table import Settings
from handrail.text.hosts import notes as host_notes
from handrail.text.sandbox import MOST_NOTES, Finding, finding_notes, pipeline_note, rule_notice

if TYPE_CHECKING:
    from handrail.safety.findings import Inquiry
    from handrail.workspace.jobs.job import Job


class Notes:
    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox) -> None:
        self.turn: Turn | None = None
        """Where the user is told of a deny rule."""
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._named_rules: set[str] = set()
        """The deny rules of which a result has told the model."""
        self._met_rules: set[tuple[str, str]] = set()
        """Those that stopped a command or may have, each with its finding's kind. The user is told once."""

    def on(self, job: "Job", output: str) -> list[str]:
        """What the job's new output does not tell: the stages that failed, and what the sandbox did."""
        from handrail.safety.findings import found_nothing

        failed = [codes for codes in job.take_failed_pipelines() if not found_nothing(job.command, codes)]
        notes = [*map(pipeline_note, failed), *host_notes(job.network.take_obstacles())]
        if inquiry := self._inquiry(job):
            findings = [each for each in inquiry.findings(job.command, output) if each not in job.told]
            self._meet_rules(findings)
            if (failed or job.shell_code) and not any(each.rule for each in findings):
                unnamed = inquiry.rules_in_the_way(job.command)
                unnamed = [each for each in unnamed if each.rule not in self._named_rules]
                # A refused write names its path, but a file that cannot be read passes for missing.
                self._meet_rules([each for each in unnamed if each.rule.lower().startswith("read")])
                findings += unnamed
            job.told.update(findings)
            self._named_rules.update(each.rule for each in findings[:MOST_NOTES])
            notes += finding_notes(findings)
        return notes

    def refusals(self, job: "Job", output: str) -> list[Finding]:
        """The sandbox's refusals of which the job complained."""
        inquiry = self._inquiry(job)
        findings = inquiry.refusals(job.command, output) if inquiry else []
        self._meet_rules(findings)
        return findings

    def kept_from(self, job: "Job", output: str) -> list[str]:
        """The paths and hosts that the job wanted and the sandbox refused it."""
        inquiry = self._inquiry(job)
        findings = inquiry.findings(job.command, output) if inquiry else []
        self._meet_rules(findings)
        paths = [each.path for each in findings if each.kind != "tmp"]
        hosts = [each.address for each in job.network.take_obstacles() if each.cause != "unreachable"]
        return list(map(str, filter(None, [*paths, *hosts])))

    def _inquiry(self, job: "Job") -> "Inquiry | None":
        from handrail.safety.findings import Inquiry

        if job.policy is None:
            return None
        return Inquiry(self._settings, self._boundary, self._sandbox, job.policy, job.grant, job.cwd)

    def _meet_rules(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            if self.turn and finding.rule and (finding.rule, finding.kind) not in self._met_rules:
                self._met_rules.add((finding.rule, finding.kind))
                self.turn.emit(Notice.advising(rule_notice(finding), "info"))
