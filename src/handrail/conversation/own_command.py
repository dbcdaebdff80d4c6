"""`!command`: the user runs something themselves, and the model hears of it with the next message."""

import asyncio
from typing import TYPE_CHECKING

from handrail.conversation.inbox import Typed
from handrail.conversation.updates import Progress
from handrail.core.access import Grant
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import OwnCommand
from handrail.core.language import tr
from handrail.core.text import continued

if TYPE_CHECKING:
    from handrail.conversation.conversation import Conversation

SECONDS = 600
KEPT_WHEN_STOPPED = 8000
INTERRUPTED = 130


async def run_own_command(conversation: "Conversation", typed: Typed) -> None:
    """Run it as in the user's shell. With no user present, the text may be anyone's, so it gets the sandbox."""
    command = typed.text.removeprefix("!")
    if typed.images or typed.notes:
        raise SettingsError(tr("A !command takes no attachment or piped input."))
    if not command.strip():
        raise HandrailError(tr("Write a command after the !, such as !git status."))
    runtime, tail = conversation.runtime, ""
    jobs, grant = runtime.workspace.jobs, Grant(sandboxed=False, passes_rules=True)
    if not conversation.is_attended:
        grant = _unattended_grant(conversation)

    def show(text: str) -> None:
        nonlocal tail
        tail = continued(tail, text)[-KEPT_WHEN_STOPPED:]
        conversation.publish(Progress(text))

    try:
        job = await jobs.run(command, conversation.settings.workdir, grant, SECONDS, show)
    except asyncio.CancelledError:
        output = f"[… the start was left out …]\n{tail}" if len(tail) == KEPT_WHEN_STOPPED else tail
        conversation.record(OwnCommand(command, runtime.redact(output.strip("\n")), INTERRUPTED))
        raise
    awaits_input = job.awaits_input
    if awaits_input:
        await job.stop()
        jobs.reported(job)
    conversation.record(OwnCommand(command, runtime.redact(job.output.take_new()), job.exit_code, job.id))
    if awaits_input:
        raise HandrailError(tr("It waited for input, which a !command cannot get, so it was stopped."))


def _unattended_grant(conversation: "Conversation") -> Grant:
    workspace = conversation.runtime.workspace
    grant = workspace.gate.standing_grant()
    if grant.sandboxed and workspace.sandbox.name == "none":
        raise HandrailError(tr("With no terminal a !command runs only in the sandbox, and there is none."))
    return grant
