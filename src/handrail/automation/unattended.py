"""A conversation with nobody to ask. The bot and batches reach `Conversation` only through here."""

import asyncio
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from handrail.conversation.conversation import Conversation
from handrail.conversation.proof import Branch, prove_branch
from handrail.conversation.updates import Failed, Update
from handrail.core.errors import HandrailError
from handrail.core.events import Emit, Event, TurnResult
from handrail.core.language import tr_both
from handrail.core.messages import UserMessage
from handrail.core.secrets import secrets_in_table
from handrail.core.text import clip_middle
from handrail.core.turn import Turn
from handrail.settings.table import Settings
from handrail.text import hosts
from handrail.text.privacy import withheld_changes
from handrail.workspace.worktrees.origin import Origin

SETUP_SECONDS = 1800


class Attempt(msgspec.Struct, frozen=True):
    """How a task ended, and what it changed."""

    result: TurnResult
    patch: bytes = b""
    branch: Branch | None = None
    """The proof of all its commits together, if the task went on with a branch that had some."""


class UnattendedRun:
    """One task in the workspace of `settings`. Use it in `async with`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._conversation = Conversation(settings)
        self._redact = self._conversation.runtime.redact

    async def __aenter__(self) -> Self:
        await self._conversation.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._conversation.aclose()

    @property
    def has_sandbox(self) -> bool:
        return self._conversation.started.sandbox != "none"

    @property
    def journal_path(self) -> Path:
        return self._conversation.runtime.journal.path

    def allow_everything(self) -> None:
        """Switch to the mode `full`."""
        self._conversation.set_mode("full")

    def conceal(self, variables: Mapping[str, str]) -> None:
        """Also mask the secrets of variables that were kept out of the settings."""
        self._redact.add(secrets_in_table(variables))

    async def send(self, message: UserMessage, emit: Emit) -> TurnResult:
        """Run one turn. If `emit` raises, the turn is interrupted and the error passed on."""
        conversation = self._conversation
        results: list[TurnResult] = []
        errors: list[Exception] = []

        def pass_on(update: Update) -> None:
            if isinstance(update, TurnResult):
                results.append(update)
            if isinstance(update, Failed):
                errors.append(update.error)
            elif isinstance(update, Event):
                emit(update)

        conversation.subscribe(pass_on)
        conversation.send(message)
        await conversation.idle()
        if errors:
            raise errors[0]
        return self._redact.throughout(results[-1])

    async def attempt(self, origin: Origin, message: UserMessage, emit: Emit) -> Attempt:
        """Run the set-up and one turn. The patch holds the turn's changes, and none of the set-up's.

        A patch cannot be masked, so one that adds a secret is discarded, and the attempt fails.
        """
        settings = self._settings
        if settings.setup and settings.mode != "read-only":
            passed, output = await self._run(settings.setup, SETUP_SECONDS, network=True)
            if not passed:
                raise HandrailError(
                    tr_both(
                        "The setup command failed:\n{output}",
                        output=clip_middle(self._conversation.redact(output), 2000),
                    )
                )
        before = await asyncio.to_thread(origin.tree_of, settings.workdir)
        result = await self.send(message, emit)
        after = await asyncio.to_thread(origin.tree_of, settings.workdir)
        removed, added = origin.changed_lines(before, after)
        if names := self._redact.names_in(added) - self._redact.names_in(removed):
            return Attempt(msgspec.structs.replace(result, status="failed", error=withheld_changes(names)))
        return Attempt(result, origin.patch(before, after))

    async def prove_since(self, commit: str, emit: Emit) -> Branch:
        workspace = self._conversation.runtime.workspace
        return self._redact.throughout(await prove_branch(self._settings, commit, Turn(emit=emit), workspace))

    async def grade(self, command: str, answer: str) -> bool:
        """Whether `command` passes, with `$ANSWER` naming a file that holds `answer`."""
        path = self._conversation.runtime.workspace.boundary.scratch / "answer"
        path.write_text(answer, "utf-8")
        script = f"export ANSWER={shlex.quote(str(path))}\n{command}"
        passed, _ = await self._run(script, self._settings.check_timeout)
        return passed

    async def _run(self, command: str, seconds: float, network: bool = False) -> tuple[bool, str]:
        """Run one of the user's own commands in the sandbox, unseen by the model."""
        grant = self._conversation.runtime.workspace.gate.standing_grant()
        grant = msgspec.structs.replace(grant, network=grant.network or network)
        jobs = self._conversation.runtime.workspace.jobs
        job = await jobs.run(command, self._settings.workdir, grant, seconds, may_stay=False)
        output = "\n".join([job.output.everything(), *hosts.notes(job.network.take_obstacles())])
        return job.exit_code == 0 and not job.timed_out, output
