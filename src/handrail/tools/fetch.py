"""`fetch`: a URL as Markdown."""

import asyncio
import re
from urllib.parse import urljoin, urlsplit, urlunsplit

from handrail.core.access import Host
from handrail.core.decoding import decode
from handrail.core.errors import ToolError
from handrail.core.hosts import Address, Obstacle, is_loopback
from handrail.core.language import tr_both
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.llm.http import open_client
from handrail.safety.gate import Gate
from handrail.settings.table import Settings
from handrail.text.hosts import denial, explain
from handrail.workspace.jobs.table import Jobs

MAX_BYTES = 3_000_000
PAGE_CHARACTERS = 20_000
MAX_REDIRECTS = 6
SECONDS = 60


def own_server(url: str, jobs: Jobs) -> str | None:
    """If `url` is one of the workspace's servers, the address at which this machine reaches it."""
    parts = urlsplit(url)
    port = jobs.host_port(parts.port) if parts.port and is_loopback(parts.hostname or "") else None
    return urlunsplit(parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}")) if port else None


def web_address(url: str) -> str:
    if "://" not in url:
        url = ("http://" if is_loopback(re.split("[:/]", url)[0]) else "https://") + url
    try:
        is_valid = urlsplit(url).scheme in ("http", "https") and "*" not in Address.of_url(url).name
    except ValueError:
        is_valid = False
    if not is_valid or "\\" in urlsplit(url).netloc:
        raise ToolError(tr_both("Only http and https addresses can be opened."))
    return url


class FetchTool:
    def __init__(self, settings: Settings, jobs: Jobs, gate: Gate) -> None:
        self._settings = settings
        self._jobs = jobs
        self._gate = gate

    def tools(self) -> list[Tool]:
        return [tool_from(self.fetch, Effect.READ, lambda url, **_: [self._host(web_address(url))])]

    async def fetch(self, invocation: Invocation, url: str, start: int = 0) -> Output:
        """Get a web page as Markdown, from character start. Needs network approval."""
        url = web_address(url)
        for _ in range(MAX_REDIRECTS):
            status, headers, data = await self._get(invocation, own_server(url, self._jobs) or url)
            if not (300 <= status < 400 and "location" in headers):
                break
            approved, url = urlsplit(url).netloc, web_address(urljoin(url, headers["location"]))
            if urlsplit(url).netloc != approved or self._gate.forbids("fetch", url):
                await self._gate.require(invocation, self._host(url))
        else:
            raise ToolError(
                tr_both("It redirects more than {max_redirects} times.", max_redirects=MAX_REDIRECTS)
            )
        text = await asyncio.to_thread(self._as_text, data, headers.get("content-type", ""), url)
        start = max(start, 0)
        end = start + PAGE_CHARACTERS
        lines = [f"HTTP {status} {url}\n", text[start:end]]
        if end < len(text):
            lines.append(f"[{len(text):,} characters in all. For more, use start={end}.]")
        if len(data) > MAX_BYTES:
            lines.append("[Only the first 3 MB were fetched.]")
        return Output("\n".join(lines), ok=status < 400)

    def _host(self, url: str) -> Host:
        return Host(url, is_known=bool(own_server(url, self._jobs)))

    async def _get(self, invocation: Invocation, url: str) -> tuple[int, dict[str, str], bytes]:
        """GET from a host that the gate allowed, through the proxy, which checks where its name leads."""
        import httpx2

        from handrail.safety.proxy.routes import Router
        from handrail.safety.proxy.server import Proxy

        async def admit(address: Address) -> Address:
            return address

        data, router = bytearray(), Router(self._settings.environ, not self._gate.is_network_open)
        obstacles: list[Obstacle] = []
        try:
            with Proxy(admit, obstacles.append, router, explains=False) as proxy:
                async with (
                    asyncio.timeout(SECONDS),
                    open_client(url, {"all_proxy": proxy.url}, SECONDS) as client,
                    client.stream("GET", url) as response,
                ):
                    async for chunk in response.aiter_bytes():
                        data += chunk
                        if len(data) > MAX_BYTES:
                            break
        except (httpx2.RequestError, httpx2.InvalidURL, TimeoutError) as error:
            if obstacles:
                if decision := denial(obstacles[0], invocation.call.id):
                    invocation.emit(decision)
                raise ToolError(explain(obstacles[0])) from None
            reason = str(error) or tr_both("it timed out")
            raise ToolError(
                tr_both("{url} could not be fetched: {reason}.", url=url, reason=reason)
            ) from None
        return response.status_code, dict(response.headers), bytes(data)

    def _as_text(self, data: bytes, content_type: str, url: str) -> str:
        from handrail.workspace.textfile import is_binary

        if is_binary(data) or content_type.startswith(("image/", "application/pdf")):
            kind = content_type or "binary"
            raise ToolError(tr_both("It is {kind}, not text. Download it with a command.", kind=kind))
        text = decode(data, re.findall(r"charset=\"?([\w-]+)", content_type) or self._settings.encodings).text
        if "html" not in content_type:
            return text
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter

        page = BeautifulSoup(text, "html.parser")
        for clutter in page(["script", "style", "svg", "nav", "noscript", "img"]):
            clutter.decompose()
        for link in page("a", href=True):
            link["href"] = urljoin(url, str(link["href"]))
        return re.sub(r"\n{3,}", "\n\n", MarkdownConverter(heading_style="atx").convert_soup(page)).strip()
