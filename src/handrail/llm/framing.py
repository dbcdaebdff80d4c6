"""A model's reply as a stream of objects, be it server-sent events, JSON Lines or one whole body."""

import codecs
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from handrail.core.language import tr_both, tr_later
from handrail.llm.faults import Fault

MAX_EVENT_BYTES = 64_000_000
EVENT_TOO_LARGE = tr_later("one event of its reply is over 64 MB")


async def objects(chunks: AsyncIterator[bytes]) -> AsyncIterator[dict[str, Any]]:
    """The content type is no guide: gateways label all three wrongly."""
    pending: list[bytes] = []
    first, size = b"", 0
    async for line in _lines(chunks):
        if not first:
            line = line.removeprefix(codecs.BOM_UTF8)
            first = line[:100]
        if line and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            size = len(line) + (size if pending else 0)
            if size > MAX_EVENT_BYTES:
                raise Fault("rejected", tr_both(EVENT_TOO_LARGE))
            pending.append(line.removeprefix(b"data:"))
        if (not line or len(pending) == 1) and (item := _object(pending)) is not None:
            pending.clear()
            yield item
        elif not line and first.startswith((b"data:", b"event:", b":")):
            pending.clear()
    if (item := _object(pending)) is not None:
        yield item
    elif first.lstrip().startswith(b"<"):
        raise Fault(
            "rejected",
            tr_both("it answered with a web page, so the base URL is probably wrong (is /v1 missing?)"),
        )


def _object(lines: list[bytes]) -> dict[str, Any] | None:
    data = b"\n".join(lines).lstrip()
    return parsed(data) if data.startswith(b"{") else None


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    partial = bytearray()
    async for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for piece in whole:
            yield (bytes(partial) + piece).rstrip(b"\r")
            partial.clear()
        partial += rest
        if len(partial) > MAX_EVENT_BYTES:
            raise Fault("rejected", tr_both(EVENT_TOO_LARGE))
    yield bytes(partial)


def parsed(data: bytes) -> Any:
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        return msgspec.json.decode(data)
    with contextlib.suppress(ValueError):  # half of a surrogate pair, or stray bytes
        return json.loads(data.decode(errors="replace"))
    return None
