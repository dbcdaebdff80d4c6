"""One task in a fresh copy, with nobody to ask: what the bot and batches share."""

import asyncio
import contextlib

from msgspec import Struct
from msgspec.structs import replace

from handrail.conversation.attachments import fitted
from handrail.conversation.session import Conversation
from handrail.core.errors import HandrailError
from handrail.core.events import Emit, TurnResult, discard
from handrail.core.messages import UserMessage
from handrail.core.text import clip_middle
from handrail.workspace.copies import Origin

SETUP_SECONDS = 1800


class Outcome(Struct, frozen=True):
    result: TurnResult
    patch: bytes = b""


async def attempt(
    conversation: Conversation, origin: Origin, message: UserMessage, emit: Emit = discard
) -> Outcome:
    """The patch holds the agent's changes, and none that the set-up made."""
    settings = conversation.settings
    if settings.setup and settings.mode != "read-only":
        passed, output = await run_command(conversation, settings.setup, SETUP_SECONDS, network=True)
        if not passed:
            raise HandrailError(f"The setup command failed:\n{clip_middle(output, 2000)}")
    before = await asyncio.to_thread(origin.tree_of, settings.workdir)
    async with contextlib.aclosing(conversation.send(fitted(message, conversation))) as events:
        async for event in events:
            emit(event)
    assert isinstance(event, TurnResult)
    return Outcome(event, origin.patch(before, await asyncio.to_thread(origin.tree_of, settings.workdir)))


async def run_command(
    conversation: Conversation, command: str, seconds: float, network: bool = False
) -> tuple[bool, str]:
    """Run one of the user's own commands in the sandbox, unseen by the model."""
    grant = conversation.parts.bench.guard.standing_grant()
    grant = replace(grant, network=grant.network or network)
    job = await conversation.jobs.run(command, conversation.settings.workdir, grant, seconds, may_stay=False)
    return job.exit_code == 0 and not job.timed_out, job.output.everything()
