"""What the page can ask for, apart from review."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Annotated

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from handrail.conversation import records
from handrail.conversation.attachments import picture
from handrail.conversation.commands.choices import choose_mode, offered_modes
from handrail.conversation.inbox import is_message
from handrail.conversation.reviewing import Comment, with_comments
from handrail.conversation.worktrees import enter_worktree
from handrail.core.approval import Answer
from handrail.core.errors import HandrailError, explained
from handrail.core.events import CheckRun
from handrail.core.language import language, tr, translations
from handrail.core.messages import UserMessage
from handrail.core.text import encodable, printable
from handrail.shells.web import html, review_routes
from handrail.shells.web.assets import Assets
from handrail.shells.web.conversation import WebConversation
from handrail.shells.web.diff_rows import part_of, patch_rows
from handrail.shells.web.exchange import Routes, body, json, query, refused
from handrail.shells.web.hub import Hub, Tab
from handrail.shells.web.items import Item

FRAME_SECONDS = 0.06
PART_TESTS = 500
routes = Routes()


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
        "modes": offered_modes(),
    }

    async def new(request: Request) -> Response:
        worktree = (await body(request, NewRequest)).worktree or None
        return json(hub.start(await asyncio.to_thread(enter_worktree, hub.settings, worktree)).id)

    top = [
        Route("/settings", lambda _: json(settings)),
        Route("/conversations", new, methods=["POST"]),
        Mount(
            "/conversations/{id}", routes=[WebSocketRoute("/frames", _frames), *routes, *review_routes.routes]
        ),
        Route("/{name:path}", Assets().serve),
    ]
    refusals = dict.fromkeys((HandrailError, msgspec.DecodeError, OSError), refused)
    app = Starlette(routes=[Mount(f"/{token}", routes=top)], exception_handlers=refusals)
    app.state.hub = hub
    return app


async def _frames(socket: WebSocket) -> None:
    """A WebSocket, since a browser keeps only six requests to one server open."""
    await socket.accept()
    with contextlib.suppress(WebSocketDisconnect):
        try:
            await _keep_up_to_date(socket, socket.app.state.hub.find(socket.path_params["id"]))
        except (HandrailError, OSError) as error:
            await socket.send_json({"gone": tr(explained(error))})
            await socket.close()


async def _keep_up_to_date(socket: WebSocket, shown: WebConversation) -> None:
    shown.watch(tab := Tab(socket.app.state.hub, shown))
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


def _item(shown: WebConversation, request: Request) -> Item:
    items, index = shown.transcript.items, request.path_params["index"]
    if index >= len(items):
        raise HandrailError(tr("That is no longer in the conversation."))
    return items[int(index)]


@routes.add("GET", "/items/{index:int}")
async def _detail(shown: WebConversation, request: Request) -> object:
    return _item(shown, request).detail()


@routes.add("GET", "/items/{index:int}/diff")
async def _item_diff(shown: WebConversation, request: Request) -> object:
    return await _diff_part(request, _item(shown, request).patches())


@routes.add("GET", "/questions/{question}/diff")
async def _question_diff(shown: WebConversation, request: Request) -> object:
    asked = shown.state.question
    is_open = asked and asked.id == request.path_params["question"]
    return await _diff_part(request, [asked.question.detail] if asked and is_open else [])


@routes.add("GET", "/attempts/{number:int}/diff")
async def _attempt_diff(shown: WebConversation, request: Request) -> object:
    conversation = shown.conversation
    diffs = await asyncio.to_thread(conversation.attempt_diffs, request.path_params["number"])
    return await _diff_part(request, list(diffs.values()))


def _check(shown: WebConversation, request: Request) -> CheckRun:
    if not (checks := _item(shown, request).checks()[request.path_params["number"] :]):
        raise HandrailError(tr("That is no longer in the conversation."))
    return checks[0]


@routes.add("GET", "/items/{index:int}/checks/{number:int}")
async def _check_output(shown: WebConversation, request: Request) -> object:
    check = _check(shown, request)
    output = await asyncio.to_thread(records.check_output, shown.settings, check)
    return {"tests": check.tests, "output": html.linked(output)}


@routes.add("GET", "/items/{index:int}/checks/{number:int}/tests")
async def _check_tests(shown: WebConversation, request: Request) -> object:
    """One part of the tests, and how many come after it."""
    wanted, settings = query(request, PartRequest), shown.settings
    cases = await asyncio.to_thread(records.check_tests, settings, _check(shown, request), wanted.search)
    if cases is None:
        raise HandrailError(tr("The list of this run's tests is no longer kept."))
    rest = cases[wanted.part * PART_TESTS :]
    rows = [(printable(case.name), case.outcome) for case in rest[:PART_TESTS]]
    return {"rows": rows, "left": len(rest) - len(rows)}


@routes.add("GET", "/jobs/{job:int}")
async def _job_log(shown: WebConversation, request: Request) -> str:
    job = shown.conversation.job(request.path_params["job"])
    return html.linked(job.output.everything(), job.ports)


@routes.add("POST", "/jobs/{job:int}")
async def _stop_job(shown: WebConversation, request: Request) -> None:
    await shown.conversation.job(request.path_params["job"]).stop()


@routes.add("POST", "/messages")
async def _say(shown: WebConversation, request: Request) -> bool:
    """Answers whether the comments went along. They do with a message, and not with a command."""
    said = await body(request, MessageRequest)
    images = await asyncio.to_thread(lambda: tuple(map(picture, said.images)))
    shown.menu = None
    takes_comments = bool(said.comments) and is_message(said.text)
    if takes_comments:
        text = with_comments(said.text, said.comments)
        shown.conversation.send(UserMessage(text, images), mentions=True)
    else:
        shown.submit(said.text, images)
    return takes_comments


@routes.add("POST", "/held")
async def _send_held(shown: WebConversation, request: Request) -> None:
    shown.conversation.send_held()


@routes.add("POST", "/completions")
async def _complete(shown: WebConversation, request: Request) -> object:
    completions = await shown.completer.complete(await body(request, str))
    return [completion._asdict() for completion in completions]


@routes.add("POST", "/menu")
async def _close_menu(shown: WebConversation, request: Request) -> None:
    shown.menu = None


@routes.add("POST", "/mode")
async def _set_mode(shown: WebConversation, request: Request) -> None:
    choose_mode(shown.conversation, await body(request, str))


@routes.add("POST", "/answer")
async def _answer(shown: WebConversation, request: Request) -> None:
    given = await body(request, AnswerRequest)
    shown.conversation.answer(given.question, given.answer)


@routes.add("POST", "/stop")
async def _stop(shown: WebConversation, request: Request) -> None:
    if attached := shown.attached:
        attached.interrupt()


async def _diff_part(request: Request, patches: Sequence[str]) -> object:
    return await asyncio.to_thread(part_of, patch_rows(patches), query(request, PartRequest).part)
