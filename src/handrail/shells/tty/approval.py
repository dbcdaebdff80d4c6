"""Asking on a terminal that has no live screen: a one-shot run, or a dumb terminal."""

import asyncio
import contextlib
import os
import sys
import termios
import tty
import unicodedata

from handrail.core.approval import Answer, Question
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.shells.tty.programs import edit
from handrail.shells.tty.styles import choices, question_card

PAUSE_SECONDS = 0.4


def answers(question: Question) -> dict[str, Answer]:
    """The keys that answer the question at once."""
    keys = {"y": Answer(True), "n": Answer(False)}
    if question.always:
        keys["a"] = Answer(True, always=True)
    if question.everywhere:
        keys["g"] = Answer(True, always=True, everywhere=True)
    if question.kind == "plan":
        keys["e"] = Answer(False, edited=question.detail)
    return keys


def as_key(typed: str) -> str:
    """The key that is meant, also by a capital or by an input method's full-width letter."""
    return unicodedata.normalize("NFKC", typed).lower()


async def read_input() -> str:
    """What the terminal has ready: a key or a line, by its mode. Empty at the end of input."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 1 << 16).decode(sys.stdin.encoding, "replace")


async def _edit_plan(plan: str) -> Answer:
    try:
        plan = await asyncio.to_thread(edit, plan)
        print(printable(plan), file=sys.stderr, flush=True)
    except HandrailError as error:
        print(printable(tr(str(error))), file=sys.stderr, flush=True)
    return Answer(False, edited=plan)


async def ask(question: Question) -> Answer:
    print(*question_card(question), choices(question), sep="\n", file=sys.stderr, flush=True)
    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        key, keys = "?", [*answers(question), "t", ""]
        while key not in keys:
            # Whatever is typed before a pause was not meant as an answer.
            with contextlib.suppress(TimeoutError):
                while await asyncio.wait_for(read_input(), PAUSE_SECONDS):
                    pass
            key = as_key(await read_input()).strip("\x04")
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
    if key == "e":
        return await _edit_plan(question.detail)
    if key != "t":
        return answers(question)[key or "n"]
    print(tr("What should it do instead? "), end="", file=sys.stderr, flush=True)
    return Answer(False, advice=(await read_input()).strip())
