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

from handrail.conversation import records
from handrail.conversation.attachments import as_image
from handrail.conversation.commands.changes import undo_own_turn
from handrail.conversation.conversation import Conversation
from handrail.core.approval import Answer
from handrail.core.errors import HandrailError
from handrail.core.text import encodable
from handrail.llm.endpoint import resolve
from handrail.project.journals import Journals
from handrail.settings.modes import parse_mode
from handrail.settings.table import Settings
from handrail.shells.web import html
from handrail.shells.web.conversation import WebConversation
from handrail.shells.web.transcript import Call
from handrail.text import wording
from handrail.text.lines import joined
from handrail.text.receipt import change_line

T = TypeVar("T")
MOST_DIFFS = 100


class MessageRequest(msgspec.Struct):
    text: str
    images: list[bytes] = []


class AnswerRequest(msgspec.Struct):
    question: str
    allowed: bool
    always: bool = False
    advice: str = ""
    everywhere: bool = False


class UndoRequest(msgspec.Struct):
    direction: Literal["undo", "redo"]
    force: bool = False


class WebApp:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model = resolve(settings).name
        self._journals = Journals(settings.project_dir)
        self._open: dict[str, WebConversation] = {}
        self._used: set[str] = set()

    def app(self, token: str) -> Starlette:
        reading = {
            "/conversations": self._list,
            "/conversations/{id}/frames": self._frames,
            "/conversations/{id}/items/{index:int}": self._item,
            "/conversations/{id}/jobs/{job:int}": self._job_log,
            "/conversations/{id}/changes": self._changes,
            "/conversations/{id}/changes/{turn}": self._diffs,
            "/code.css": lambda _: Response(html.code_styles(), media_type="text/css"),
        }
        acting = {
            "/conversations": self._new,
            "/conversations/{id}/messages": self._say,
            "/conversations/{id}/answer": self._answer,
            "/conversations/{id}/stop": self._stop,
            "/conversations/{id}/mode": self._set_mode,
            "/conversations/{id}/menu": self._close_menu,
            "/conversations/{id}/jobs/{job:int}": self._stop_job,
            "/conversations/{id}/changes": self._undo,
        }
        routes = [
            *(Route(path, handler) for path, handler in reading.items()),
            *(Route(path, handler, methods=["POST"]) for path, handler in acting.items()),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        refusals = dict.fromkeys((HandrailError, msgspec.DecodeError, OSError), _refused)
        return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=refusals)

    async def close_conversations(self, *, only_forgotten: bool = False) -> None:
        """Close conversations, which frees them for a terminal to go on with."""
        for id in [id for id, each in self._open.items() if each.is_forgotten or not only_forgotten]:
            closing = self._open.pop(id)
            if closing.is_attached:
                self._used.add(id)
            await closing.aclose()

    def _shown(self, request: Request) -> WebConversation:
        return self._find(request.path_params["id"])

    def _find(self, id: str) -> WebConversation:
        if id not in self._open:
            id = self._journals.find(id).stem
        if id not in self._open:
            obey_flags = id not in self._used  # a choice made on this page is later than the flags
            self._open[id] = WebConversation(self._settings, id, self._model, obey_flags, self._navigate)
        return self._open[id]

    def _start(self) -> WebConversation:
        new = WebConversation(self._settings, None, self._model, True, self._navigate)
        self._open[new.id] = new
        return new

    def _navigate(self, origin: WebConversation, id: str | None) -> Conversation:
        """Have the tabs of `origin` open another conversation, or a new one, and return it."""
        target = (self._find(id) if id else self._start()).conversation
        origin.signal("open", target.id)
        return target

    async def _list(self, _: Request) -> Response:
        listed = [listing._asdict() for listing in await asyncio.to_thread(self._journals.list)]
        return _json({"workspace": encodable(self._settings.workdir.name), "conversations": listed})

    async def _new(self, _: Request) -> Response:
        return _json(self._start().id)

    async def _frames(self, request: Request) -> Response:
        shown = self._shown(request)

        async def events() -> AsyncIterator[bytes]:
            async for frame in shown.frames():
                yield b"retry: 500\ndata: " + msgspec.json.encode(frame) + b"\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    async def _item(self, request: Request) -> Response:
        items = self._shown(request).transcript.items[request.path_params["index"] :]
        return HTMLResponse(items[0].detail() if items and isinstance(items[0], Call) else "")

    async def _job_log(self, request: Request) -> Response:
        return PlainTextResponse(self._shown(request).conversation.job_output(request.path_params["job"]))

    async def _stop_job(self, request: Request) -> Response:
        await self._shown(request).conversation.stop_job(request.path_params["job"])
        return _json(None)

    async def _say(self, request: Request) -> Response:
        said, shown = await _body(request, MessageRequest), self._shown(request)
        shown.close_menu()
        shown.conversation.submit(said.text, [as_image(data) for data in said.images])
        return _json(None)

    async def _close_menu(self, request: Request) -> Response:
        self._shown(request).close_menu()
        return _json(None)

    async def _set_mode(self, request: Request) -> Response:
        self._shown(request).conversation.set_mode(parse_mode(await _body(request, str)))
        return _json(None)

    async def _answer(self, request: Request) -> Response:
        given = await _body(request, AnswerRequest)
        self._shown(request).conversation.answer(
            given.question, Answer(given.allowed, given.always, given.advice, everywhere=given.everywhere)
        )
        return _json(None)

    async def _stop(self, request: Request) -> Response:
        if (shown := self._shown(request)).is_attached:
            shown.conversation.interrupt()
        return _json(None)

    async def _changes(self, request: Request) -> Response:
        turns = await self._own_turns(request)
        return _json([{"id": turn.id, "title": turn.title, "undone": turn.undone} for turn in turns])

    async def _diffs(self, request: Request) -> Response:
        id, split = request.path_params["turn"], "split" in request.query_params
        changes = next((turn.changes for turn in await self._own_turns(request) if turn.id == id), [])

        def render() -> str:
            patches, parts = records.turn_diffs(self._settings, id), []
            for index, change in enumerate(changes):
                parts.append(f"<h3>{html.text(change_line(change))}</h3>")
                if index < MOST_DIFFS:
                    parts.append(html.diff(patches[change.path], split=split))
            return "".join(parts)

        return HTMLResponse(await asyncio.to_thread(render))

    async def _own_turns(self, request: Request) -> list[records.PastTurn]:
        return await asyncio.to_thread(records.own_turns, self._settings, self._shown(request).id)

    async def _undo(self, request: Request) -> Response:
        given, conversation = await _body(request, UndoRequest), self._shown(request).conversation
        event = await undo_own_turn(conversation, given.direction, given.force)
        return _json({"text": joined(wording.remarks(event)), "left": bool(event.left)})


async def _body(request: Request, kind: type[T]) -> T:
    return msgspec.json.decode(await request.body(), type=kind)


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def _refused(_: Request, error: Exception) -> Response:
    return PlainTextResponse(encodable(str(error)), 400)
