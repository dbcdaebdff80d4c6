"""CNB."""

from urllib.parse import quote

from handrail.automation.bot.forges.base import Forge, Post, Pull, Repository, Thread


def _path(thread: Thread) -> str:
    return f"/{'pulls' if thread.is_pull else 'issues'}/{thread.number}"


class Cnb(Forge):
    git_user = "cnb"
    page_size = "page_size"

    @property
    def root(self) -> str:
        return f"/{self.repo}/-"

    @property
    def headers(self) -> dict[str, str]:
        return super().headers | {"accept": "application/vnd.cnb.api+json"}

    async def me(self) -> str:
        return str((await self.call("GET", "//user"))["username"])

    async def repository(self) -> Repository:
        branch = (await self.call("GET", "/git/head"))["name"]
        return Repository(branch, (await self.call("GET", f"//{self.repo}"))["web_url"])

    async def _can_write(self, user: str) -> bool:
        levels = await self.call("GET", f"/members/{quote(user, safe='')}/access-level")
        return any(level["access_level"] in ("Developer", "Master", "Owner") for level in levels)

    async def open_threads(self) -> dict[Thread, str]:
        return {
            Thread(
                int(item["number"]), kind == "pulls"
            ): f"{item.get('updated_at')} {item.get('comment_count')}"
            for kind in ("issues", "pulls")
            for item in await self.pages(f"/{kind}", state="open")
        }

    async def opening(self, thread: Thread) -> Post:
        found = await self.call("GET", _path(thread))
        return Post("opening", found["author"]["username"], found.get("body") or "", found["title"])

    async def comments(self, thread: Thread) -> list[Post]:
        posts = [
            Post(str(item["id"]), item["author"]["username"], item["body"])
            for item in await self.pages(f"{_path(thread)}/comments")
        ]
        return sorted(posts, key=lambda post: (len(post.id), post.id))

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
                item["head"]["ref"].removeprefix("refs/heads/") * (item["head"]["repo"]["path"] == self.repo),
                f"refs/pull/{item['number']}/head",
                item["base"]["ref"].removeprefix("refs/heads/"),
                f"#{item['number']}",
            )
            for item in await self.pages("/pulls", state="open")
        ]

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        text = {"title": "WIP: " * draft + title, "body": body}
        if number:
            await self.call("PATCH", f"/pulls/{number}", text)
        else:
            await self.call("POST", "/pulls", {"head": branch, "base": base, **text})
