"""/model, /effort, /mode, /plan and /check."""

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.models import efforts, offered_models
from handrail.conversation.resuming import full_model_name
from handrail.conversation.switching import set_model
from handrail.conversation.updates import Menu, Option
from handrail.core.advice import Advice, Remedy
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.core.messages import UserMessage
from handrail.llm import catalog
from handrail.settings.modes import MODES, parse_mode
from handrail.settings.project import Choices
from handrail.settings.table import DEFAULT_EFFORT
from handrail.text.conversation import PLANNING

PLAN = "plan"


async def model(conversation: Conversation, name: str) -> None:
    if len(name.split()) > 1:
        raise SettingsError(tr("A model's name is one word, such as deepseek/deepseek-flash."))
    if name:
        await set_model(conversation, full_model_name(conversation.settings, conversation.state.model, name))
    conversation.show(tr("The model is {name}.", name=conversation.state.model))
    if conversation.is_attended and not name:
        options = _options("/model", await offered_models(conversation), conversation.state.model)
        conversation.publish(Menu(tr("Use which model?"), options, searchable=True, other="/model"))


async def effort(conversation: Conversation, name: str) -> None:
    if name.lower() in (levels := (DEFAULT_EFFORT, *catalog.EFFORTS)):
        conversation.set_effort(name.lower())
    elif name:
        raise SettingsError(tr("The efforts are: {levels}.", levels=", ".join(levels)))
    wanted = conversation.runtime.effort
    if wanted is None:
        conversation.show(tr("The effort is the model's own default."))
    elif (nearest := catalog.nearest_effort(conversation.state.model, wanted)) == wanted:
        conversation.show(tr("The effort is {level}.", level=wanted))
    else:
        conversation.show(
            tr("This model has no effort {level}, so it gets {nearest}.", level=wanted, nearest=nearest)
        )
    if conversation.is_attended and not name:
        options = _options("/effort", efforts(conversation), wanted or DEFAULT_EFFORT)
        conversation.publish(Menu(tr("How hard should the model reason?"), options, searchable=True))


async def plan(conversation: Conversation, task: str) -> None:
    conversation.set_planning(bool(task) or not conversation.state.planning)
    if task:
        conversation.send(UserMessage(task), mentions=True, first=True)
    else:
        await mode(conversation, "")


def _options(command: str, names: list[str], current: str) -> tuple[Option, ...]:
    return tuple(
        Option(name, f"{command} {name}", about=tr("in use") if name == current else "") for name in names
    )


def offered_modes() -> dict[str, str]:
    """What a picker lists, which has planning among the modes."""
    modes = {str(name): tr(about) for name, about in MODES.items()}
    return {PLAN: tr("nothing is changed until you approve a plan"), **modes}


def choose_mode(conversation: Conversation, name: str) -> None:
    if name.lower() == PLAN:
        conversation.set_planning(True)
    else:
        conversation.set_mode(parse_mode(name))


async def mode(conversation: Conversation, name: str) -> None:
    if name:
        choose_mode(conversation, name)
    if conversation.state.planning:
        conversation.show(tr(PLANNING))
        return
    current = conversation.runtime.workspace.gate.chosen_mode
    conversation.show(tr("Mode {mode}: {about}.", mode=current, about=tr(MODES[current])))


async def check(conversation: Conversation, command: str) -> None:
    settings = conversation.settings
    if command and settings.check:
        cause = tr("The check is one of the settings, so /check cannot change it.")
        remedies = () if command.lower() == "off" else (Remedy("check", command),)
        raise SettingsError(Advice(cause, tr("Change it there, or with --check or /set check."), remedies))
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
    Command("effort", tr_later("show or change how hard the model reasons"), effort, "[LEVEL]", at_once=True),
    Command("plan", tr_later("plan read-only, and carry it out once you approve"), plan, "[TASK]"),
    Command("mode", tr_later("show or change the mode"), mode, f"[{'|'.join(MODES)}]", at_once=True),
]
