"""What the slash commands say."""

from collections.abc import Sequence

from handrail.core.events import FileChange
from handrail.core.language import tr, tr_later
from handrail.core.turn import Spending
from handrail.text import wording
from handrail.text.lines import Line

NO_CHANGES = tr_later("No turn has changes to show in this folder.")
NO_OWN_CHANGES = tr_later("No turn of this conversation has changes to show.")
NOTHING_SAID = tr_later("Nothing has been said yet.")
NOTHING_TO_COMPACT = tr_later("There is nothing to compact.")
NO_FACTS = tr_later("No facts yet.")
NO_MATCHING_FACT = tr_later("Nothing matches.")
NO_JOBS = tr_later("There are no jobs.")
NO_SKILLS = tr_later("There are no skills. Put Markdown files in .agents/skills.")
NO_OTHER_CONVERSATION = tr_later("There is no other conversation in this folder.")
NEW_CONVERSATION = tr_later("A new conversation.")
CLOSE_IT = tr_later("Close this window or tab to leave. The conversation is saved.")
PICK_CONVERSATION = tr_later("Go on with which conversation?")
PICK_MESSAGE = tr_later("Go back to before which message?")
REWIND_CHOICES = {
    "": tr_later("Take back the words and the files"),
    "--chat": tr_later("Only the words"),
    "--files": tr_later("Only the files"),
}
REWIND_FLAGS = tr_later("Add --chat to keep the files as they are, or --files to keep the words.")
LISTED_CHANGES = 3


def model_is(name: str) -> str:
    return tr("The model is {name}.", name=name)


def mode_is(mode: str, about: str) -> str:
    return tr("Mode {mode}: {about}.", mode=mode, about=tr(about))


def cost(spending: Spending, context_used: float) -> str:
    spent = wording.spent(spending.usage, spending.cost_usd)
    return tr(
        "This conversation: {spent}. The window is {context_used:.0%} full.",
        spent=spent,
        context_used=context_used,
    )


def remembered(id: int) -> str:
    return tr("Remembered as fact {id}.", id=id)


def forgot(id: int) -> str:
    return tr("Forgot fact {id}.", id=id)


def forked(origin: str, copy: str) -> str:
    return tr("Forked {origin} into {copy}.", origin=origin, copy=copy)


def past_changes(changes: Sequence[FileChange]) -> str:
    """What a turn changed, on one line."""
    files = [f"{change.path} +{change.added} -{change.removed}" for change in changes[:LISTED_CHANGES]]
    if len(changes) > LISTED_CHANGES:
        files.append(tr("{count} more", count=len(changes) - LISTED_CHANGES))
    return f"[{', '.join(files) or tr('no changes')}]"


def no_checkpoint(text: str) -> str:
    return tr("The changes of “{text}” stay, since no checkpoint holds them.", text=wording.one_line(text))


def unsent(text: str) -> Line:
    return Line(tr("The message was: {text}", text=text), "dim")
