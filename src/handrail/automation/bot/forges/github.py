"""GitHub."""

from urllib.parse import quote

from handrail.automation.bot.forges.base import Forge, ForgeError, Json, Post, Pull, Repository, Thread


def login(item: Json, role: str = "user") -> str:
    return str((item.get(role) or {}).get("login", ""))


class GitHub(Forge):
    ci_user = "github-actions[bot]"

    @property
    def root(self) -> str:
        return f"/repos/{self.repo}"

    async def me(self) -> str:
        try:
            return str((await self.call("GET", "//user"))["login"])
        except ForgeError as error:
            if error.status == 403:  # the token of a CI run may not ask
                return self.ci_user
            raise

    async def repository(self) -> Repository:
        found = await self.call("GET", "")
        return Repository(found["default_branch"], found["clone_url"])

    async def _can_write(self, user: str) -> bool:
        found = await self.call("GET", f"/collaborators/{quote(user, safe='')}/permission")
        return found["permission"] in ("owner", "admin", "write")

    async def open_threads(self) -> dict[Thread, str]:
        return {
            Thread(
                item["number"], bool(item.get("pull_request"))
            ): f"{item['updated_at']} {item.get('comments')} {item.get('labels')}"
            for item in await self.pages("/issues", state="open")
        }

    async def opening(self, thread: Thread) -> Post:
        found = await self.call("GET", f"/issues/{thread.number}")
        return Post("opening", login(found), found["body"] or "", found["title"])

    async def comments(self, thread: Thread) -> list[Post]:
        return [
            Post(str(item["id"]), login(item), item["body"] or "")
            for item in await self.pages(f"/issues/{thread.number}/comments")
        ]

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        events = [
            each
            for each in await self.pages(f"/issues/{thread.number}/events")
            if (each.get("label") or {}).get("name", "").lower() == label
        ]
        is_on = events and events[-1]["event"] == "labeled"
        return Post(f"label-{events[-1]['id']}", login(events[-1], "actor"), "") if is_on else None

    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        request = ("PATCH", f"/issues/comments/{id}") if id else ("POST", f"/issues/{thread.number}/comments")
        return str((await self.call(*request, {"body": body}))["id"])

    async def pulls(self) -> list[Pull]:
        def is_own(item: Json) -> bool:
            return str((item["head"].get("repo") or {}).get("full_name")).lower() == self.repo.lower()

        return [
            Pull(
                item["number"],
                item["head"]["ref"] * is_own(item),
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
