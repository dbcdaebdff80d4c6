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
    """Only what a person who read the page could have seen."""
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


@dataclass
class Discussion:
    forge: Forge
    thread: Thread
    me: str
    opening: Post
    comments: list[Post]
    """Without the bot's own."""
    progress: Post | None

    @staticmethod
    async def read(forge: Forge, thread: Thread, me: str) -> "Discussion":
        posts = await forge.comments(thread)
        own = [post for post in posts if post.author == me and MARKER.search(post.body)]
        others = [post for post in posts if post not in own]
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
        """Comments made after the last request are left out: whoever asked had not seen them."""
        last = requests[-1] if requests else None
        end = self.comments.index(last) + 1 if last in self.comments else None
        posts = [self.opening, *self.comments[:end], *filter(None, [self.progress])]
        return "\n\n".join(
            [visible(self.opening.title), *(f"{post.author} wrote:\n{visible(post.body)}" for post in posts)]
        )

    async def report(self, text: str, answered: Sequence[str] = ()) -> None:
        body = f"{text}\n\n<!-- handrail: {' '.join(dict.fromkeys([*self.answered, *answered]))} -->"
        id = await self.forge.comment(self.thread, body, self.progress.id if self.progress else None)
        self.progress = Post(id, self.me, body)
