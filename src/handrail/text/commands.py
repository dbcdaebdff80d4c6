"""What the slash commands say."""

from collections.abc import Sequence

from handrail.core.language import tr, tr_later
from handrail.core.reports import FileChange
from handrail.core.turn import Spending
from handrail.text import wording
from handrail.text.lines import listed

NO_CHANGES = tr_later("No turn has changes to show in this folder.")
NO_OWN_CHANGES = tr_later("No turn of this conversation has changes to show.")
NOTHING_SAID = tr_later("Nothing has been said yet.")
PICK_MESSAGE = tr_later("Go back to before which message?")
REWIND_CHOICES = {
    "": tr_later("Take back the words and the files"),
    "--chat": tr_later("Only the words"),
    "--files": tr_later("Only the files"),
}
REWIND_FLAGS = tr_later("Add --chat to keep the files as they are, or --files to keep the words.")
LISTED_CHANGES = 3


def cost(spending: Spending, context_used: float) -> str:
    spent = wording.spent(spending.usage, spending.cost_usd)
    return tr(
        "This conversation: {spent}. The window is {context_used:.0%} full.",
        spent=spent,
        context_used=context_used,
    )


def past_changes(changes: Sequence[FileChange]) -> str:
    """What a turn changed, on one line."""
    files = [f"{change.path} +{change.added} -{change.removed}" for change in changes]
    return f"[{listed(files, LISTED_CHANGES) or tr('no changes')}]"


def no_checkpoint(text: str) -> str:
    return tr("The changes of “{text}” stay, since no checkpoint holds them.", text=wording.one_line(text))
