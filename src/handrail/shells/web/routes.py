"""What the page can ask for."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from handrail.core.approval import Answer
from handrail.core.errors import HandrailError
from handrail.core.text import encodable
from handrail.journal import Journals
from handrail.llm.endpoint import resolve
from handrail.settings.table import Settings
from handrail.shells.web import html
from handrail.shells.web.room import Room
from handrail.shells.web.transcript import Call
from handrail.text import wording
from handrail.text.undo import undo_lines
from handrail.workspace.checkpoints.history import Checkpoints
from handrail.workspace.pictures import picture

T = TypeVar("T")


class Said(msgspec.Struct):
    text: str
    images: list[bytes] = []


class Answered(msgspec.Struct):
    question: str
    allowed: bool
    always: bool = False
    advice: str = ""


class UndoRequest(msgspec.Struct):
    direction: Literal["undo", "redo"]
    force: bool = False


class Site:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model = resolve(settings).name
        self._journals = Journals(settings.project_dir)
        self._rooms: dict[str, Room] = {}

    def app(self, token: str) -> Starlette:
        reading = {
            "/conversations": self._list,
            "/conversations/{id}/frames": self._frames,
            "/conversations/{id}/items/{index:int}": self._item,
            "/conversations/{id}/jobs/{job:int}": self._job_log,
            "/changes": self._changes,
            "/changes/{id}": self._diffs,
            "/code.css": lambda _: Response(html.code_styles(), media_type="text/css"),
        }
        acting = {
            "/conversations": self._new,
            "/conversations/{id}/messages": self._say,
            "/conversations/{id}/answer": self._answer,
            "/conversations/{id}/stop": self._stop,
            "/changes": self._undo,
        }
        routes = [
            *(Route(path, handler) for path, handler in reading.items()),
            *(Route(path, handler, methods=["POST"]) for path, handler in acting.items()),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        refusals = dict.fromkeys((HandrailError, msgspec.DecodeError, OSError), _refused)
        return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=refusals)

    async def close_rooms(self, *, only_forgotten: bool = False) -> None:
        """A closed room's conversation is free for a terminal to go on with."""
        for id in [id for id, room in self._rooms.items() if room.is_forgotten or not only_forgotten]:
            await self._rooms.pop(id).aclose()

    def _room(self, request: Request) -> Room:
        if (id := request.path_params["id"]) not in self._rooms:
            id = self._journals.find(id).stem
            self._rooms[id] = self._rooms.get(id) or Room(self._settings, id, self._model)
        return self._rooms[id]

    async def _list(self, _: Request) -> Response:
        listed = [listing._asdict() for listing in await asyncio.to_thread(self._journals.list)]
        return _json({"workspace": encodable(self._settings.workdir.name), "conversations": listed})

    async def _new(self, _: Request) -> Response:
        room = Room(self._settings, None, self._model)
        self._rooms[room.id] = room
        return _json(room.id)

    async def _frames(self, request: Request) -> Response:
        room = self._room(request)

        async def events() -> AsyncIterator[bytes]:
            async for frame in room.frames():
                yield b"retry: 500\ndata: " + msgspec.json.encode(frame) + b"\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    async def _item(self, request: Request) -> Response:
        items = self._room(request).transcript.items[request.path_params["index"] :]
        return HTMLResponse(items[0].detail() if items and isinstance(items[0], Call) else "")

    async def _job_log(self, request: Request) -> Response:
        return PlainTextResponse(
            self._room(request).conversation.jobs.get(request.path_params["job"]).output.everything()
        )

    async def _say(self, request: Request) -> Response:
        said = await _body(request, Said)
        if not (said.text.strip() or said.images):
            raise HandrailError("The message is empty.")
        return _json(await self._room(request).say(said.text, list(map(picture, said.images))))

    async def _answer(self, request: Request) -> Response:
        given = await _body(request, Answered)
        self._room(request).answer(given.question, Answer(given.allowed, given.always, given.advice))
        return _json(None)

    async def _stop(self, request: Request) -> Response:
        self._room(request).stop()
        return _json(None)

    async def _changes(self, _: Request) -> Response:
        turns = await asyncio.to_thread(Checkpoints(self._settings).turns, 20)
        return _json([{"id": turn.id, "title": turn.title, "undone": turn.undone} for turn in turns])

    async def _diffs(self, request: Request) -> Response:
        def render(id: str, split: bool) -> str:
            checkpoints = Checkpoints(self._settings)
            patches = checkpoints.diff(id)
            changes = next((turn.changes for turn in checkpoints.turns() if turn.id == id), [])
            return "".join(
                f"<h3>{html.text(wording.change_line(change))}</h3>{html.diff(patches[change.path], split=split) if index < 100 else ''}"
                for index, change in enumerate(changes)
            )

        return HTMLResponse(
            await asyncio.to_thread(render, request.path_params["id"], "split" in request.query_params)
        )

    async def _undo(self, request: Request) -> Response:
        given = await _body(request, UndoRequest)
        checkpoints = Checkpoints(self._settings)
        move = checkpoints.undo if given.direction == "undo" else checkpoints.redo
        event = await asyncio.to_thread(move, force=given.force)
        return _json({"text": "\n".join(undo_lines(event)), "left": bool(event.left)})


async def _body(request: Request, kind: type[T]) -> T:
    return msgspec.json.decode(await request.body(), type=kind)


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def _refused(_: Request, error: Exception) -> Response:
    return PlainTextResponse(encodable(str(error)), 400)
