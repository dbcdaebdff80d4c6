"""/permissions: the rules in force, adding and removing allow rules, and exempting programs from one."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

from handrail.conversation.commands.command import Command, first_word
from handrail.conversation.conversation import Conversation
from handrail.conversation.updates import Menu, Option
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.safety.losses import NO_CHECKPOINT
from handrail.settings.path_rules import binding_rules, path_rules, same_rules, source_of
from handrail.settings.project import Choices
from handrail.settings.rules import KINDS, Rule, check_pattern, parse_rule
from handrail.settings.table import Settings


async def permissions(conversation: Conversation, argument: str) -> None:
    action, rule = first_word(argument)
    rule = rule.strip("'\"")
    if not action:
        _list(conversation)
    elif action.lower() == "remove" and rule:
        _remove(conversation, rule)
    elif action.lower() == "allow" and rule:
        _allow(conversation, rule)
    elif action.lower() == "exempt" and rule:
        _exempt(conversation, rule)
    else:
        raise SettingsError(tr("Write /permissions, or /permissions allow, remove or exempt with a rule."))


def _list(conversation: Conversation) -> None:
    settings = conversation.settings
    lines = [f"{kind:<5}  {rule}  ({origin})" for kind, rule, origin in _from_settings(settings)]
    removable = _removable(conversation)
    lines += [f"allow  {rule}  ({where})" for rule, where in removable.items()]
    binding = binding_rules(settings)
    lines += [
        tr("Programs may pass the deny rule {rule}.", rule=rule)
        for rule in path_rules(settings)
        if rule not in binding
    ]
    conversation.show(*(lines or [tr("There are no rules, so the mode alone decides.")]))
    if removable and conversation.is_attended:
        options = []
        for rule, where in removable.items():
            command = f"/permissions remove {rule}"
            options.append(Option(rule, command, (Option(tr("Remove {rule}", rule=rule), command),), where))
        conversation.publish(Menu(tr("Remove a rule?"), tuple(options), searchable=True))


def _allow(conversation: Conversation, text: str) -> None:
    try:
        rule = parse_rule(text)
        _require_match(conversation, rule)
    except ValueError as error:
        raise SettingsError(tr("That is not a rule: {error}", error=error)) from None
    with Choices.editing(conversation.settings.project_dir) as choices:
        choices.allow = list(dict.fromkeys([*choices.allow, rule.text]))
    conversation.runtime.workspace.gate.decider.load_stored_rules()
    conversation.show(
        tr(
            "In this project, {rule} is now allowed. /permissions remove {rule} takes this back.",
            rule=rule.text,
        )
    )


def _require_match(conversation: Conversation, rule: Rule) -> None:
    """Raise `ValueError` for a rule that names no tool, or whose pattern would miss what is meant."""
    if rule.pattern is None:
        names = {NO_CHECKPOINT, *KINDS, *(tool.name for tool in conversation.runtime.agent.tools)}
        if not (rule.kind.startswith("mcp__") or fnmatch.filter(names, rule.kind)):  # servers connect late
            raise ValueError(
                tr("no tool is named {name}. For a command, write bash({name} *).", name=rule.text)
            )
    elif not os.path.lexists(re.sub(r"\\([][*?\\])", r"\1", rule.pattern)):  # a real name may hold anything
        check_pattern(rule)


def _exempt(conversation: Conversation, text: str) -> None:
    settings, rules = conversation.settings, []
    with contextlib.suppress(ValueError):
        rules = same_rules(settings, text)
    if not rules:
        raise SettingsError(
            tr("{rule} is not a deny rule on a path. /permissions lists the rules.", rule=text)
        )
    with Choices.editing(settings.project_dir) as choices:
        choices.exempt = list(dict.fromkeys([*choices.exempt, *rules]))
    conversation.show(
        tr(
            "In this project, programs may now pass {rule}. It still binds the file tools, and a command "
            "that names the path. /permissions remove {rule} takes this back.",
            rule=rules[0],
        )
    )


def _remove(conversation: Conversation, rule: str) -> None:
    settings = conversation.settings
    if rule in Choices.load(settings.project_dir).exempt:
        with Choices.editing(settings.project_dir) as choices:
            choices.exempt = [each for each in choices.exempt if each != rule]
        conversation.show(tr("Removed the exemption from {rule}.", rule=rule))
        return
    origin = next((origin for _, each, origin in _from_settings(settings) if each == rule), "")
    if rule in _removable(conversation):
        for folder in _stores(settings):
            with Choices.editing(folder) as choices:
                choices.allow = [each for each in choices.allow if each != rule]
        if rule not in settings.allow:
            conversation.runtime.workspace.gate.decider.allow.remove(rule)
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
    gate.decider.load_stored_rules()
    found = dict.fromkeys(gate.decider.unstored_rules, tr("this conversation"))
    for folder, reach in _stores(settings).items():
        found |= dict.fromkeys(Choices.load(folder).allow, reach)
    return found


def _stores(settings: Settings) -> dict[Path, str]:
    return {settings.project_dir: tr("always, in this project"), settings.home: tr("always, in all projects")}


def _from_settings(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each rule's kind and text, and the file, variable or flag that gave it."""
    for kind, rules in (("deny", settings.deny), ("ask", settings.ask), ("allow", settings.allow)):
        yield from ((kind, rule, source_of(settings, kind, rule)) for rule in rules)


COMMANDS = [
    Command(
        "permissions",
        tr_later("list the rules, add or remove one, or let programs pass a deny rule"),
        permissions,
        "[allow|remove|exempt RULE]",
        at_once=True,
    )
]
