"""Reading a request's JSON, and answering it."""

from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from handrail.core.language import tr
from handrail.core.text import encodable

T = TypeVar("T")


async def body(request: Request, kind: type[T]) -> T:
    return msgspec.json.decode(await request.body() or b"{}", type=kind)


def query(request: Request, kind: type[T]) -> T:
    return msgspec.convert(dict(request.query_params), kind, strict=False)


def json(value: object = None) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def refused(_: Request, error: Exception) -> Response:
    return PlainTextResponse(encodable(tr(str(error))), 400)
