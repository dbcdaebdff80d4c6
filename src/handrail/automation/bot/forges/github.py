"""GitHub."""

from collections.abc import Sequence
from urllib.parse import quote

import httpx2

from handrail.automation.bot.forges.api import ForgeError, Json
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
from handrail.core.language import tr, tr_both


def login(item: Json, role: str = "user") -> str:
    return str((item.get(role) or {}).get("login", ""))


def _post(item: Json, prefix: str = "") -> Post:
    time = item.get("submitted_at") or item.get("created_at") or ""
    return Post(f"{prefix}{item['id']}", login(item), item["body"] or "", time=time)


class GitHub(Forge):
    @property
    def root(self) -> str:
        return f"/repos/{self.repo}"

    async def _identify(self, thread: Thread) -> str:
        try:
            return str((await self.call("GET", "//user"))["login"])
        except ForgeError as error:
            if error.status != 403:
                raise
        return await self._identify_indirectly(thread)

    async def _identify_indirectly(self, thread: Thread) -> str:
        """The name of an app's or a workflow's token, which only GraphQL tells."""
        url = httpx2.URL(f"{self.api.removesuffix('/v3')}/graphql")
        found = await self.request("POST", url, {"query": "{ viewer { login } }"})
        if not (name := login(found.get("data") or {}, "viewer")):
            raise ForgeError(
                tr_both("GitHub does not say whose token this is: {found}", found=found.get("errors"))
            )
        return name.removesuffix("[bot]") + "[bot]"  # without the suffix it is a name that anyone can take

    async def _repository(self) -> Repository:
        found = await self.call("GET", "")
        return Repository(found.get("full_name") or self.repo, found["default_branch"], found["clone_url"])

    async def _can_write(self, user: str) -> bool:
        found = await self.call("GET", f"/collaborators/{quote(user, safe='')}/permission")
        return found["permission"] in ("owner", "admin", "write")

    async def open_threads(self) -> dict[Thread, str]:
        stamps = {}
        for item in await self.pages("/issues", state="open"):
            thread = Thread(item["number"], bool(item.get("pull_request")))
            stamps[thread] = f"{item['updated_at']} {item.get('comments')} {item.get('labels')}"
        return stamps

    async def opening(self, thread: Thread) -> Post:
        found = await self.call("GET", f"/issues/{thread.number}")
        return Post("opening", login(found), found["body"] or "", found["title"])

    async def comments(self, thread: Thread) -> list[Post]:
        return [_post(item) for item in await self.pages(f"/issues/{thread.number}/comments")]

    async def reviews(self, number: int) -> list[Post]:
        reviews = await self.pages(f"/pulls/{number}/reviews")
        drafts = {str(item["id"]) for item in reviews if item.get("state") == "PENDING"}
        posts = [
            _post(item, "line-")._replace(
                review=str(item.get("pull_request_review_id") or ""), place=self._place(item)
            )
            for item in await self._line_comments(number, reviews)
        ]
        posts += [_post(item, "review-")._replace(review=str(item["id"])) for item in reviews if item["body"]]
        return [post for post in posts if post.review not in drafts]

    async def _line_comments(self, number: int, reviews: Sequence[Json]) -> list[Json]:
        return await self.pages(f"/pulls/{number}/comments")

    def _place(self, item: Json) -> Place:
        line = 0 if item.get("side") == "LEFT" else item.get("line") or 0
        return Place(item["path"], line, str(item.get("in_reply_to_id") or item["id"]))

    async def review(self, number: int, commit: str, remarks: Sequence[Remark]) -> None:
        comments = [
            {"path": each.path, "line": each.line, "side": "RIGHT", "body": each.body} for each in remarks
        ]
        review = {"commit_id": commit, "event": "COMMENT", "body": tr(REVIEW_TITLE), "comments": comments}
        await self.call("POST", f"/pulls/{number}/reviews", review)

    async def reply(self, number: int, post: Post, body: str) -> None:
        assert post.place
        await self.call("POST", f"/pulls/{number}/comments/{post.place.reply_to}/replies", {"body": body})

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        event = await self._last_label_event(f"/issues/{thread.number}/events", label)
        if event.get("event") != "labeled":
            return None
        return Post(f"label-{event['id']}", login(event, "actor"), "")

    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        request = ("PATCH", f"/issues/comments/{id}") if id else ("POST", f"/issues/{thread.number}/comments")
        return str((await self.call(*request, {"body": body}))["id"])

    async def pulls(self) -> list[Pull]:
        def is_own(item: Json) -> bool:
            return str((item["head"].get("repo") or {}).get("full_name")).lower() == self.repo.lower()

        return [
            Pull(
                item["number"],
                item["head"]["ref"] if is_own(item) else "",
                f"refs/pull/{item['number']}/head",
                item["base"]["ref"],
                item["html_url"],
            )
            for item in await self.pages("/pulls", state="open")
        ]

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        if number:
            await self.call("PATCH", f"/pulls/{number}", {"title": title, "body": body})
        else:
            await self.call(
                "POST", "/pulls", {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
            )
