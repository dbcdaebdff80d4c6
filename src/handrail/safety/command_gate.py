"""The part of the gate that decides on shell commands, and remembers what git has done."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from handrail.core.access import Bash, Connect, Read, Write
from handrail.core.language import tr, tr_both
from handrail.core.tools import Invocation
from handrail.safety.boundary import Boundary
from handrail.safety.decider import Decider
from handrail.safety.judge import Judge
from handrail.safety.places import within
from handrail.safety.reading import git_words
from handrail.safety.sandbox import Sandbox
from handrail.safety.shell import parse
from handrail.settings.project import Choices
from handrail.settings.table import Settings

OwnEdits = Callable[[], Awaitable[dict[Path, set[str]]]]
"""Gives what `GitCommands.own_edits` holds."""


class CommandGate:
    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox, decider: Decider) -> None:
        self.judge = Judge(settings, boundary, sandbox, decider.allow, decider.deny)
        self.judge.known_destinations = Choices.load(settings.project_dir).destinations
        self._settings = settings
        self._boundary = boundary
        self._decider = decider
        self._before_commit: tuple[str, int] | None = None
        """HEAD and the time, while a command that commits is running."""

    async def require(self, invocation: Invocation, access: Bash, own_edits: OwnEdits | None) -> None:
        """Give the invocation its grant, or raise `Denied`."""
        decider, judge = self._decider, self.judge
        subcommands: set[str] = set()
        if decider.mode() != "full":
            subcommands = {git_words(part)[0] for part in parse(access.command).parts}
        if own_edits and subcommands & {"checkout", "restore"}:
            judge.git.own_edits = await own_edits()
        if decider.mode() == "full" and not access.unsandboxed:  # no file is looked at, so it needs no thread
            verdict = judge.verdict("full", access)
        else:
            verdict = await asyncio.to_thread(judge.verdict, decider.mode(), access)
        decider.enforce_deny(invocation, verdict.denying_rule)
        where = "" if access.cwd == self._boundary.root else tr("# in {cwd}\n", cwd=access.cwd)
        await decider.decide(invocation, verdict.concern, verdict.rule, where + access.command, "command")
        invocation.grant, self._before_commit = verdict.grant, None
        if verdict.destinations:
            judge.known_destinations = verdict.destinations
            with Choices.editing(self._settings.project_dir) as choices:
                choices.destinations = verdict.destinations
        if "commit" in subcommands:
            self._before_commit = (await asyncio.to_thread(judge.git.head))[0], int(time.time())

    def grant_paths(self, invocation: Invocation) -> None:
        """Pass the paths and hosts that were approved for a command on to the sandbox."""
        reads = tuple(access.path for access in invocation.access if isinstance(access, Read))
        writes = tuple(access.path for access in invocation.access if isinstance(access, Write))
        outside = [path for path in writes if not self._boundary.can_write(path)]
        own = (self._settings.home, self._settings.config_dir)
        if self._decider.mode() != "full" and any(within(folder, outside) for folder in own):
            reason = tr_both("handrail's own files are protected; name a narrower folder")
            self._decider.refuse(invocation, "mode", reason)
        hosts = tuple(access.address for access in invocation.access if isinstance(access, Connect))
        grant = invocation.grant
        invocation.grant = replace(
            grant,
            write=grant.write or bool(writes),
            reads=reads,
            writes=(*grant.writes, *writes),
            hosts=hosts,
        )

    async def note_commit(self) -> None:
        """Record the commit that the last command made, which the agent may amend unasked."""
        if self._before_commit:
            (earlier, started), self._before_commit = self._before_commit, None
            commit, made = await asyncio.to_thread(self.judge.git.head)
            if commit != earlier and made >= started:
                self.judge.git.own_commits.add(commit)
