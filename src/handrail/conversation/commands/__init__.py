"""The registry of slash commands. The user's own commands and skills are called alike."""

from handrail.conversation.commands import (
    attempts,
    changes,
    checkpoints,
    choices,
    conversations,
    knowledge,
    permissions,
    review,
    rewinding,
    servers,
    settings,
    status,
    worktrees,
)
from handrail.conversation.commands.command import Command, first_word
from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import Typed
from handrail.core.errors import SettingsError
from handrail.core.events import Notice
from handrail.core.language import tr, tr_later
from handrail.knowledge.skills import Skill

REPLACEABLE = ("init", "plan", "review")
"""These only ask the model for something, so a command of the user's may take their name."""


async def _help(conversation: Conversation, name: str) -> None:
    commands = COMMANDS
    if name and not (commands := [each for each in COMMANDS if each is _find(name.removeprefix("/"))]):
        raise SettingsError(tr("There is no command named {name}. /help lists them.", name=name))
    width = max(len(command.name) for command in commands)
    conversation.show(*(f"/{command.name:<{width}} {command.help}" for command in commands))


COMMANDS = [
    Command("help", tr_later("list the commands"), _help, "[NAME]", at_once=True),
    *conversations.COMMANDS,
    *rewinding.COMMANDS,
    *choices.COMMANDS,
    *permissions.COMMANDS,
    *settings.COMMANDS,
    *review.COMMANDS,
    *changes.COMMANDS,
    *attempts.COMMANDS,
    *checkpoints.COMMANDS,
    *worktrees.COMMANDS,
    *status.COMMANDS,
    *knowledge.COMMANDS,
    *servers.COMMANDS,
]


def describe_commands(conversation: Conversation) -> dict[str, str]:
    """Every command and skill by name, with its help."""
    described = {command.name: command.help for command in COMMANDS}
    for skill in conversation.runtime.skills.all():
        hint = skill.fields.get("argument-hint", "")
        described[_typed_name(skill)] = f"{hint} {skill.description[:70]}".strip()
    return described


def _typed_name(skill: Skill) -> str:
    if (command := _find(skill.name)) and command.name not in REPLACEABLE:
        return f"{'project' if skill.is_projects else 'user'}:{skill.name}"
    return skill.name


def is_known(conversation: Conversation, line: str) -> bool:
    """Whether the slash command that starts the line exists."""
    name, _ = first_word(line[1:])
    return bool(_find(name) or conversation.runtime.skills.find(name))


def runs_at_once(line: str) -> bool:
    command = _find(first_word(line[1:])[0])
    return bool(command and command.at_once)


async def run_command(conversation: Conversation, typed: Typed) -> None:
    name, argument = first_word(typed.text[1:])
    command, skills = _find(name), conversation.runtime.skills
    if (not command or command.name in REPLACEABLE) and (skill := skills.find(name)):
        from handrail.conversation.custom import start

        await conversation.until_interrupted(start(conversation, skill, typed, argument))
    elif command:
        if argument and not command.usage:
            raise SettingsError(tr("/{name} takes no argument.", name=command.name))
        if typed.images or typed.notes:
            raise SettingsError(tr("/{name} takes no attachment or piped input.", name=command.name))
        if skill := skills.find(name):
            text = tr(
                "/{name} is handrail's own. For yours, type /{other}.", name=name, other=_typed_name(skill)
            )
            conversation.record(Notice(text))
        await command.run(conversation, argument)
    else:
        skills.documents.report(conversation.record)
        raise SettingsError(tr("There is no command or skill named /{name}. /help lists them.", name=name))


def _find(name: str) -> Command | None:
    return next((command for command in COMMANDS if name.lower() in (command.name, *command.aliases)), None)
