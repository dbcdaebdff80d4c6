"""What the page can ask about changes: turns, their files and diffs, undo, and taking a part back."""

import asyncio
from typing import Annotated

import msgspec
from starlette.requests import Request

from handrail.conversation import records, reviewing
from handrail.conversation.commands.changes import undo_own_turn
from handrail.conversation.reviewing import Review, Scope
from handrail.core.events import Direction
from handrail.shells.web.conversation import WebConversation
from handrail.shells.web.diff_rows import hunk_rows, part_of
from handrail.shells.web.exchange import Routes, body, query

KEPT_REVIEWS = 12
routes = Routes()


class UndoRequest(msgspec.Struct):
    direction: Direction
    turn: Annotated[str, msgspec.Meta(min_length=1)]
    force: bool = False


class FileRequest(msgspec.Struct):
    path: str
    version: str
    turn: str = ""
    ref: str = ""
    part: int = 0
    hunk: int | None = None


@routes.add("GET", "/turns")
async def _turns(shown: WebConversation, request: Request) -> object:
    turns = await asyncio.to_thread(records.own_turns, shown.settings, shown.id)
    return [
        {"id": past.turn, "title": past.title, "undone": past.undone, "is_partial": past.is_partial}
        for past in turns
    ]


@routes.add("GET", "/review/ref")
async def _default_ref(shown: WebConversation, request: Request) -> str:
    return await asyncio.to_thread(reviewing.default_ref, shown.settings)


@routes.add("GET", "/review")
async def _files(shown: WebConversation, request: Request) -> object:
    return (await _open(shown, query(request, Scope))).files


@routes.add("GET", "/review/diff")
async def _diff(shown: WebConversation, request: Request) -> object:
    wanted = query(request, FileRequest)
    review = await _review_for(shown, wanted)

    def read() -> object:
        file = review.read(wanted.path, wanted.version)
        return file._asdict() | {"hunks": None} | part_of(hunk_rows(wanted.path, file.hunks), wanted.part)

    return await asyncio.to_thread(read)


@routes.add("POST", "/review/take-back")
async def _take_back(shown: WebConversation, request: Request) -> None:
    wanted = await body(request, FileRequest)
    review = await _review_for(shown, wanted)
    await reviewing.take_back(shown.conversation, review, wanted.path, wanted.version, wanted.hunk)


@routes.add("POST", "/undo")
async def _undo(shown: WebConversation, request: Request) -> None:
    wanted = await body(request, UndoRequest)
    await undo_own_turn(shown.conversation, wanted.direction, wanted.force, wanted.turn)


async def _review_for(shown: WebConversation, wanted: FileRequest) -> Review:
    scope = Scope(wanted.turn, wanted.ref)
    return shown.reviews.get(scope) or await _open(shown, scope)


async def _open(shown: WebConversation, scope: Scope) -> Review:
    review = await asyncio.to_thread(reviewing.open_review, shown.settings, shown.id, scope)
    shown.reviews.pop(scope, None)
    shown.reviews[scope] = review
    if len(shown.reviews) > KEPT_REVIEWS:
        del shown.reviews[next(iter(shown.reviews))]
    return review
