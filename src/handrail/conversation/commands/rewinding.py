"""/rewind."""

from handrail.conversation.commands.command import Command
from handrail.conversation.conversation import Conversation
from handrail.conversation.rewind import Rewind, checkpoints_of, rewind
from handrail.conversation.updates import Draft, Menu, Option
from handrail.core.errors import SettingsError
from handrail.core.language import tr, tr_later, tr_lines
from handrail.project.stored import Stored
from handrail.text.lines import listed
from handrail.text.wording import one_line
from handrail.workspace.checkpoints.history import Checkpoints

USAGE = "[N] [--chat|--files] [--force]"
FLAGS = {"--chat", "--files", "--force"}
CHOICES = {
    "": tr_later("Take back the words and the files"),
    "--chat": tr_later("Only the words"),
    "--files": tr_later("Only the files"),
}
LISTED_FILES = 3


async def run(conversation: Conversation, argument: str) -> None:
    stored, checkpoints = conversation.stored(), Checkpoints(conversation.settings)
    flags = FLAGS & set(argument.split())
    # A turn's id stands for its number, and never comes to mean another turn.
    by_id = {turn.id: str(number) for number, turn in enumerate(reversed(stored.turns), 1)}
    numbers = [by_id.get(word, word) for word in argument.split() if word not in FLAGS]
    if any(word == turn.id for word in numbers for turn in stored.all_turns):
        raise SettingsError(tr("That turn has been taken back already."))
    if len(numbers) > 1 or not all(word.isdecimal() and len(word) < 9 for word in numbers):
        raise SettingsError(tr("Write /rewind {usage}.", usage=USAGE))
    if not argument and stored.turns:
        conversation.publish(_menu(stored, checkpoints))
        return
    turns = int(numbers[0]) if numbers else 1
    how = Rewind.from_flags(turns, "--chat" in flags, "--files" in flags, "--force" in flags)
    for event in await rewind(stored, checkpoints, how):
        conversation.record(event)
    conversation.runtime.agent.restore(conversation.stored().events)
    turn = stored.turns[-turns]
    conversation.publish(Draft("\n".join([turn.text, *turn.joined]), turn.images))


def _menu(stored: Stored, checkpoints: Checkpoints) -> Menu:
    """The user's messages, the latest first. Once files are involved, each offers what to take back."""
    held = checkpoints_of(stored.all_turns, checkpoints)
    options, has_changes = [], False
    for number, turn in enumerate(reversed(stored.turns), 1):
        record = held.get(turn.id) or turn
        changes = () if record.undone else record.changes
        has_changes = has_changes or bool(changes)
        command = f"/rewind {number}"
        choices = tuple(Option(tr(label), f"{command} {flag}".strip()) for flag, label in CHOICES.items())
        files = [f"{change.path} +{change.added} -{change.removed}" for change in changes]
        label, about = one_line(tr_lines(turn.text)), f"[{listed(files, LISTED_FILES) or tr('no changes')}]"
        options.append(Option(label, command, choices if has_changes else (), about))
    hint = tr("Add --chat to keep the files as they are, or --files to keep the words.")
    return Menu(tr("Go back to before which message?"), tuple(options), hint)


COMMANDS = [Command("rewind", tr_later("take back the last turns, words and files"), run, USAGE)]
