"""Reading a conversation's changes as a pull request: what is compared, taking part of it back, and comments."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from handrail.conversation.conversation import Conversation
from handrail.conversation.records import own_turns
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.settings.table import Settings
from handrail.text.wording import fenced
from handrail.workspace.checkpoints.reviews import Review as Review
from handrail.workspace.checkpoints.spans import Spans


class Scope(Struct, frozen=True):
    """One turn by its id, or all since a git ref. With neither, it is all of the conversation's turns."""

    turn: str = ""
    ref: str = ""


class Comment(Struct, frozen=True):
    """`code` is the line's text. A removed line has the number that it had before."""

    path: str
    line: int
    code: str
    text: str
    is_removed: bool = False


def open_review(settings: Settings, conversation: str, scope: Scope) -> Review:
    if scope.ref:
        return Review.since_ref(settings, scope.ref)
    turns = own_turns(settings, conversation)
    if not scope.turn:
        return Review.of_turns(settings, [past.id for past in reversed(turns) if not past.undone])
    if named := [past.id for past in turns if past.turn == scope.turn]:
        return Review.of_turns(settings, named)
    raise HandrailError(tr("That turn's checkpoint is no longer kept."))


def default_ref(settings: Settings) -> str:
    """What a pull request would be against. Empty in a plain folder."""
    return Spans(settings).default_branch()


async def take_back(
    conversation: Conversation, review: Review, path: str, version: str, hunk: int | None = None
) -> None:
    """Take back one file of the review, or one hunk of it. /undo brings it back."""
    if conversation.is_busy:
        raise HandrailError(tr("Let the turn end, or stop it, first."))
    conversation.record(await asyncio.to_thread(review.take_back, path, version, hunk, conversation.id))


def with_comments(text: str, comments: Sequence[Comment]) -> str:
    """The user's message, followed by each comment with its place and its line."""
    parts = [text.strip() or tr("Please address these comments on the changes.")]
    for comment in comments:
        place = f"{comment.path}:{comment.line}"
        if comment.is_removed:
            place = tr("{place} (a removed line)", place=place)
        parts.append(f"{place}\n{fenced(comment.code)}\n{comment.text}")
    return "\n\n".join(parts)
