"""The connection to a model's server. It uses httpcore2, the layer under httpx2, which loads in half the time."""

import base64
import functools
import ssl
import string
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

import httpcore2

from handrail.core.errors import ModelError
from handrail.core.language import tr_both
from handrail.llm.faults import Fault, fault_from
from handrail.llm.framing import objects, parsed
from handrail.llm.handshake import IDLE_SECONDS, Backend
from handrail.llm.http import CONNECT_SECONDS, USER_AGENT, checked_proxy, tls_context

MAX_ERROR_BYTES = 1_000_000
HEADERS = {"user-agent": USER_AGENT, "accept": "*/*", "accept-encoding": "gzip"}


class Connection:
    """Posts to the server of `url`, and gives up after `silence` seconds without a byte."""

    def __init__(self, url: str, environ: Mapping[str, str], silence: float) -> None:
        self._proxy = proxy = checked_proxy(url, environ)
        self._timeouts = {"connect": CONNECT_SECONDS, "read": silence, "write": silence}
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=tls_context() if urlsplit(url).scheme == "https" else None,
            proxy=httpcore2.Proxy(address(proxy), _login(proxy)) if proxy else None,
            max_connections=None,
            keepalive_expiry=IDLE_SECONDS,
            network_backend=Backend(),
        )

    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncGenerator[dict[str, Any], None]:
        """Each object of the reply."""
        headers = {**HEADERS, **headers}
        if login := _login(url):
            headers["authorization"] = f"Basic {base64.b64encode(b':'.join(login)).decode()}"
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        request = self._pool.stream(
            "POST", address(url), headers=encoded, content=body, extensions={"timeout": self._timeouts}
        )
        try:
            async with request as response:
                if not 200 <= response.status < 300:
                    raise await _refusal(url, response)
                async for item in objects(_body(response)):
                    yield item
        except (httpcore2.ConnectError, httpcore2.ProxyError) as error:
            if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
                raise _untrusted(url, error.args[0]) from None
            raise self._unreachable(str(error) or tr_both("it closed the connection")) from None
        except httpcore2.ConnectTimeout:
            raise self._unreachable(tr_both("the connection timed out")) from None
        except httpcore2.TimeoutException:
            raise Fault("transient", tr_both("the reply stalled")) from None
        except httpcore2.LocalProtocolError:
            raise Fault("rejected", tr_both("one of the headers in the settings cannot be sent")) from None
        except (httpcore2.NetworkError, httpcore2.ProtocolError, zlib.error) as error:
            cause = str(error) or type(error).__name__
            raise Fault("transient", tr_both("the connection broke ({error})", error=cause)) from None

    async def aclose(self) -> None:
        await self._pool.aclose()

    def _unreachable(self, reason: str) -> Fault:
        if self._proxy:
            reason = tr_both(
                "{reason} (through the proxy at {proxy})", reason=reason, proxy=_host(self._proxy)
            )
        return Fault("unreachable", reason)


@functools.lru_cache(maxsize=8)
def address(url: str) -> httpcore2.URL:
    """The URL as it goes on the wire: in ASCII, and without its login."""
    parts = urlsplit(url)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return httpcore2.URL(
        scheme=parts.scheme,
        host=(parts.hostname or "").encode("idna"),
        port=parts.port,
        target=quote(target, safe=string.punctuation),
    )


def _untrusted(url: str, error: ssl.SSLCertVerificationError) -> ModelError:
    return ModelError(
        tr_both(
            "The certificate of {host} cannot be trusted: {reason}. If it comes from an authority of your own, "
            "name that authority's certificate in SSL_CERT_FILE.",
            host=_host(url),
            reason=str(getattr(error, "verify_message", error)).rstrip("."),
        )
    )


def _redirected(url: str, location: str) -> ModelError:
    return ModelError(
        tr_both(
            "{host} redirects to {target}. The key is sent to no other address, so if that one is right, make it "
            "the base URL.",
            host=_host(url),
            target=location.partition("?")[0][:200],
        )
    )


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _login(url: str) -> tuple[bytes, bytes] | None:
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return None
    return unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")


def _headers(response: httpcore2.Response) -> dict[str, str]:
    return {name.decode().lower(): value.decode(errors="replace") for name, value in response.headers}


async def _body(response: httpcore2.Response) -> AsyncIterator[bytes]:
    is_packed = _headers(response).get("content-encoding", "").lower() == "gzip"
    unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
    async for chunk in response.aiter_stream():
        yield unpacker.decompress(chunk) if is_packed else chunk


async def _refusal(url: str, response: httpcore2.Response) -> Fault | ModelError:
    if 300 <= response.status < 400 and (location := _headers(response).get("location")):
        return _redirected(url, location)
    data = b""
    async for chunk in _body(response):
        if len(data := data + chunk) > MAX_ERROR_BYTES:
            break
    text = (data or response.extensions["reason_phrase"]).decode(errors="replace")
    return fault_from(parsed(data) or text, response.status, _headers(response))
