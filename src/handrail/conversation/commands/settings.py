"""/set: what a flag would have set, changed while the conversation is open."""

from msgspec.structs import replace

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.core.approval import Question
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later
from handrail.settings.values import checked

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
        await conversation.reopen(replace(old, **{name: value}))
        conversation.given = replace(conversation.given, **{name: value})
    shown = ", ".join(map(str, value)) if isinstance(value, tuple) else words[1]
    conversation.show(tr("While this conversation is open, {name} is {value}.", name=name, value=shown))


async def _may_stop_jobs(conversation: Conversation) -> bool:
    if not (running := [job.command for job in conversation.state.jobs if job.exit_code is None]):
        return True
    reason = tr("new settings need a new sandbox")
    question = Question(tr("Stop the running jobs?"), reason, "\n".join(running), "command")
    answer = await conversation.until_interrupted(conversation.ask(question))
    return bool(answer and answer.allowed)


COMMANDS = [
    Command("set", tr_later("change a limit, a folder or another setting"), set_setting, "NAME VALUE")
]
