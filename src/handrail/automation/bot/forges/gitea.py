"""Gitea and Forgejo, whose API is GitHub's with a few differences."""

from handrail.automation.bot.forges.base import ForgeError, Post, Thread
from handrail.automation.bot.forges.github import GitHub, login


class Gitea(GitHub):
    page_size = "limit"
    ci_user = "gitea-actions"

    async def _can_write(self, user: str) -> bool:
        try:
            return await super()._can_write(user)
        except ForgeError as error:
            if error.status != 403:
                raise
        # Only an admin may ask about another user. Those who can be assigned are those who can write.
        return any(each["login"] == user for each in await self.call("GET", "/assignees"))

    async def labelling(self, thread: Thread, label: str) -> Post | None:
        timeline = await self.pages(f"/issues/{thread.number}/timeline")
        events = [each for each in timeline if (each.get("label") or {}).get("name", "").lower() == label]
        return (
            Post(f"label-{events[-1]['id']}", login(events[-1]), "")
            if events and events[-1]["body"] == "1"
            else None
        )

    async def propose(
        self, branch: str, base: str, title: str, body: str, draft: bool, number: int | None
    ) -> None:
        await super().propose(branch, base, "WIP: " * draft + title, body, draft, number)
