"""/set and /trust: what a flag would have done, while the conversation is open."""

import contextlib
import re
import shlex
from typing import Any

from handrail.build import enter_worktree
from handrail.conversation.commands.choices import check
from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.picks import OF_THE_MODEL, OF_THE_SANDBOX
from handrail.conversation.switching import reconnect, reopen
from handrail.core.advice import Advice
from handrail.core.approval import Question
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.settings.load import Load, load_settings
from handrail.settings.modes import most_careful
from handrail.settings.table import Settings
from handrail.settings.trust import trust
from handrail.settings.values import checked, table
from handrail.text.privacy import trust_question

BESIDE_JOBS = ("max_steps", "max_cost", "check", "check_timeout", *OF_THE_MODEL)
SETTABLE = (*OF_THE_SANDBOX, "checkpoint_limit", "encodings", *BESIDE_JOBS)
OFF = {"check": (), "max_cost": None}


async def set_setting(conversation: Conversation, argument: str) -> None:
    old, words = conversation.settings, re.fullmatch(r"-*([\w-]+)(?:\s*=\s*|\s+)(.+)", argument, re.DOTALL)
    if not words or (name := _setting_named(words[1])) is None:
        raise SettingsError(tr("Write /set NAME VALUE. The names are: {names}.", names=", ".join(SETTABLE)))
    text = _unquoted(words[2])
    value = _value(name, text, old)
    picks = conversation.picks
    if name in ("add_dirs", "read_dirs", "host_ports"):
        so_far = picks.changed.get(name) or getattr(enter_worktree(conversation.given, ""), name)
        value = tuple(dict.fromkeys([*so_far, *value]))
    picks = picks._replace(changed=picks.changed | {name: value})
    if name in BESIDE_JOBS and conversation.runtime.workspace.jobs.running():
        await reconnect(conversation, picks)
    elif value != getattr(old, name):
        if not await _may_stop_jobs(conversation):
            return
        await reopen(conversation, conversation.given, picks)
    if name == "check" and not value:  # the one that /check chose may run instead
        await check(conversation, "")
        return
    shown = ", ".join(map(str, value)) if value and isinstance(value, tuple) else text
    conversation.show(tr("In this conversation, {name} is {value}.", name=name, value=shown))


def _value(name: str, text: str, settings: Settings) -> Any:
    if name in OFF and text.lower() == "off":
        return OFF[name]
    # As text, a folder's name would lose a space at its end.
    given = [text] if name in ("add_dirs", "read_dirs") else text
    return checked({name: given}, "/set", settings.workdir, settings.user_home)[name]


def _setting_named(word: str) -> str | None:
    """By its own name or by its flag's, which is the one that a terminal tells of."""
    spelled = word.lower().replace("_", "-")
    for name in SETTABLE:
        if spelled == name.replace("_", "-") or f"--{spelled}" in table()[name].flags:
            return name
    return None


def _unquoted(text: str) -> str:
    """A value that is quoted as a whole is read as a shell would read it after a flag."""
    with contextlib.suppress(ValueError):
        if text.startswith(("'", '"')) and len(words := shlex.split(text)) == 1:
            return words[0]
    return text


async def trust_project(conversation: Conversation, _: str) -> None:
    from handrail.conversation.custom import trust_commands, untrusted_commands

    old, given = conversation.settings, conversation.given
    project = load_settings(**old.flags)
    files, commands = project.untrusted or old.untrusted, untrusted_commands(project)
    if not (files or commands):
        conversation.show(tr("Nothing in this project is waiting for your trust."))
        return
    if not conversation.is_attended:
        cause = tr("/trust has to ask, and nobody is here to answer.")
        raise SettingsError(Advice(cause, tr("Run `handrail trust`, or pass --trust.")))
    about = "\n".join([trust_question(files), *commands] if files else commands)
    reason = tr("the project's settings, commands and skills can run programs")
    question = Question(tr("Trust them as they are now?"), reason, about)
    if not (await conversation.confirm(question) and await _may_stop_jobs(conversation)):
        return
    project = Load(old.flags)(trust=True)  # a broken file is named now, and not accepted
    names = [*trust(project.workdir, project.project_dir), *trust_commands(project)]
    settings = enter_worktree(load_settings(**old.flags), old.worktree)
    picks = conversation.picks
    if settings.mode != given.mode:  # the files' own choice, which counts unless it is the bolder one
        picks = picks._replace(mode=most_careful(settings.mode, old.mode))
    await reopen(conversation, settings, picks)
    if names:
        conversation.show(tr("Trusted, until they change: {names}", names=", ".join(names)))
    else:
        conversation.show(tr("No project settings are trusted here."))


async def _may_stop_jobs(conversation: Conversation) -> bool:
    if not (running := [job.command for job in conversation.state.jobs if job.exit_code is None]):
        return True
    reason = tr("new settings need a new sandbox")
    question = Question(tr("Stop the running jobs?"), reason, "\n".join(running), "command")
    return await conversation.confirm(question)


COMMANDS = [
    Command("set", tr_later("change a limit, a folder or another setting"), set_setting, "NAME VALUE"),
    Command("trust", tr_later("accept the project's own settings"), trust_project),
]
