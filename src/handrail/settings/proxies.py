"""The user's own proxy, as the usual variables name it."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from handrail.core.hosts import ip_address, is_loopback


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """The proxy through which `url` is reached, or None if it is reached directly."""

    def variable(name: str) -> str:
        return (environ.get(name) or environ.get(name.upper(), "")).strip()

    parts = urlsplit(url)
    proxy = variable(f"{parts.scheme}_proxy") or variable("all_proxy")
    if not proxy or is_loopback(parts.hostname or "") or _is_exempt(url, variable("no_proxy")):
        return None
    # Common proxy tools export socks://, which names no version.
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def _is_exempt(url: str, no_proxy: str) -> bool:
    """Whether NO_PROXY names the host, a domain above it, or a range that holds its address."""
    import urllib.request

    parts, entries = urlsplit(url), no_proxy.replace(",", " ").replace(";", " ").split()
    if address := ip_address(parts.hostname or ""):
        for entry in entries:
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry, strict=False):
                    return True
    domains = ",".join(entry.removeprefix("*") for entry in entries)
    return "*" in entries or urllib.request.proxy_bypass_environment(parts.netloc, {"no": domains})  # type: ignore[attr-defined]
