"""The slash commands. They return what to show or do next, and the shell does the drawing."""

import asyncio
import re
from typing import Literal, get_args

from msgspec import Struct

from handrail.conversation import records
from handrail.conversation.session import Conversation
from handrail.core.errors import HandrailError
from handrail.core.events import Direction, Loaded
from handrail.core.messages import UserMessage
from handrail.safety.modes import MODES
from handrail.settings.table import Mode
from handrail.text import wording
from handrail.text.undo import undo_lines
from handrail.workspace.checkpoints.history import Checkpoints

HELP = {
    "help": "list the commands",
    "clear": "start a new conversation (also /reset)",
    "history": "show this conversation so far",
    "resume": "go on with another conversation: /resume [ID]",
    "model": "show or change the model: /model [NAME]",
    "mode": "show or change the mode: /mode [read-only|ask|auto|full]",
    "diff": "show what the last turn changed",
    "undo": "take back the last turn's changes: /undo [--force]",
    "redo": "make them again: /redo [--force]",
    "compact": "summarise the conversation to free the window",
    "cost": "show tokens and money",
    "jobs": "list running commands: /jobs [stop N]",
    "memory": "list facts: /memory [add TEXT|search TEXT|forget ID]",
    "skills": "list the skills; /NAME uses one",
    "init": "draft AGENTS.md and find the check",
    "exit": "leave (also /quit)",
}
OTHER_NAMES = {"reset": "clear", "quit": "exit"}
INIT = (
    "Look at this project and write a short AGENTS.md for coding agents, or improve the one it has: what the "
    "project is, its layout, how to set up, build and test it, and conventions that are not obvious. Name the "
    "one command that best checks a change, and run it to see that it works."
)


class Reply(Struct, frozen=True):
    text: str = ""
    is_diff: bool = False
    then: Literal["", "send", "compact", "new", "resume", "exit"] = ""
    message: UserMessage | None = None
    conversation: str = ""
    """For "resume"; empty if the user has yet to pick one."""


def is_command(line: str) -> bool:
    """A message may well start with a path, such as /etc/hosts."""
    return bool(re.match(r"/[\w:-]+(\s|$)", line))


class Commands:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._settings = conversation.settings
        self._library = conversation.parts.skills

    def all(self) -> dict[str, str]:
        return {skill.name: skill.description[:70] for skill in self._library.all()} | HELP

    async def run(self, line: str) -> Reply:
        """A mistake raises `HandrailError`."""
        typed, *rest = line[1:].split(maxsplit=1)
        name, argument = OTHER_NAMES.get(typed.lower(), typed.lower()), "".join(rest).strip()
        if name in HELP:
            reply: Reply | str = await getattr(self, f"_{name}")(argument)
            return Reply(reply) if isinstance(reply, str) else reply
        if name not in map(str.lower, self.all()):
            raise HandrailError(f"There is no command or skill named /{typed}. /help lists them.")
        self._library.observe(Loaded("skill", name))
        return Reply(then="send", message=UserMessage(argument or line, notes=(self._library.load(name),)))

    async def _help(self, _: str) -> str:
        return "\n".join(f"/{name:<8} {about}" for name, about in HELP.items())

    async def _clear(self, _: str) -> Reply:
        return Reply("A new conversation.", then="new")

    async def _history(self, _: str) -> str:
        return "\n".join(records.outline(self._conversation.stored())) or "Nothing has been said yet."

    async def _resume(self, id: str) -> Reply:
        return Reply(then="resume", conversation=id)

    async def _model(self, name: str) -> str:
        if name:
            await self._conversation.set_model(name)
        return f"The model is {self._conversation.started.model}."

    async def _mode(self, name: str) -> str:
        if name.lower() in get_args(Mode):
            self._conversation.set_mode(name.lower())  # type: ignore[arg-type]
        elif name:
            raise HandrailError(f"The modes are: {', '.join(MODES)}.")
        return next(
            f"Mode {mode}: {about}."
            for mode, about in MODES.items()
            if mode == self._conversation.started.mode
        )

    async def _diff(self, _: str) -> Reply:
        files = await asyncio.to_thread(Checkpoints(self._settings).diff)
        return Reply("".join(files.values()), is_diff=True) if files else Reply(records.NO_CHANGES)

    async def _undo(self, argument: str) -> str:
        return await self._move("undo", argument)

    async def _redo(self, argument: str) -> str:
        return await self._move("redo", argument)

    async def _move(self, direction: Direction, argument: str) -> str:
        if argument not in ("", "--force"):
            raise HandrailError(f"/{direction} takes only --force, and works on one whole turn.")
        checkpoints = Checkpoints(self._settings)
        move = checkpoints.undo if direction == "undo" else checkpoints.redo
        return "\n".join(undo_lines(await asyncio.to_thread(move, force=bool(argument))))

    async def _compact(self, _: str) -> Reply:
        return (
            Reply(then="compact")
            if self._conversation.agent.messages
            else Reply("There is nothing to compact.")
        )

    async def _cost(self, _: str) -> str:
        spending, used = self._conversation.spending, self._conversation.context_used
        return f"This conversation: {wording.spent(spending.usage, spending.cost_usd)}. The window is {used:.0%} full."

    async def _jobs(self, argument: str) -> str:
        if found := re.fullmatch(r"stop (\d{1,6})", argument):
            await self._conversation.jobs.get(int(found[1])).stop()
        elif argument:
            raise HandrailError("Write /jobs, or /jobs stop N.")
        return self._conversation.jobs.listing()

    async def _memory(self, argument: str) -> str:
        action, _, text = argument.partition(" ")
        return await asyncio.to_thread(
            records.manage_memory, self._conversation.parts.memory, action or "list", text
        )

    async def _skills(self, _: str) -> str:
        lines = [f"/{skill.name}  {skill.description}" for skill in self._library.all()]
        return "\n".join(lines) or "There are no skills. Put Markdown files in .agents/skills."

    async def _init(self, _: str) -> Reply:
        return Reply(then="send", message=UserMessage(INIT))

    async def _exit(self, _: str) -> Reply:
        return Reply(then="exit")
