"""What the page can ask about changes: turns, their files and diffs, undo, and taking a part back."""

import asyncio
from typing import Annotated

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from handrail.conversation import records, reviewing
from handrail.conversation.commands.changes import undo_own_turn
from handrail.conversation.reviewing import Review, Scope
from handrail.core.events import Direction
from handrail.shells.web.conversation import WebConversation
from handrail.shells.web.diff_rows import hunk_rows, part_of
from handrail.shells.web.exchange import body, json, query
from handrail.shells.web.hub import Hub

KEPT_REVIEWS = 12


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


class ReviewRoutes:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._reviews: dict[tuple[str, Scope], Review] = {}

    def routes(self) -> list[Route]:
        return [
            Route("/turns", self._turns),
            Route("/review", self._files),
            Route("/review/ref", self._default_ref),
            Route("/review/diff", self._diff),
            Route("/review/take-back", self._take_back, methods=["POST"]),
            Route("/undo", self._undo, methods=["POST"]),
        ]

    def _shown(self, request: Request) -> WebConversation:
        return self._hub.find(request.path_params["id"])

    async def _turns(self, request: Request) -> Response:
        shown = self._shown(request)
        turns = await asyncio.to_thread(records.own_turns, shown.settings, shown.id)
        return json(
            [
                {"id": past.turn, "title": past.title, "undone": past.undone, "is_partial": past.is_partial}
                for past in turns
            ]
        )

    async def _default_ref(self, request: Request) -> Response:
        return json(await asyncio.to_thread(reviewing.default_ref, self._shown(request).settings))

    async def _files(self, request: Request) -> Response:
        return json((await self._open(self._shown(request), query(request, Scope))).files)

    async def _diff(self, request: Request) -> Response:
        wanted = query(request, FileRequest)
        review = await self._review_for(self._shown(request), wanted)

        def read() -> Response:
            file = review.read(wanted.path, wanted.version)
            return json(
                file._asdict() | {"hunks": None} | part_of(hunk_rows(wanted.path, file.hunks), wanted.part)
            )

        return await asyncio.to_thread(read)

    async def _take_back(self, request: Request) -> Response:
        wanted, shown = await body(request, FileRequest), self._shown(request)
        review = await self._review_for(shown, wanted)
        await reviewing.take_back(shown.conversation, review, wanted.path, wanted.version, wanted.hunk)
        return json()

    async def _undo(self, request: Request) -> Response:
        wanted = await body(request, UndoRequest)
        await undo_own_turn(self._shown(request).conversation, wanted.direction, wanted.force, wanted.turn)
        return json()

    async def _review_for(self, shown: WebConversation, wanted: FileRequest) -> Review:
        scope = Scope(wanted.turn, wanted.ref)
        return self._reviews.get((shown.id, scope)) or await self._open(shown, scope)

    async def _open(self, shown: WebConversation, scope: Scope) -> Review:
        review = await asyncio.to_thread(reviewing.open_review, shown.settings, shown.id, scope)
        self._reviews.pop((shown.id, scope), None)
        self._reviews[shown.id, scope] = review
        if len(self._reviews) > KEPT_REVIEWS:
            del self._reviews[next(iter(self._reviews))]
        return review
