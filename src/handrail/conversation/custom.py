"""Starting a command or skill of the user's."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.build import Runtime
from handrail.conversation.inbox import Typed
from handrail.conversation.mentions import attach_mentions
from handrail.core.advice import Advice
from handrail.core.approval import Question
from handrail.core.events import Loaded, Notice, TurnResult
from handrail.core.hooks import Hook
from handrail.core.language import tr
from handrail.core.messages import ToolCall, UserMessage
from handrail.core.text import encodable
from handrail.core.turn import Turn, new_id
from handrail.knowledge import templates
from handrail.knowledge.skills import Skill, Skills
from handrail.safety.boundary import Boundary
from handrail.safety.places import users_helpers
from handrail.settings.foreign.permissions import listed, translate
from handrail.settings.project import Choices
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.conversation.conversation import Conversation


async def start(conversation: "Conversation", skill: Skill, typed: Typed, argument: str) -> None:
    """Send what was typed, with the skill's text and the files that either mentions."""
    settings, runtime = conversation.settings, conversation.runtime
    variables = {
        "CLAUDE_SKILL_DIR": encodable(str(skill.path.parent)),
        "CLAUDE_PROJECT_DIR": encodable(str(settings.workdir)),
        "CLAUDE_SESSION_ID": conversation.id,
    }
    pieces = templates.fill(skill, argument, variables)
    is_trusted = await _is_trusted(conversation, skill)
    if not skill.is_projects:
        for path in users_helpers(skill.body, settings.user_home):
            runtime.workspace.boundary.allow_reading(path)
    words = "".join(piece.text for piece in pieces if not piece.is_shell)
    attached = attach_mentions(
        UserMessage(f"{typed.text}\n\n{words}", typed.images, typed.notes),
        runtime.workspace,
        settings.encodings,
        conversation.record,
    )
    conversation.send(replace(attached, text=typed.text), first=True)
    runtime.skills.started = _Started(runtime, skill, pieces, is_trusted)


def hand_on(own: Runtime, other: Runtime) -> None:
    """Have `other`, which does the turn in a copy, start the same command."""
    if isinstance(started := own.skills.started, _Started):
        other.skills.started = started.again(other)


def trust_commands(settings: Settings, *, revoke: bool = False) -> list[str]:
    """Accept the project's commands and skills as they are now, and name those that needed it."""
    skills = [] if revoke else _with_powers(settings)
    with Choices.editing(settings.project_dir) as choices:
        choices.commands = list(map(templates.fingerprint, skills))
    return [f"/{skill.name}" for skill in skills]


def untrusted_commands(settings: Settings) -> list[str]:
    """The project's commands and skills that would ask before they run, each with what it wants."""
    trusted = Choices.load(settings.project_dir).commands
    return [
        f"/{skill.name}: {templates.powers(skill)}"
        for skill in _with_powers(settings)
        if templates.fingerprint(skill) not in trusted
    ]


def _with_powers(settings: Settings) -> list[Skill]:
    return list(filter(templates.powers, Skills(settings, Boundary(settings)).all()))


async def _is_trusted(conversation: "Conversation", skill: Skill) -> bool:
    settings, mark = conversation.settings, templates.fingerprint(skill)
    powers = templates.powers(skill)
    if not powers or settings.trusts_all or mark in Choices.load(settings.project_dir).commands:
        return True
    reason = tr("This project's command wants to run shell commands, or to use tools unasked.")
    answer = await conversation.ask(Question(f"/{skill.name}", reason, powers, always=f"/{skill.name}"))
    if answer.allowed and answer.always:
        with Choices.editing(settings.project_dir) as choices:
            choices.commands.append(mark)
    if not answer.allowed:
        cause = tr("/{name} runs without its inline shell and allowed-tools.", name=skill.name)
        how = tr("To change that, run `handrail trust` or /trust, or pass --trust.")
        conversation.record(Notice.advising(Advice(cause, how)))
    return answer.allowed


class _Started(Hook):
    """The skill's part in its turn. Inline shell runs there, so the gate and the checkpoint hold for it."""

    def __init__(
        self, runtime: Runtime, skill: Skill, pieces: list[templates.Piece], is_trusted: bool
    ) -> None:
        self._runtime = runtime
        self._skill = skill
        self._pieces = pieces
        self._is_trusted = is_trusted

    def again(self, runtime: Runtime) -> "_Started":
        return _Started(runtime, self._skill, self._pieces, self._is_trusted)

    async def before_step(self, turn: Turn) -> Sequence[str]:
        skill, pieces, self._pieces = self._skill, self._pieces, []
        if not pieces:
            return ()
        if self._is_trusted:
            self._runtime.workspace.gate.allow_for_turn(_allowed_rules(skill))
        body = "".join([await self._output(text, turn) if is_shell else text for text, is_shell in pieces])
        note = self._runtime.skills.as_note(skill, body)
        if not skill.is_command:
            turn.emit(Loaded("skill", skill.name, note))
        return [note]

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        self._runtime.workspace.gate.allow_for_turn(())
        return result

    async def _output(self, command: str, turn: Turn) -> str:
        if not self._is_trusted:
            return f"[`{command}` was not run.]"
        tools = self._runtime.agent.tools
        call = ToolCall(new_id(), "bash", {"command": command})
        turn.emit(Notice(f"!{command}"))
        result = await tools.run(call, turn, tools.hooks)
        return result.output.removesuffix("[exit code 0]").rstrip("\n")


def _allowed_rules(skill: Skill) -> list[str]:
    rules: list[str] = []
    for text in listed(skill.fields.get("allowed-tools", "")):
        with contextlib.suppress(ValueError):  # `doctor` names it
            rules += translate(text, allows=True)
    return rules
