"""One task: the answer on stdout, and all else on stderr."""

import asyncio
import contextlib
import os
import select
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from handrail.conversation import wording
from handrail.conversation.attachments import compose, fitted
from handrail.conversation.session import Conversation
from handrail.core.approval import Approve, nobody
from handrail.core.decoding import decode
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import Compacted, Event, ToolOutput, ToolStarted, Transient, TurnResult
from handrail.core.messages import AssistantMessage, Image, ToolResult, UserMessage
from handrail.settings.table import Settings
from handrail.shells.cli.printing import answer, say
from handrail.workspace.pictures import load_picture

EXIT_CODES = {"done": 0, "failed": 1, "limit": 3, "checks_failed": 4, "interrupted": 130}
FIRST_BYTE_SECONDS = 2
MAX_PIPED_BYTES = 50_000_000
UNPRINTED_FIELDS = {"replay", "images", "messages"}


def pictures(paths: Sequence[Path]) -> list[Image]:
    try:
        return [load_picture(path) for path in paths]
    except HandrailError as error:
        raise SettingsError(str(error)) from None


def opening(task: str, images: Sequence[Path], settings: Settings) -> UserMessage:
    """The task, with whatever was piped in. With no task, what was piped in is the task."""
    piped = _piped(patient=not task.strip(), encodings=settings.encodings)
    if not task.strip():
        task, piped = piped, ""
    if not task.strip():
        raise SettingsError('There is no task. Write: handrail "TASK", or run handrail in a terminal.')
    message = compose(task, settings, pictures(images))
    return msgspec.structs.replace(
        message, notes=(*message.notes, *[f"Piped in:\n{piped}"] * bool(piped.strip()))
    )


def _piped(patient: bool, encodings: Sequence[str]) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    data = bytearray()
    while select.select([0], [], [], None if patient or data else FIRST_BYTE_SECONDS)[0]:
        if not (chunk := os.read(0, 1 << 20)):
            return decode(bytes(data), encodings).text if data else ""
        data += chunk
        if len(data) > MAX_PIPED_BYTES:
            raise SettingsError("Over 50 MB was piped in. Name the file in the task instead.")
    say(f"Nothing came on stdin in {FIRST_BYTE_SECONDS} s, so the task goes on without it.")
    return ""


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


def print_progress(event: Event) -> None:
    match event:
        case ToolStarted(call):
            say(f"⏺ {call.title}")
        case ToolOutput(_, text):
            say("\n".join(f"  {line[:300]}" for line in text.splitlines()[-10:]))
        case ToolResult(ok=False) if not event.output.startswith("Denied"):
            lines = event.output.splitlines()
            say(f"  ✗ {next((line for line in lines[::-1] if line.startswith('[exit')), lines[0])[:300]}")
        case AssistantMessage(text) if event.tool_calls and text.strip():
            say(text.strip())
        case _ if remark := wording.remark(event):
            say(remark)
