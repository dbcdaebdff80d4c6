"""/model, /mode and /check."""

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.resuming import full_model_name
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.settings.modes import MODES, parse_mode
from handrail.settings.project import Choices
from handrail.text import commands as says


async def model(conversation: Conversation, name: str) -> None:
    if len(name.split()) > 1:
        raise SettingsError(tr("A model's name is one word, such as deepseek/deepseek-flash."))
    if name:
        await conversation.set_model(full_model_name(conversation.settings, conversation.state.model, name))
    conversation.show(says.model_is(conversation.state.model))


async def mode(conversation: Conversation, name: str) -> None:
    if name:
        conversation.set_mode(parse_mode(name))
    current = conversation.runtime.workspace.gate.mode
    conversation.show(says.mode_is(current, MODES[current]))


async def check(conversation: Conversation, command: str) -> None:
    settings = conversation.settings
    if command and settings.check:
        raise SettingsError(tr("The check is set by --check or in the settings, so change it there."))
    if command:
        with Choices.editing(settings.project_dir) as choices:
            choices.check = "" if command.lower() == "off" else command
    if current := ", ".join(settings.check) or Choices.load(settings.project_dir).check:
        conversation.show(tr("After each change, this check runs: {command}", command=current))
    else:
        conversation.show(tr("This project has no check."))


COMMANDS = [
    Command("check", tr_later("show or choose the project's check"), check, "[COMMAND|off]", at_once=True),
    Command("model", tr_later("show or change the model"), model, "[NAME]"),
    Command("mode", tr_later("show or change the mode"), mode, f"[{'|'.join(MODES)}]", at_once=True),
]
