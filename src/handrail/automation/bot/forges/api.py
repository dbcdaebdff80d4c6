"""The HTTP that all forges share: the token, rate limits, redirects and pages."""

import abc
import asyncio
import base64
import contextlib
import itertools
import time
from collections.abc import Mapping
from typing import Any, ClassVar

import httpx2

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.core.redaction import Redactor, map_strings
from handrail.core.secrets import Secret, secrets_in_table
from handrail.core.text import printable
from handrail.llm.faults import retry_after
from handrail.llm.http import open_client
from handrail.workspace.jobs.output import plain

ATTEMPTS = 5
LONGEST_WAIT = 900
MAX_REDIRECTS = 5
PAGE = 50
Json = dict[str, Any]


class ForgeError(HandrailError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Api(abc.ABC):
    """A client for one repository's part of a forge's API."""

    git_user: ClassVar[str] = "x-access-token"
    page_size: ClassVar[str] = "per_page"

    def __init__(self, api: str, repo: str, token: str, environ: Mapping[str, str]) -> None:
        self.api, self.repo, self.token = api.rstrip("/"), repo, token
        self._client = open_client(api, environ, 60)
        own = [Secret("token", token), Secret("token", self.git_credential)]
        self.redact = Redactor([*own, *secrets_in_table(environ)])

    @property
    @abc.abstractmethod
    def root(self) -> str:
        """The path of the repository in the API."""

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.token}", "accept": "application/json"}

    @property
    def git_credential(self) -> str:
        return base64.b64encode(f"{self.git_user}:{self.token}".encode()).decode()

    def postable(self, text: str) -> str:
        """Return the text without escape codes and secrets. All that is sent to the forge passes here."""
        return self.redact(printable(plain(text)))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """Make a request. `path` starts at the repository, or with // at the API."""
        url = self.api + (path[1:] if path.startswith("//") else self.root + path)
        return await self.request(method, httpx2.URL(url, params=query or None), body)

    async def request(self, method: str, url: httpx2.URL, body: Json | None) -> Any:
        """Make a request, waiting out rate limits, and return the reply's JSON."""
        body = map_strings(self.postable, body)
        for attempt in itertools.count(1):
            response = await self._send(method, url, body)
            wait = _wait(response, method, attempt)
            if wait is None or wait > LONGEST_WAIT or attempt == ATTEMPTS:
                break
            await asyncio.sleep(wait)
        with contextlib.suppress(ValueError):
            if response.is_success:
                return response.json() if response.content else None
        said = " ".join(self.redact(response.text)[:200].split())
        status = 429 if _is_throttled(response) else response.status_code
        raise ForgeError(
            tr_both(
                "{method} {url} gave HTTP {status_code}: {said}",
                method=method,
                url=url,
                status_code=response.status_code,
                said=said,
            ),
            status,
        )

    async def _send(self, method: str, url: httpx2.URL, body: Json | None) -> httpx2.Response:
        """Follow redirects within the API's origin. The method stays, since Gitea answers a POST with 301."""
        for _ in range(MAX_REDIRECTS):
            try:
                response = await self._client.request(method, url, json=body, headers=self.headers)
            except httpx2.RequestError as error:
                raise ForgeError(
                    tr_both(
                        "Cannot reach {api}: {error}.", api=self.api, error=error or tr_both("it timed out")
                    )
                ) from None
            if response.next_request is None:
                return response
            target = response.next_request.url
            if (target.scheme, target.netloc) != (url.scheme, url.netloc):
                raise ForgeError(
                    tr_both(
                        "{api} redirects to {scheme}://{netloc}, and the token was not sent there. If the forge "
                        "has moved, give its new address with --api.",
                        api=self.api,
                        scheme=target.scheme,
                        netloc=target.netloc.decode(),
                    )
                )
            url = target
        raise ForgeError(tr_both("{api} keeps redirecting.", api=self.api))

    async def pages(self, path: str, **query: Any) -> list[Json]:
        """A whole list. A page that repeats the last one ends it, since some lists ignore paging."""
        found: list[Json] = []
        last = None
        for page in itertools.count(1):
            items = await self.call("GET", path, None, **query, page=page, **{self.page_size: PAGE})
            if not items or items == last:
                break
            found, last = found + items, items
        return found


def _is_throttled(response: httpx2.Response) -> bool:
    """Whether a rate limit refused the request. GitHub says so with 403, as it does for a lack of rights."""
    if response.status_code != 403:
        return response.status_code == 429
    headers = response.headers
    return (
        headers.get("x-ratelimit-remaining") == "0"
        or "retry-after" in headers
        or "rate limit" in response.text
    )


def _wait(response: httpx2.Response, method: str, attempt: int) -> float | None:
    """How long to wait before sending again. A POST that may have been carried out is never repeated."""
    status, headers = response.status_code, response.headers
    is_throttled = _is_throttled(response)
    if not (is_throttled or (status >= 500 and method != "POST")):
        return None
    if (wait := retry_after(headers)) is not None:
        return wait
    with contextlib.suppress(KeyError, ValueError):
        if is_throttled:
            return max(float(headers.get("x-ratelimit-reset") or headers["ratelimit-reset"]) - time.time(), 1)
    return float(2 ** (attempt - 1))
