"""What the bot needs from a forge, and the HTTP that all forges share."""

import abc
import asyncio
import base64
import contextlib
import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import httpx2

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both, tr_later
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
REVIEW_TITLE = tr_later("Findings on single lines.")
Json = dict[str, Any]


class ForgeError(HandrailError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Thread(NamedTuple):
    """An issue or a pull request. Some forges number the two apart."""

    number: int
    is_pull: bool = False


class Place(NamedTuple):
    """Where in a pull request's diff a comment stands. `line` is 0 if it is on no line of the new file."""

    path: str
    line: int
    reply_to: str
    """The id that the forge wants in order to add a reply there."""


class Post(NamedTuple):
    """A comment, a review, or with a `title` the opening of a thread."""

    id: str
    author: str
    body: str
    title: str = ""
    time: str = ""
    review: str = ""
    """The id of the review that it is part of."""
    place: Place | None = None


class Remark(NamedTuple):
    """A review's finding, on a line that the diff shows."""

    path: str
    line: int
    old_path: str
    old_line: int | None
    """None if the line was added."""
    body: str


class Pull(NamedTuple):
    number: int
    branch: str
    """Empty if it comes from a fork."""
    ref: str
    base: str
    url: str


class Repository(NamedTuple):
    name: str
    default_branch: str
    clone_url: str


class Forge(abc.ABC):
    """One repository on a forge. Call `locate` first."""

    repository: Repository
    git_user: ClassVar[str] = "x-access-token"
    page_size: ClassVar[str] = "per_page"

    def __init__(self, api: str, repo: str, token: str, environ: Mapping[str, str]) -> None:
        self.api, self.repo, self.token = api.rstrip("/"), repo, token
        self._client = open_client(api, environ, 60)
        self._me = ""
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

    @abc.abstractmethod
    async def _identify(self, thread: Thread) -> str: ...

    @abc.abstractmethod
    async def _repository(self) -> Repository: ...

    @abc.abstractmethod
    async def _can_write(self, user: str) -> bool: ...

    @abc.abstractmethod
    async def open_threads(self) -> dict[Thread, str]:
        """The open threads, each with a stamp that changes when the thread does."""

    @abc.abstractmethod
    async def opening(self, thread: Thread) -> Post: ...

    @abc.abstractmethod
    async def comments(self, thread: Thread) -> list[Post]:
        """The thread's comments, the oldest first."""

    @abc.abstractmethod
    async def reviews(self, number: int) -> list[Post]:
        """A pull request's submitted reviews and comments on lines, unless `comments` gives them."""

    @abc.abstractmethod
    async def review(self, number: int, commit: str, remarks: Sequence[Remark]) -> None:
        """Put remarks on their lines in `commit`, neither approving nor requesting changes."""

    @abc.abstractmethod
    async def reply(self, number: int, post: Post, body: str) -> None:
        """Answer a post that has a `place`, in that place."""

    @abc.abstractmethod
    async def labelling(self, thread: Thread, label: str) -> Post | None:
        """Who last put `label` on, if it is still there."""

    @abc.abstractmethod
    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        """Add a comment, or rewrite the one with `id`. Returns its id."""

    @abc.abstractmethod
    async def pulls(self) -> list[Pull]:
        """The open pull requests."""

    @abc.abstractmethod
    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        """Open a pull request, or bring the one with `number` up to date."""

    def postable(self, text: str) -> str:
        """Return the text without escape codes and secrets. All that is sent to the forge passes here."""
        return self.redact(printable(plain(text)))

    async def locate(self) -> None:
        """Read `repository`, and use its present name: GitLab refuses writes to a former one."""
        self.repository = await self._repository()
        self.repo = self.repository.name

    async def me(self, thread: Thread) -> str:
        """The name that the token writes under. Some tokens can learn it only by acting on a thread."""
        self._me = self._me or await self._identify(thread)
        return self._me

    async def can_write(self, user: str) -> bool:
        """Whether `user` has write access. A look-up that fails is a no."""
        with contextlib.suppress(ForgeError, LookupError, TypeError):
            return bool(user) and await self._can_write(user)
        return False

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
