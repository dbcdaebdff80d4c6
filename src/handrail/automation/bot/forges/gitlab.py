"""GitLab."""

from urllib.parse import quote

from handrail.automation.bot.forges.base import Forge, Post, Pull, Repository, Thread

DEVELOPER = 30


def _path(thread: Thread) -> str:
    return f"/{'merge_requests' if thread.is_pull else 'issues'}/{thread.number}"


class GitLab(Forge):
    git_user = "oauth2"

    @property
    def root(self) -> str:
        return f"/projects/{quote(self.repo, safe='')}"

    async def me(self) -> str:
        return str((await self.call("GET", "//user"))["username"])

    async def repository(self) -> Repository:
        found = await self.call("GET", "")
        return Repository(found["default_branch"], found["http_url_to_repo"])

    async def _can_write(self, user: str) -> bool:
        id = (await self.call("GET", "//users", username=user))[0]["id"]
        return bool((await self.call("GET", f"/members/all/{id}"))["access_level"] >= DEVELOPER)

    async def open_threads(self) -> dict[Thread, str]:
        return {
            Thread(item["iid"], kind == "merge_requests"): item["updated_at"]
            for kind in ("issues", "merge_requests")
            for item in await self.pages(f"/{kind}", state="opened")
        }

    async def opening(self, thread: Thread) -> Post:
        found = await self.call("GET", _path(thread))
        return Post("opening", found["author"]["username"], found["description"] or "", found["title"])

    async def comments(self, thread: Thread) -> list[Post]:
        notes = await self.pages(f"{_path(thread)}/notes", sort="asc")
        shown = (note for note in notes if not (note.get("system") or note.get("internal")))
        return [Post(str(note["id"]), note["author"]["username"], note["body"]) for note in shown]

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        history = await self.pages(f"{_path(thread)}/resource_label_events")
        events = [each for each in history if (each.get("label") or {}).get("name", "").lower() == label]
        is_on = events and events[-1]["action"] == "add"
        return Post(f"label-{events[-1]['id']}", events[-1]["user"]["username"], "") if is_on else None

    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        request = ("PUT", f"{_path(thread)}/notes/{id}") if id else ("POST", f"{_path(thread)}/notes")
        return str((await self.call(*request, {"body": body}))["id"])

    async def pulls(self) -> list[Pull]:
        return [
            Pull(
                item["iid"],
                item["source_branch"] * (item["source_project_id"] == item["target_project_id"]),
                f"refs/merge-requests/{item['iid']}/head",
                item["target_branch"],
                item["web_url"],
            )
            for item in await self.pages("/merge_requests", state="opened")
        ]

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        text = {"title": "Draft: " * draft + title, "description": body}
        if number:
            await self.call("PUT", f"/merge_requests/{number}", text)
        else:
            await self.call(
                "POST", "/merge_requests", {"source_branch": branch, "target_branch": base, **text}
            )
