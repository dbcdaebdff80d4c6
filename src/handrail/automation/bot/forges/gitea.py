"""Gitea and Forgejo, whose API is GitHub's with a few differences."""

from collections.abc import Sequence

from handrail.automation.bot.forges.api import ForgeError, Json
from handrail.automation.bot.forges.base import Place, Post, Remark, Thread
from handrail.automation.bot.forges.github import GitHub, login


class Gitea(GitHub):
    page_size = "limit"

    async def _identify_indirectly(self, thread: Thread) -> str:
        """The name of a token that lacks the scope read:user. A reaction shows it, and notifies nobody."""
        path, reaction = f"/issues/{thread.number}/reactions", {"content": "eyes"}
        name = login(await self.call("POST", path, reaction))
        await self.call("DELETE", path, reaction)
        return name

    async def _can_write(self, user: str) -> bool:
        try:
            return await super()._can_write(user)
        except ForgeError as error:
            if error.status != 403:
                raise
        # Only an admin may ask about another user. Those who can be assigned are those who can write.
        return any(each["login"] == user for each in await self.call("GET", "/assignees"))

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        event = await self._last_label_event(f"/issues/{thread.number}/timeline", label)
        return Post(f"label-{event['id']}", login(event), "") if event.get("body") == "1" else None

    async def _line_comments(self, number: int, reviews: Sequence[Json]) -> list[Json]:
        return [
            item
            for review in reviews
            if review.get("comments_count")
            for item in await self.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments")
        ]

    def _place(self, item: Json) -> Place:
        """Comments on one line make one conversation, so a reply needs the line: negative in the old file."""
        return Place(item["path"], item["position"], str(item["position"] or -item["original_position"]))

    async def review(self, number: int, commit: str, remarks: Sequence[Remark]) -> None:
        comments = [{"path": each.path, "new_position": each.line, "body": each.body} for each in remarks]
        review = {"commit_id": commit, "event": "COMMENT", "comments": comments}
        await self.call("POST", f"/pulls/{number}/reviews", review)

    async def reply(self, number: int, post: Post, body: str) -> None:
        assert post.place
        line = int(post.place.reply_to)
        comment = {
            "path": post.place.path,
            "new_position" if line > 0 else "old_position": abs(line),
            "body": body,
        }
        await self.call("POST", f"/pulls/{number}/reviews", {"event": "COMMENT", "comments": [comment]})

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        await super().propose(branch, base, f"WIP: {title}" if draft else title, body, draft, number)
