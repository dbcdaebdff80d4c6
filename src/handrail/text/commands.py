"""What the slash commands say."""

from collections.abc import Sequence

from handrail.core.events import FileChange
from handrail.core.turn import Spending
from handrail.text import wording
from handrail.text.lines import Line

NO_CHANGES = "No turn has changes to show in this folder."
NO_OWN_CHANGES = "No turn of this conversation has changes to show."
NOTHING_SAID = "Nothing has been said yet."
NOTHING_TO_COMPACT = "There is nothing to compact."
NO_FACTS = "No facts yet."
NO_MATCHING_FACT = "Nothing matches."
NO_JOBS = "There are no jobs."
NO_SKILLS = "There are no skills. Put Markdown files in .agents/skills."
NO_OTHER_CONVERSATION = "There is no other conversation in this folder."
NEW_CONVERSATION = "A new conversation."
CLOSE_IT = "Close this window or tab to leave. The conversation is saved."
PICK_CONVERSATION = "Go on with which conversation?"
PICK_MESSAGE = "Go back to before which message?"
REWIND_CHOICES = {
    "": "Take back the words and the files",
    "--chat": "Only the words",
    "--files": "Only the files",
}
REWIND_FLAGS = "Add --chat to keep the files as they are, or --files to keep the words."
LISTED_CHANGES = 3


def model_is(name: str) -> str:
    return f"The model is {name}."


def mode_is(mode: str, about: str) -> str:
    return f"Mode {mode}: {about}."


def cost(spending: Spending, context_used: float) -> str:
    spent = wording.spent(spending.usage, spending.cost_usd)
    return f"This conversation: {spent}. The window is {context_used:.0%} full."


def remembered(id: int) -> str:
    return f"Remembered as fact {id}."


def forgot(id: int) -> str:
    return f"Forgot fact {id}."


def forked(origin: str, copy: str) -> str:
    return f"Forked {origin} into {copy}."


def past_message(text: str, changes: Sequence[FileChange]) -> str:
    """A message on one line, with what its turn changed."""
    files = [f"{change.path} +{change.added} -{change.removed}" for change in changes[:LISTED_CHANGES]]
    if len(changes) > LISTED_CHANGES:
        files.append(f"{len(changes) - LISTED_CHANGES} more")
    return f"{wording.one_line(text)}  [{', '.join(files) or 'no changes'}]"


def no_checkpoint(text: str) -> str:
    return f"The changes of “{wording.one_line(text)}” stay, since no checkpoint holds them."


def unsent(text: str) -> Line:
    return Line(f"The message was: {text}", "dim")
