"""Checks what the command line asks for, and loads what runs it."""

import asyncio
import contextlib
import gc
import importlib
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail.conversation.inbox import is_message
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.messages import Image
from handrail.llm.endpoint import resolve
from handrail.settings.proxies import proxy_for
from handrail.settings.table import Settings
from handrail.shells.oneshot.piped import read_piped


class Task(Struct, frozen=True):
    """What the command line asks for. With `is_literal`, `text` is never a command."""

    text: str
    images: list[Image]
    is_literal: bool
    resume: str | None
    fork: bool
    can_ask: bool
    as_json: bool
    output: Path | None


def main(settings: Settings, task: Task) -> int:
    output = task.output
    if output and not os.access(output if output.exists() else output.absolute().parent, os.W_OK):
        raise SettingsError(tr("The answer cannot be written to {output}.", output=output))
    piped = read_piped(patient=not task.text.strip(), encodings=settings.encodings)
    if not task.text.strip():  # what is piped in may come from anywhere
        task, piped = replace(task, text=piped, is_literal=True), ""
    if not task.text.strip():
        raise SettingsError(tr('There is no task. Write: handrail "TASK", or run handrail in a terminal.'))
    notes = (f"Piped in:\n{piped}",) if piped.strip() else ()
    return asyncio.run(_launch(settings, task, notes))


async def _launch(settings: Settings, task: Task, notes: tuple[str, ...]) -> int:
    """Run the task. A handshake with the provider overlaps the imports."""
    async with contextlib.AsyncExitStack() as stack:
        if url := _direct_https_url(settings, task):
            from handrail.llm.connection import address
            from handrail.llm.handshake import early_handshake

            await stack.enter_async_context(early_handshake(address(url).origin))
            await asyncio.to_thread(importlib.import_module, "handrail.shells.oneshot.runner")
        from handrail.shells.oneshot.runner import OneShot

        gc.freeze()  # what was imported lives for good, and searching it for garbage would delay the first request
        return await OneShot(settings, task).run(notes)


def _direct_https_url(settings: Settings, task: Task) -> str | None:
    """Where the first request will go, if that is certain, and it goes by HTTPS with no proxy."""
    if task.resume is not None or not (task.is_literal or is_message(task.text)):
        return None
    url = resolve(settings).url
    if url.startswith("https:") and not proxy_for(url, settings.environ):
        return url
    return None
