"""/set and /trust: what a flag would have done, while the conversation is open."""

from msgspec.structs import replace

from handrail.build import enter_worktree
from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.core.approval import Question
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.settings.load import Load, load_settings
from handrail.settings.modes import most_careful
from handrail.settings.trust import trust
from handrail.settings.values import checked
from handrail.text.privacy import trust_question

ADDED_TO = ("add_dirs", "read_dirs", "host_ports")
SETTABLE = (
    *ADDED_TO,
    *("network", "max_steps", "max_cost", "check", "check_timeout", "checkpoint_limit", "encodings"),
    *("protocol", "max_tokens", "context_window", "price"),
)


async def set_setting(conversation: Conversation, argument: str) -> None:
    old, words = conversation.settings, argument.split(maxsplit=1)
    given = checked({words[0]: words[1]}, "/set", old.workdir, old.user_home) if len(words) == 2 else {}
    if not given or not given.keys() <= set(SETTABLE):
        raise SettingsError(tr("Write /set NAME VALUE. The names are: {names}.", names=", ".join(SETTABLE)))
    ((name, value),) = given.items()
    if name in ADDED_TO:
        value = tuple(dict.fromkeys([*getattr(old, name), *value]))
    if value != getattr(old, name):
        if not await _may_stop_jobs(conversation):
            return
        change = {name: value, "flags": old.flags | {name: value}}
        await conversation.reopen(replace(old, **change))
        conversation.given = replace(conversation.given, **change)
    shown = ", ".join(map(str, value)) if isinstance(value, tuple) else words[1]
    conversation.show(tr("While this conversation is open, {name} is {value}.", name=name, value=shown))


async def trust_project(conversation: Conversation, _: str) -> None:
    from handrail.conversation.custom import trust_commands

    old, given = conversation.settings, conversation.given
    project = load_settings(**old.flags)
    about = trust_question(project.untrusted) if project.untrusted else ""
    reason = tr("the project's settings, commands and skills can run programs")
    answer = await conversation.until_interrupted(
        conversation.ask(Question(tr("Trust them as they are now?"), reason, about))
    )
    if not (answer and answer.allowed and await _may_stop_jobs(conversation)):
        return
    project = Load(old.flags)(trust=True)  # a broken file is named now, and not accepted
    names = [*trust(project.workdir, project.project_dir), *trust_commands(project)]
    settings = enter_worktree(load_settings(**old.flags), old.worktree)
    await conversation.reopen(settings)
    conversation.given = settings
    if settings.mode != given.mode:  # the files' own choice, which counts unless it is the bolder one
        conversation.set_mode(most_careful(settings.mode, old.mode))
    if names:
        conversation.show(tr("Trusted, until they change: {names}", names=", ".join(names)))
    else:
        conversation.show(tr("No project settings are trusted here."))


async def _may_stop_jobs(conversation: Conversation) -> bool:
    if not (running := [job.command for job in conversation.state.jobs if job.exit_code is None]):
        return True
    reason = tr("new settings need a new sandbox")
    question = Question(tr("Stop the running jobs?"), reason, "\n".join(running), "command")
    answer = await conversation.until_interrupted(conversation.ask(question))
    return bool(answer and answer.allowed)


COMMANDS = [
    Command("set", tr_later("change a limit, a folder or another setting"), set_setting, "NAME VALUE"),
    Command("trust", tr_later("accept the project's own settings"), trust_project),
]
