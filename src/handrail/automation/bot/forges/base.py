"""What the bot needs from a forge."""

import abc
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from handrail.automation.bot.forges.api import Api, ForgeError, Json
from handrail.core.language import tr_later

REVIEW_TITLE = tr_later("Findings on single lines.")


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


class Forge(Api):
    """One repository on a forge. Call `locate` first."""

    repository: Repository
    _me = ""

    async def _identify(self, thread: Thread) -> str:
        return str((await self.call("GET", "//user"))["username"])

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

    async def _last_label_event(self, path: str, label: str) -> Json:
        """The latest of the events at `path` that is about `label`. Empty if there is none."""
        for event in reversed(await self.pages(path)):
            if (event.get("label") or {}).get("name", "").lower() == label:
                return event
        return {}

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
