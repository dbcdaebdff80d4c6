"""CNB."""

from collections.abc import Sequence
from urllib.parse import quote

from handrail.automation.bot.forges.api import Json
from handrail.automation.bot.forges.base import (
    REVIEW_TITLE,
    Forge,
    Place,
    Post,
    Pull,
    Remark,
    Repository,
    Thread,
)
from handrail.core.language import tr


def _path(thread: Thread) -> str:
    return f"/{'pulls' if thread.is_pull else 'issues'}/{thread.number}"


def _post(item: Json, prefix: str = "") -> Post:
    return Post(
        f"{prefix}{item['id']}", item["author"]["username"], item["body"], time=item.get("created_at", "")
    )


def _branch(side: Json) -> str:
    return str(side["ref"]).removeprefix("refs/heads/")


class Cnb(Forge):
    git_user = "cnb"
    page_size = "page_size"

    @property
    def root(self) -> str:
        return f"/{self.repo}/-"

    @property
    def headers(self) -> dict[str, str]:
        return super().headers | {"accept": "application/vnd.cnb.api+json"}

    async def _repository(self) -> Repository:
        branch = (await self.call("GET", "/git/head"))["name"]
        found = await self.call("GET", f"//{self.repo}")
        return Repository(found.get("path") or self.repo, branch, found["web_url"])

    async def _can_write(self, user: str) -> bool:
        levels = await self.call("GET", f"/members/{quote(user, safe='')}/access-level")
        return any(level["access_level"] in ("Developer", "Master", "Owner") for level in levels)

    async def open_threads(self) -> dict[Thread, str]:
        stamps = {}
        for kind in ("issues", "pulls"):
            for item in await self.pages(f"/{kind}", state="open"):
                thread = Thread(int(item["number"]), kind == "pulls")
                stamps[thread] = f"{item.get('updated_at')} {item.get('comment_count')}"
        return stamps

    async def opening(self, thread: Thread) -> Post:
        found = await self.call("GET", _path(thread))
        return Post("opening", found["author"]["username"], found.get("body") or "", found["title"])

    async def comments(self, thread: Thread) -> list[Post]:
        posts = [_post(item) for item in await self.pages(f"{_path(thread)}/comments")]
        return sorted(posts, key=lambda post: (len(post.id), post.id))

    async def reviews(self, number: int) -> list[Post]:
        posts = []
        for review in await self.pages(f"/pulls/{number}/reviews"):
            if review["state"] == "pending":
                continue
            for item in await self.pages(f"/pulls/{number}/reviews/{review['id']}/comments"):
                line = item.get("end_line", 0) if item.get("end_side") == "right" else 0
                place = Place(item["path"], line, item["id"])
                posts.append(_post(item, "line-")._replace(review=review["id"], place=place))
            if review["body"]:
                posts.append(_post(review, "review-")._replace(review=review["id"]))
        return posts

    async def review(self, number: int, commit: str, remarks: Sequence[Remark]) -> None:
        on_new_side = {"subject_type": "line", "start_side": "right", "end_side": "right"}
        comments = [
            {
                "path": each.path,
                "start_line": each.line,
                "end_line": each.line,
                "body": each.body,
                **on_new_side,
            }
            for each in remarks
        ]
        review = {"event": "comment", "body": tr(REVIEW_TITLE), "comments": comments}
        await self.call("POST", f"/pulls/{number}/reviews", review)

    async def reply(self, number: int, post: Post, body: str) -> None:
        assert post.place
        reply = {"body": body, "reply_to_comment_id": post.place.reply_to}
        await self.call("POST", f"/pulls/{number}/reviews/{post.review}/replies", reply)

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        return None  # it does not say who put a label on, so a label starts nothing

    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        request = ("PATCH", f"{_path(thread)}/comments/{id}") if id else ("POST", f"{_path(thread)}/comments")
        answered = await self.call(*request, {"body": body})
        return id or str(answered["id"])

    async def pulls(self) -> list[Pull]:
        return [
            Pull(
                int(item["number"]),
                _branch(item["head"]) if item["head"]["repo"]["path"] == self.repo else "",
                f"refs/pull/{item['number']}/head",
                _branch(item["base"]),
                f"#{item['number']}",
            )
            for item in await self.pages("/pulls", state="open")
        ]

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        text = {"title": f"WIP: {title}" if draft else title, "body": body}
        if number:
            await self.call("PATCH", f"/pulls/{number}", text)
        else:
            await self.call("POST", "/pulls", {"head": branch, "base": base, **text})
