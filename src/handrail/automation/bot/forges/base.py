"""What the bot needs from a forge, and the HTTP that all forges share."""

import abc
import asyncio
import base64
import contextlib
import itertools
import time
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import httpx2

from handrail.core.errors import HandrailError
from handrail.llm.http import open_client

ATTEMPTS = 5
LONGEST_WAIT = 900
PAGE = 50
Json = dict[str, Any]


class ForgeError(HandrailError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Thread(NamedTuple):
    """An issue or a pull request. Some forges number the two apart."""

    number: int
    is_pull: bool = False


class Post(NamedTuple):
    """A comment, or with a `title` the opening of a thread."""

    id: str
    author: str
    body: str
    title: str = ""


class Pull(NamedTuple):
    number: int
    branch: str
    """Empty if it comes from a fork."""
    ref: str
    base: str
    url: str


class Repository(NamedTuple):
    default_branch: str
    clone_url: str


class Forge(abc.ABC):
    git_user: ClassVar[str] = "x-access-token"
    page_size: ClassVar[str] = "per_page"

    def __init__(self, api: str, repo: str, token: str, environ: Mapping[str, str]) -> None:
        self.api, self.repo, self.token = api.rstrip("/"), repo, token
        self._client = open_client(api, environ, 60)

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

    @abc.abstractmethod
    async def me(self) -> str: ...

    @abc.abstractmethod
    async def repository(self) -> Repository: ...

    @abc.abstractmethod
    async def _can_write(self, user: str) -> bool: ...

    @abc.abstractmethod
    async def open_threads(self) -> dict[Thread, str]:
        """Each with a stamp that changes when the thread does."""

    @abc.abstractmethod
    async def opening(self, thread: Thread) -> Post: ...

    @abc.abstractmethod
    async def comments(self, thread: Thread) -> list[Post]:
        """The oldest first."""

    @abc.abstractmethod
    async def labelling(self, thread: Thread, label: str) -> Post | None:
        """Who last put `label` on, if it is still there."""

    @abc.abstractmethod
    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        """Add a comment, or rewrite the one with `id`. Returns its id."""

    @abc.abstractmethod
    async def pulls(self) -> list[Pull]:
        """The open ones."""

    @abc.abstractmethod
    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        """Open a pull request, or bring the one with `number` up to date."""

    async def can_write(self, user: str) -> bool:
        """A look-up that fails is a no."""
        with contextlib.suppress(ForgeError, LookupError, TypeError):
            return bool(user) and await self._can_write(user)
        return False

    async def aclose(self) -> None:
        await self._client.aclose()

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """`path` starts at the repository, or with // at the API."""
        url = self.api + (path[1:] if path.startswith("//") else self.root + path)
        for attempt in itertools.count(1):
            try:
                response = await self._client.request(
                    method, url, json=body, params=query, headers=self.headers
                )
            except httpx2.RequestError as error:
                raise ForgeError(f"Cannot reach {self.api}: {error or 'it timed out'}.") from None
            wait = _wait(response, method, attempt)
            if wait is None or wait > LONGEST_WAIT or attempt == ATTEMPTS:
                break
            await asyncio.sleep(wait)
        with contextlib.suppress(ValueError):
            if response.is_success:
                return response.json() if response.content else None
        said = " ".join(response.text.replace(self.token, "[token]")[:200].split())
        raise ForgeError(f"{method} {url} gave HTTP {response.status_code}: {said}", response.status_code)

    async def pages(self, path: str, **query: Any) -> list[Json]:
        """A page that repeats the last one ends it, since some lists ignore paging."""
        found: list[Json] = []
        last = None
        for page in itertools.count(1):
            items = await self.call("GET", path, None, **query, page=page, **{self.page_size: PAGE})
            if not items or items == last:
                break
            found, last = found + items, items
        return found


def _wait(response: httpx2.Response, method: str, attempt: int) -> float | None:
    """How long to wait before sending again. A POST that may have been carried out is never repeated."""
    status, headers = response.status_code, response.headers
    is_throttled = status == 429 or (
        status == 403 and (headers.get("x-ratelimit-remaining") == "0" or "retry-after" in headers)
    )
    if not (is_throttled or (status >= 500 and method != "POST")):
        return None
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        if is_throttled:
            return max(float(headers.get("x-ratelimit-reset") or headers["ratelimit-reset"]) - time.time(), 1)
    return float(2 ** (attempt - 1))
