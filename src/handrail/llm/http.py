"""An HTTP client that obeys the proxy variables, for all but a model's replies."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from handrail.core.errors import SettingsError
from handrail.core.language import tr_both
from handrail.settings.proxies import proxy_for

if TYPE_CHECKING:
    import ssl

    import httpx2

CONNECT_SECONDS = 20
USER_AGENT = "handrail"
PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def open_client(url: str, environ: Mapping[str, str], silence: float) -> "httpx2.AsyncClient":
    """A client for `url`'s host alone, which gives up after `silence` seconds without a byte."""
    import httpx2

    proxy = checked_proxy(url, environ)
    uses_tls = "https" in (urlsplit(url).scheme, urlsplit(proxy or "").scheme)
    transport = httpx2.AsyncHTTPTransport(proxy=proxy, verify=tls_context() if uses_tls else False)
    timeout = httpx2.Timeout(silence, connect=CONNECT_SECONDS)
    return httpx2.AsyncClient(transport=transport, timeout=timeout, headers={"user-agent": USER_AGENT})


@functools.cache
def tls_context() -> "ssl.SSLContext":
    """The system's certificates, which are slow to load."""
    import httpcore2

    try:
        context = httpcore2.default_ssl_context()
    except OSError as error:
        if not (path := os.environ.get("SSL_CERT_FILE")):
            raise
        raise SettingsError(
            tr_both(
                "SSL_CERT_FILE names {path}, from which no certificate can be read: {error}",
                path=path,
                error=error.strerror,
            )
        ) from None
    context.set_alpn_protocols(["http/1.1"])
    return context


def checked_proxy(url: str, environ: Mapping[str, str]) -> str | None:
    """The proxy for `url`, if there is one. One that cannot be used is an error."""
    if (proxy := proxy_for(url, environ)) and not is_address(proxy, PROXY_SCHEMES):
        raise SettingsError(
            tr_both("The proxy variable should look like http://HOST:PORT or socks5://HOST:PORT.")
        )
    return proxy


def is_address(url: str, schemes: Sequence[str]) -> bool:
    """Whether the URL has one of the schemes, and a host and port that could be connected to."""
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in schemes and bool(host) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
