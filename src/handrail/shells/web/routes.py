"""What the page can ask for, apart from review."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Annotated

import msgspec
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from handrail.conversation import records
from handrail.conversation.attachments import as_image
from handrail.conversation.inbox import is_message
from handrail.conversation.reviewing import Comment, with_comments
from handrail.conversation.worktrees import enter_worktree
from handrail.core.approval import Answer
from handrail.core.errors import HandrailError, explained
from handrail.core.events import CheckRun
from handrail.core.language import language, tr, translations
from handrail.core.messages import UserMessage
from handrail.core.text import encodable, printable
from handrail.settings.modes import MODES, parse_mode
from handrail.shells.web import html
from handrail.shells.web.assets import Assets
from handrail.shells.web.conversation import WebConversation
from handrail.shells.web.diff_rows import part_of, patch_rows
from handrail.shells.web.exchange import body, json, query, refused
from handrail.shells.web.hub import Hub, Tab
from handrail.shells.web.items import Item
from handrail.shells.web.review_routes import ReviewRoutes

FRAME_SECONDS = 0.06
PART_TESTS = 500
PLAN = "plan"
"""The page lists planning among the modes."""


class NewRequest(msgspec.Struct):
    worktree: str = ""


class MessageRequest(msgspec.Struct):
    text: str
    images: list[bytes] = []
    comments: list[Comment] = []


class AnswerRequest(msgspec.Struct):
    question: str
    answer: Answer


class PartRequest(msgspec.Struct):
    part: Annotated[int, msgspec.Meta(ge=0)] = 0
    search: str = ""


def web_app(hub: Hub, token: str) -> Starlette:
    settings = {
        "workspace": encodable(hub.settings.workdir.name),
        "language": language(),
        "catalog": translations(),
        "modes": {name: tr(about) for name, about in MODES.items()}
        | {PLAN: tr("explore, and show a plan for approval before anything changes")},
    }

    async def new(request: Request) -> Response:
        worktree = (await body(request, NewRequest)).worktree or None
        return json(hub.start(await asyncio.to_thread(enter_worktree, hub.settings, worktree)).id)

    routes = [
        Route("/settings", lambda _: json(settings)),
        Route("/conversations", new, methods=["POST"]),
        Mount("/conversations/{id}", routes=[*ConversationRoutes(hub).routes(), *ReviewRoutes(hub).routes()]),
        Route("/{name:path}", Assets().serve),
    ]
    refusals = dict.fromkeys((HandrailError, msgspec.DecodeError, OSError), refused)
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=refusals)


class ConversationRoutes:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def routes(self) -> list[BaseRoute]:
        reading = {
            "/items/{index:int}": self._detail,
            "/items/{index:int}/diff": self._item_diff,
            "/items/{index:int}/checks/{number:int}": self._check_output,
            "/items/{index:int}/checks/{number:int}/tests": self._check_tests,
            "/questions/{question}/diff": self._question_diff,
            "/attempts/{number:int}/diff": self._attempt_diff,
            "/jobs/{job:int}": self._job_log,
        }
        acting = {
            "/messages": self._say,
            "/held": self._send_held,
            "/completions": self._complete,
            "/answer": self._answer,
            "/stop": self._stop,
            "/mode": self._set_mode,
            "/menu": self._close_menu,
            "/jobs/{job:int}": self._stop_job,
        }
        return [
            WebSocketRoute("/frames", self._frames),
            *(Route(path, handler) for path, handler in reading.items()),
            *(Route(path, handler, methods=["POST"]) for path, handler in acting.items()),
        ]

    def _shown(self, request: HTTPConnection) -> WebConversation:
        return self._hub.find(request.path_params["id"])

    async def _frames(self, socket: WebSocket) -> None:
        """A WebSocket, since a browser keeps only six requests to one server open."""
        await socket.accept()
        with contextlib.suppress(WebSocketDisconnect):
            try:
                await self._keep_up_to_date(socket, self._shown(socket))
            except (HandrailError, OSError) as error:
                await socket.send_json({"gone": tr(explained(error))})
                await socket.close()

    async def _keep_up_to_date(self, socket: WebSocket, shown: WebConversation) -> None:
        shown.watch(tab := Tab(self._hub, shown))
        closing = asyncio.ensure_future(socket.receive())  # the page sends nothing else
        try:
            while not closing.done():
                began = time.monotonic()
                frame = tab.next_frame()
                pause = min(4 * (time.monotonic() - began), 1)  # a long answer is redrawn less often
                if frame:
                    await socket.send_text(msgspec.json.encode(frame).decode())
                await asyncio.wait([closing], timeout=max(FRAME_SECONDS, pause))
        finally:
            closing.cancel()
            shown.unwatch(tab)

    def _item(self, request: Request) -> Item:
        items, index = self._shown(request).transcript.items, request.path_params["index"]
        if index >= len(items):
            raise HandrailError(tr("That is no longer in the conversation."))
        return items[int(index)]

    async def _detail(self, request: Request) -> Response:
        return json(self._item(request).detail())

    async def _item_diff(self, request: Request) -> Response:
        return await _diff_part(request, self._item(request).patches())

    async def _question_diff(self, request: Request) -> Response:
        asked = self._shown(request).state.question
        is_open = asked and asked.id == request.path_params["question"]
        return await _diff_part(request, [asked.question.detail] if asked and is_open else [])

    async def _attempt_diff(self, request: Request) -> Response:
        conversation = self._shown(request).conversation
        diffs = await asyncio.to_thread(conversation.attempt_diffs, request.path_params["number"])
        return await _diff_part(request, list(diffs.values()))

    def _check(self, request: Request) -> CheckRun:
        if not (checks := self._item(request).checks()[request.path_params["number"] :]):
            raise HandrailError(tr("That is no longer in the conversation."))
        return checks[0]

    async def _check_output(self, request: Request) -> Response:
        check = self._check(request)
        output = await asyncio.to_thread(records.check_output, self._shown(request).settings, check)
        return json({"tests": check.tests, "output": html.linked(output)})

    async def _check_tests(self, request: Request) -> Response:
        """One part of the tests, and how many come after it."""
        wanted, settings = query(request, PartRequest), self._shown(request).settings
        cases = await asyncio.to_thread(records.check_tests, settings, self._check(request), wanted.search)
        if cases is None:
            raise HandrailError(tr("The list of this run's tests is no longer kept."))
        rest = cases[wanted.part * PART_TESTS :]
        rows = [(printable(case.name), case.outcome) for case in rest[:PART_TESTS]]
        return json({"rows": rows, "left": len(rest) - len(rows)})

    async def _job_log(self, request: Request) -> Response:
        conversation, job = self._shown(request).conversation, request.path_params["job"]
        return json(html.linked(conversation.job_output(job), conversation.job_ports(job)))

    async def _stop_job(self, request: Request) -> Response:
        await self._shown(request).conversation.stop_job(request.path_params["job"])
        return json()

    async def _say(self, request: Request) -> Response:
        """Answers whether the comments went along. They do with a message, and not with a command."""
        said, shown = await body(request, MessageRequest), self._shown(request)
        images = await asyncio.to_thread(lambda: tuple(map(as_image, said.images)))
        shown.menu = None
        takes_comments = bool(said.comments) and is_message(said.text)
        if takes_comments:
            text = with_comments(said.text, said.comments)
            shown.conversation.send(UserMessage(text, images), mentions=True)
        else:
            shown.submit(said.text, images)
        return json(takes_comments)

    async def _send_held(self, request: Request) -> Response:
        self._shown(request).conversation.send_held()
        return json()

    async def _complete(self, request: Request) -> Response:
        completions = await self._shown(request).completer.complete(await body(request, str))
        return json([completion._asdict() for completion in completions])

    async def _close_menu(self, request: Request) -> Response:
        self._shown(request).menu = None
        return json()

    async def _set_mode(self, request: Request) -> Response:
        name, conversation = await body(request, str), self._shown(request).conversation
        if name == PLAN:
            conversation.set_planning(True)
        else:
            conversation.set_mode(parse_mode(name))
        return json()

    async def _answer(self, request: Request) -> Response:
        given = await body(request, AnswerRequest)
        self._shown(request).conversation.answer(given.question, given.answer)
        return json()

    async def _stop(self, request: Request) -> Response:
        if attached := self._shown(request).attached:
            attached.interrupt()
        return json()


async def _diff_part(request: Request, patches: Sequence[str]) -> Response:
    return json(await asyncio.to_thread(part_of, patch_rows(patches), query(request, PartRequest).part))
