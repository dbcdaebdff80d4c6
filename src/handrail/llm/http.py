"""HTTP for the whole program: a client that obeys the proxy variables, and a model's reply as a stream of objects."""

import contextlib
import importlib
import json
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from handrail.core.errors import SettingsError
from handrail.core.language import tr_both, tr_later
from handrail.llm.faults import Fault, fault_from
from handrail.settings.proxies import proxy_for

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 20
MAX_EVENT_BYTES = 64_000_000
EVENT_TOO_LARGE = tr_later("one event of its reply is over 64 MB")
MAX_ERROR_BYTES = 1_000_000
USER_AGENT = "handrail"


def preload() -> None:
    """Import the HTTP library on a thread, so that it loads while a launch waits for the sandbox's probe and git."""
    threading.Thread(target=importlib.import_module, args=("httpx2",)).start()


def open_client(url: str, environ: Mapping[str, str], silence: float) -> "httpx2.AsyncClient":
    """A client for `url`'s host alone, which gives up after `silence` seconds without a byte."""
    import httpx2

    proxy = proxy_for(url, environ)
    # Certificates are slow to load.
    uses_tls = "https" in (urlsplit(url).scheme, urlsplit(proxy or "").scheme)
    try:
        transport = httpx2.AsyncHTTPTransport(proxy=proxy, verify=uses_tls)
    except (ValueError, httpx2.InvalidURL):
        raise SettingsError(
            tr_both("The proxy variable should look like http://HOST:PORT or socks5://HOST:PORT.")
        ) from None
    timeout = httpx2.Timeout(silence, connect=CONNECT_SECONDS)
    return httpx2.AsyncClient(transport=transport, timeout=timeout, headers={"user-agent": USER_AGENT})


async def post(
    client: "httpx2.AsyncClient", url: str, headers: Mapping[str, str], body: bytes
) -> AsyncGenerator[dict[str, Any], None]:
    """Each object of the reply, be it server-sent events, JSON Lines or one whole body."""
    import httpx2

    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    try:
        async with client.stream("POST", url, headers=encoded, content=body) as response:
            if not response.is_success:
                data = b""
                async for chunk in response.aiter_bytes():
                    if len(data := data + chunk) > MAX_ERROR_BYTES:
                        break
                reason = _parsed(data) or data.decode(errors="replace") or response.reason_phrase
                raise fault_from(reason, response.status_code, response.headers)
            async for item in _objects(response.aiter_bytes()):
                yield item
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise Fault("unreachable", str(error) or tr_both("the connection timed out")) from None
    except httpx2.TimeoutException:
        raise Fault("transient", tr_both("the reply stalled")) from None
    except httpx2.LocalProtocolError:
        raise Fault("rejected", tr_both("one of the headers in the settings cannot be sent")) from None
    except httpx2.RequestError as error:
        raise Fault(
            "transient", tr_both("the connection broke ({error})", error=error or type(error).__name__)
        ) from None


async def _objects(chunks: AsyncIterator[bytes]) -> AsyncIterator[dict[str, Any]]:
    """The content type is no guide: gateways label all three wrongly."""
    pending: list[bytes] = []
    first, size = b"", 0
    async for line in _lines(chunks):
        first = first or line[:100]
        if line and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            size = len(line) + (size if pending else 0)
            if size > MAX_EVENT_BYTES:
                raise Fault("rejected", tr_both(EVENT_TOO_LARGE))
            pending.append(line.removeprefix(b"data:"))
        if (
            pending
            and (not line or len(pending) == 1)
            and isinstance(item := _parsed(b"\n".join(pending)), dict)
        ):
            pending.clear()
            yield item
        elif not line and first.startswith((b"data:", b"event:", b":")):
            pending.clear()
    if isinstance(item := _parsed(b"\n".join(pending)), dict):
        yield item
    elif first.lstrip().startswith(b"<"):
        raise Fault(
            "rejected",
            tr_both("it answered with a web page, so the base URL is probably wrong (is /v1 missing?)"),
        )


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


def _parsed(data: bytes) -> Any:
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        return msgspec.json.decode(data)
    with contextlib.suppress(ValueError):  # half of a surrogate pair, or stray bytes
        return json.loads(data.decode(errors="replace"))
    return None
