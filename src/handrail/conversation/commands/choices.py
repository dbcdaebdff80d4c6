"""/model and /mode."""

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.resuming import full_model_name
from handrail.core.errors import SettingsError
from handrail.settings.modes import MODES, parse_mode
from handrail.text import commands as says


async def model(conversation: Conversation, name: str) -> None:
    if len(name.split()) > 1:
        raise SettingsError("A model's name is one word, such as deepseek/deepseek-flash.")
    if name:
        await conversation.set_model(full_model_name(conversation.settings, conversation.state.model, name))
    conversation.show(says.model_is(conversation.state.model))


async def mode(conversation: Conversation, name: str) -> None:
    if name:
        conversation.set_mode(parse_mode(name))
    current = conversation.runtime.workspace.gate.mode
    conversation.show(says.mode_is(current, MODES[current]))


COMMANDS = [
    Command("model", "show or change the model", model, "[NAME]"),
    Command("mode", "show or change the mode", mode, f"[{'|'.join(MODES)}]", at_once=True),
]
