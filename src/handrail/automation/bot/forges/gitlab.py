"""GitLab."""

from collections.abc import Sequence
from urllib.parse import quote

from handrail.automation.bot.forges.api import Json
from handrail.automation.bot.forges.base import Forge, Place, Post, Pull, Remark, Repository, Thread

DEVELOPER = 30


def _path(thread: Thread) -> str:
    return f"/{'merge_requests' if thread.is_pull else 'issues'}/{thread.number}"


def _post(note: Json) -> Post:
    place = None
    if position := note.get("position"):
        place = Place(position["new_path"], position.get("new_line") or 0, str(note["id"]))
    return Post(str(note["id"]), note["author"]["username"], note["body"], place=place)


class GitLab(Forge):
    git_user = "oauth2"

    @property
    def root(self) -> str:
        return f"/projects/{quote(self.repo, safe='')}"

    async def _repository(self) -> Repository:
        found = await self.call("GET", "")
        name = found.get("path_with_namespace") or self.repo
        return Repository(name, found["default_branch"], found["http_url_to_repo"])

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
        return [_post(note) for note in notes if not (note.get("system") or note.get("internal"))]

    async def reviews(self, number: int) -> list[Post]:
        return []  # they are notes like any other

    async def review(self, number: int, commit: str, remarks: Sequence[Remark]) -> None:
        refs = (await self.call("GET", f"/merge_requests/{number}"))["diff_refs"]
        for remark in remarks:
            position = refs | {
                "position_type": "text",
                "head_sha": commit,
                "new_path": remark.path,
                "new_line": remark.line,
                "old_path": remark.old_path,
            }
            if remark.old_line:  # an unchanged line needs both numbers
                position["old_line"] = remark.old_line
            await self.call(
                "POST", f"/merge_requests/{number}/discussions", {"body": remark.body, "position": position}
            )

    async def reply(self, number: int, post: Post, body: str) -> None:
        path = f"/merge_requests/{number}/discussions"
        for discussion in await self.pages(path):
            if any(str(note["id"]) == post.id for note in discussion["notes"]):
                await self.call("POST", f"{path}/{discussion['id']}/notes", {"body": body})

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        event = await self._last_label_event(f"{_path(thread)}/resource_label_events", label)
        if event.get("action") != "add":
            return None
        return Post(f"label-{event['id']}", event["user"]["username"], "")

    async def comment(self, thread: Thread, body: str, id: str | None = None) -> str:
        request = ("PUT", f"{_path(thread)}/notes/{id}") if id else ("POST", f"{_path(thread)}/notes")
        return str((await self.call(*request, {"body": body}))["id"])

    async def pulls(self) -> list[Pull]:
        return [
            Pull(
                item["iid"],
                item["source_branch"] if item["source_project_id"] == item["target_project_id"] else "",
                f"refs/merge-requests/{item['iid']}/head",
                item["target_branch"],
                item["web_url"],
            )
            for item in await self.pages("/merge_requests", state="opened")
        ]

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        text = {"title": f"Draft: {title}" if draft else title, "description": body}
        if number:
            await self.call("PUT", f"/merge_requests/{number}", text)
        else:
            await self.call(
                "POST", "/merge_requests", {"source_branch": branch, "target_branch": base, **text}
            )
