"""What the bot and batches do in a conversation, with nobody to ask."""

import asyncio
import shlex
import tempfile
from collections.abc import Mapping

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
from handrail.text import hosts
from handrail.text.privacy import withheld_changes
from handrail.workspace.worktrees.origin import Origin

SETUP_SECONDS = 1800


class Outcome(msgspec.Struct, frozen=True):
    """How a task ended, and what it changed."""

    result: TurnResult
    patch: bytes = b""
    branch: Branch | None = None
    """The proof of all its commits together, if the task went on with a branch that had some."""


def conceal(conversation: Conversation, variables: Mapping[str, str]) -> None:
    """Also mask the secrets of variables that were kept out of the settings."""
    conversation.runtime.redact.add(secrets_in_table(variables))


async def send(conversation: Conversation, message: UserMessage, emit: Emit) -> TurnResult:
    """Run one turn. If `emit` raises, the turn is interrupted and the error passed on."""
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
    return conversation.runtime.redact.throughout(results[-1])


async def carry_out(conversation: Conversation, origin: Origin, message: UserMessage, emit: Emit) -> Outcome:
    """Run the set-up and one turn. The patch holds the turn's changes, and none of the set-up's.

    A patch cannot be masked, so one that adds a secret is discarded, and the attempt fails.
    """
    settings, redact = conversation.settings, conversation.runtime.redact
    if settings.setup and settings.mode != "read-only":
        passed, output = await _run(conversation, settings.setup, SETUP_SECONDS, network=True)
        if not passed:
            output = clip_middle(conversation.redact(output), 2000)
            raise HandrailError(tr_both("The setup command failed:\n{output}", output=output))
    before = await asyncio.to_thread(origin.tree_of, settings.workdir)
    result = await send(conversation, message, emit)
    after = await asyncio.to_thread(origin.tree_of, settings.workdir)
    removed, added = origin.changed_lines(before, after)
    if names := redact.names_in(added) - redact.names_in(removed):
        return Outcome(msgspec.structs.replace(result, status="failed", error=withheld_changes(names)))
    return Outcome(result, origin.patch(before, after))


async def prove_since(conversation: Conversation, commit: str, emit: Emit) -> Branch:
    workspace = conversation.runtime.workspace
    branch = await prove_branch(conversation.settings, commit, Turn(emit=emit), workspace)
    return conversation.runtime.redact.throughout(branch)


async def grade(conversation: Conversation, command: str, answer: str) -> bool:
    """Whether `command` passes, with `$ANSWER` naming a file that holds `answer`."""
    # A new file, since a command could have left a link under any name that is known beforehand.
    with tempfile.NamedTemporaryFile(
        dir=conversation.runtime.workspace.boundary.scratch, delete=False
    ) as file:
        file.write(answer.encode())
    script = f"export ANSWER={shlex.quote(file.name)}\n{command}"
    passed, _ = await _run(conversation, script, conversation.settings.check_timeout)
    return passed


async def _run(
    conversation: Conversation, command: str, seconds: float, network: bool = False
) -> tuple[bool, str]:
    """Run one of the user's own commands in the sandbox, unseen by the model."""
    grant = conversation.runtime.workspace.gate.standing_grant()
    grant = msgspec.structs.replace(grant, network=grant.network or network)
    jobs = conversation.runtime.workspace.jobs
    job = await jobs.run(command, conversation.settings.workdir, grant, seconds, may_stay=False)
    output = "\n".join([job.output.everything(), *hosts.notes(job.network.take_obstacles())])
    return job.exit_code == 0 and not job.timed_out, output
