"""Reading a request's JSON, and answering it."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from handrail.core.advice import advice_in
from handrail.core.language import tr
from handrail.core.text import encodable
from handrail.shells.web.conversation import WebConversation

T = TypeVar("T")
Handler = Callable[[WebConversation, Request], Awaitable[object]]


class Routes(list[Route]):
    """Routes under one conversation. A handler is given that conversation, and returns what is sent as JSON."""

    def add(self, method: str, path: str) -> Callable[[Handler], None]:
        def register(handler: Handler) -> None:
            async def endpoint(request: Request) -> Response:
                return json(await handler(request.app.state.hub.find(request.path_params["id"]), request))

            self.append(Route(path, endpoint, methods=[method]))

        return register


async def body(request: Request, kind: type[T]) -> T:
    return msgspec.json.decode(await request.body() or b"{}", type=kind)


def query(request: Request, kind: type[T]) -> T:
    return msgspec.convert(dict(request.query_params), kind, strict=False)


def json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def refused(_: Request, error: Exception) -> Response:
    advice = advice_in(error)
    text = advice.cause if advice else str(error)
    return PlainTextResponse(encodable(tr(text)), 400)
