"""Reading a thread: who asked for what, and what the bot has already answered."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from handrail.automation.bot.forges.base import Forge, Post, Thread

LABEL = "handrail"
MENTION = re.compile(r"(?<![A-Za-z0-9_`/])@handrail(?![A-Za-z0-9_/-])", re.IGNORECASE)
MARKER = re.compile(r"<!-- handrail:([\w -]*)-->\s*\Z")
MAX_COMMENT = 30_000


def visible(text: str) -> str:
    """`text` without hidden comments and invisible characters."""
    shown = re.sub(r"<!--.*?(-->|\Z)", "", text, flags=re.DOTALL)
    return "".join(
        character for character in shown if unicodedata.category(character) not in ("Cf", "Cs")
    ).strip()


def inert(text: str) -> str:
    """The model's words, unable to call on people, run GitLab's /commands, load pictures or forge a marker."""
    pieces = re.split(r"(^```[^\n`]*\n.*?^```$)", text[:MAX_COMMENT], flags=re.DOTALL | re.MULTILINE)
    pieces[::2] = [
        re.sub(r"(?m)(?<!\w)(@)(?=\w)|^(/)|(!)(?=\[)|(<)(?=[!/a-zA-Z])", "\\g<0>\u200b", prose)
        for prose in pieces[::2]
    ]
    return "".join(pieces)


def byline(post: Post) -> str:
    """Who wrote a post, and on which line."""
    if not post.place:
        return post.author
    line = f":{post.place.line}" if post.place.line else ""
    return f"{post.author} (on {visible(post.place.path)}{line})"


@dataclass
class Discussion:
    """All that was written in a thread."""

    forge: Forge
    thread: Thread
    me: str
    opening: Post
    comments: list[Post]
    """With reviews, and without `progress`."""
    progress: Post | None
    """The one comment that the bot keeps up to date."""

    @staticmethod
    async def read(forge: Forge, thread: Thread) -> "Discussion":
        me, posts = await forge.me(thread), await forge.comments(thread)
        own = [post for post in posts if post.author == me and not post.place and MARKER.search(post.body)]
        others = [post for post in posts if post not in own]
        if thread.is_pull:
            others = sorted(others + await forge.reviews(thread.number), key=lambda post: post.time)
        return Discussion(forge, thread, me, await forge.opening(thread), others, next(iter(own), None))

    @property
    def answered(self) -> list[str]:
        """What the bot has dealt with. Its progress comment is its only memory."""
        marker = MARKER.search(self.progress.body) if self.progress else None
        return marker[1].split() if marker else []

    async def requests(self) -> list[Post]:
        """New mentions and labels, from people who can write."""
        mentions = [post for post in (self.opening, *self.comments) if MENTION.search(visible(post.body))]
        posts = filter(None, [await self.forge.labelling(self.thread, LABEL), *mentions])
        new = [post for post in posts if post.id not in self.answered and post.author != self.me]
        return [post for post in new if await self.forge.can_write(post.author)]

    def as_text(self, requests: Sequence[Post]) -> str:
        """The thread as far as the last request and the rest of its review: whoever asked saw no more."""
        comments = self.comments
        if requests and (last := requests[-1]) in comments:
            end = comments.index(last) + 1
            same_review = [
                post
                for post in comments[end:]
                if last.review and (post.review, post.author) == (last.review, last.author)
            ]
            comments = comments[:end] + same_review
        posts = [self.opening, *comments, *filter(None, [self.progress])]
        texts = [f"{byline(post)} wrote:\n{visible(post.body)}" for post in posts]
        return "\n\n".join([visible(self.opening.title), *texts])

    async def report(self, text: str, answered: Sequence[str] = ()) -> None:
        """Write the progress comment, and add `answered` to what it remembers."""
        body = f"{text}\n\n<!-- handrail: {' '.join(dict.fromkeys([*self.answered, *answered]))} -->"
        id = await self.forge.comment(self.thread, body, self.progress.id if self.progress else None)
        self.progress = Post(id, self.me, body)
