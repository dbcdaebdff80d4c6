"""/permissions: the rules in force, and removing those that an answer stored."""

from collections.abc import Iterator
from pathlib import Path

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.updates import Menu, Option
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.settings.project import Choices
from handrail.settings.table import Settings


async def permissions(conversation: Conversation, argument: str) -> None:
    action, *rule = argument.split(maxsplit=1) or [""]
    if not action:
        _list(conversation)
    elif action.lower() == "remove" and rule:
        _remove(conversation, rule[0])
    else:
        raise SettingsError(tr("Write /permissions, or /permissions remove RULE."))


def _list(conversation: Conversation) -> None:
    settings = conversation.settings
    lines = [f"{kind:<5}  {rule}  ({origin})" for kind, rule, origin in _from_settings(settings)]
    removable = _removable(conversation)
    lines += [f"allow  {rule}  ({where})" for rule, where in removable.items()]
    conversation.show(*(lines or [tr("There are no rules, so the mode alone decides.")]))
    if removable and conversation.is_attended:
        options = []
        for rule, where in removable.items():
            command = f"/permissions remove {rule}"
            options.append(Option(rule, command, (Option(tr("Remove {rule}", rule=rule), command),), where))
        conversation.publish(Menu(tr("Remove a rule?"), tuple(options), searchable=True))


def _remove(conversation: Conversation, rule: str) -> None:
    settings = conversation.settings
    origin = next((origin for _, each, origin in _from_settings(settings) if each == rule), "")
    if rule in _removable(conversation):
        for folder in _stores(settings):
            with Choices.editing(folder) as choices:
                choices.allow = [each for each in choices.allow if each != rule]
        if rule not in settings.allow:
            conversation.runtime.workspace.gate.allowed.remove(rule)
        conversation.show(tr("Removed the rule {rule}.", rule=rule))
    elif not origin:
        raise SettingsError(tr("There is no rule {rule}. /permissions lists them.", rule=rule))
    if origin:
        raise SettingsError(
            tr(
                "The rule {rule} comes from {origin}. Remove it there, and start handrail again.",
                rule=rule,
                origin=origin,
            )
        )


def _removable(conversation: Conversation) -> dict[str, str]:
    """The rules that answers gave, each with how far it reaches."""
    settings, gate = conversation.settings, conversation.runtime.workspace.gate
    gate.load_stored_rules()
    found = {rule: tr("this conversation") for rule in gate.allowed.texts if rule not in settings.allow}
    for folder, reach in _stores(settings).items():
        found |= dict.fromkeys(Choices.load(folder).allow, reach)
    return found


def _stores(settings: Settings) -> dict[Path, str]:
    return {settings.project_dir: tr("always, in this project"), settings.home: tr("always, in all projects")}


def _from_settings(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each rule's kind and text, and the file, variable or flag that gave it."""
    for kind, rules in (("deny", settings.deny), ("ask", settings.ask), ("allow", settings.allow)):
        for rule in rules:
            origin = settings.rule_origins.get(f"{kind} {rule}", "options")
            yield (
                kind,
                rule,
                f"--{kind}" if origin == "options" else origin.removeprefix(f"{settings.workdir}/"),
            )


COMMANDS = [
    Command(
        "permissions",
        tr_later("list the allow and deny rules, or remove one"),
        permissions,
        "[remove RULE]",
        at_once=True,
    )
]
