"""The page can run commands, so every request has to prove that it comes from the user's own tab."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handrail.core.language import tr

MAX_BODY_BYTES = 30_000_000
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}


class Guarded:
    """The token is the first part of every path. A cookie would also go to each dev server on this host."""

    def __init__(self, app: ASGIApp, token: str, hosts: set[str] | None) -> None:
        """`hosts` are the names that it answers to; None for any."""
        self._app = app
        self._token = token.encode()
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host, given = headers.get("host", ""), scope["path"].removeprefix("/").partition("/")[0]
        if self._hosts is not None and (host.rpartition(":")[0] or host) not in self._hosts:
            return PlainTextResponse(tr("That is not this server's name."), 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse(tr("Another site may not use this page."), 403)
        if not secrets.compare_digest(given.encode(errors="replace"), self._token):
            return PlainTextResponse(tr("Open the address that `handrail web` printed."), 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(tr("A message may hold up to 30 MB, and must say its length."), 413)
        return None
