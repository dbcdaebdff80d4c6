"""One task: the answer on stdout, and all else on stderr."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from handrail.conversation.attachments import compose, fitted
from handrail.conversation.session import Conversation
from handrail.core.approval import Approve, nobody
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import EXIT_CODES, Compacted, Event, Transient, TurnResult
from handrail.core.messages import Image, UserMessage
from handrail.settings.table import Settings
from handrail.shells.oneshot.piped import read_piped
from handrail.text import wording
from handrail.text.printing import answer, print_progress, say
from handrail.workspace.pictures import load_picture

UNPRINTED_FIELDS = {"replay", "images", "messages"}


def pictures(paths: Sequence[Path]) -> list[Image]:
    try:
        return [load_picture(path) for path in paths]
    except HandrailError as error:
        raise SettingsError(str(error)) from None


def opening(task: str, images: Sequence[Path], settings: Settings) -> UserMessage:
    """The task, with whatever was piped in. With no task, what was piped in is the task."""
    piped = read_piped(patient=not task.strip(), encodings=settings.encodings)
    if not task.strip():
        task, piped = piped, ""
    if not task.strip():
        raise SettingsError('There is no task. Write: handrail "TASK", or run handrail in a terminal.')
    message = compose(task, settings, pictures(images))
    return msgspec.structs.replace(
        message, notes=(*message.notes, *[f"Piped in:\n{piped}"] * bool(piped.strip()))
    )


def main(
    settings: Settings,
    message: UserMessage,
    resume: str | None,
    can_ask: bool,
    as_json: bool,
    output: Path | None,
) -> int:
    if output and not os.access(output if output.exists() else output.absolute().parent, os.W_OK):
        raise SettingsError(f"The answer cannot be written to {output}.")
    approve: Approve = nobody
    if can_ask:
        from handrail.shells.terminal.approval import ask

        approve = ask
    conversation = Conversation(settings, approve, resume)
    if settings.model == "local":
        from handrail.llm import embedded

        embedded.download(settings)
    return asyncio.run(_work(conversation, fitted(message, conversation), can_ask, as_json, output))


async def _work(
    conversation: Conversation, message: UserMessage, can_ask: bool, as_json: bool, output: Path | None
) -> int:
    stopped, show = asyncio.Event(), _print_json if as_json else print_progress

    def stop() -> None:
        stopped.set()
        conversation.agent.interrupt()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
    async with conversation, contextlib.aclosing(conversation.send(message)) as events:
        show(conversation.started)
        for notice in conversation.warnings():
            show(notice)
        async for event in events:
            show(event)
        assert isinstance(event, TurnResult)
        if output and (event.answer or event.status == "done"):
            output.write_text(event.answer + "\n", "utf-8")
        elif event.answer and not as_json:
            answer(event.answer)
        account = map(wording.denial, event.denied) if as_json else wording.receipt(event, "`handrail undo`")
        for line in filter(None, [*account, wording.ending(event)]):
            say(line)
        await _see_jobs_out(conversation, stopped, can_ask)
    return EXIT_CODES[event.status]


async def _see_jobs_out(conversation: Conversation, stopped: asyncio.Event, can_wait: bool) -> None:
    if not (jobs := conversation.jobs.running()):
        return
    urls = ", ".join(url for job in jobs for url in job.urls)
    if conversation.settings.keep_jobs:
        say(f"Left running: {urls or f'{len(jobs)} job(s)'}.")
    elif urls and can_wait and not stopped.is_set():
        say(f"Serving at {urls}. Ctrl+C stops it.")
        await stopped.wait()
    else:
        say(
            f"The {f'server at {urls}' if urls else 'job that was still running'} was stopped; --keep-jobs keeps it."
        )


def _print_json(event: Event) -> None:
    if not isinstance(event, Transient):
        shown = (
            Compacted((), event.tokens_before, event.tokens_after) if isinstance(event, Compacted) else event
        )
        fields = {
            name: value for name, value in msgspec.to_builtins(shown).items() if name not in UNPRINTED_FIELDS
        }
        sys.stdout.buffer.write(msgspec.json.encode(fields) + b"\n")
        sys.stdout.buffer.flush()
