"""Each shell as its user meets it, behind one interface: `say` a line, wait until it `shows` some words."""

import asyncio
import contextlib
import html
import json
import re

import acp
import httpx2
import websockets
from acp import schema

from handrail import TurnResult, open_conversation
from handrail.conversation.updates import lines_of
from handrail.core.reports import FileChange
from handrail.text.lines import joined
from handrail.text.receipt import change_line, receipt
from support.project import HANDRAIL
from support.terminal import Terminal


class Shell:
    """Entering one that has been used before goes on with its conversation."""

    def __init__(self, project):
        self.project = project
        self.id = None
        self.seen = ""

    def text(self):
        return self.seen

    async def shows(self, words, times=1):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(30):
                while (text := self.text()).count(words) < times:
                    await asyncio.sleep(0.03)
        assert text.count(words) >= times, f"{words!r} never showed:\n{text}"


class InTerminal(Shell):
    @contextlib.asynccontextmanager
    async def open(self):
        self._terminal = Terminal(self.project, *(["-c"] if self.id else []))
        self.id = "latest"
        try:
            await self.shows("context")
            yield self
            self._terminal.press("C-u", "C-d")
            await self.shows("restored, exit 0")
        finally:
            self._terminal.close()

    def text(self):
        return self._terminal.text()

    async def say(self, line):
        self._terminal.idle()
        self._terminal.press("C-u")
        self._terminal.enter(line)


class OneShot(Shell):
    @contextlib.asynccontextmanager
    async def open(self):
        yield self

    async def say(self, line):
        run = await asyncio.to_thread(self.project.handrail, *(["-c"] if self.id else []), line)
        self.id = "latest"
        self.seen += run.stdout + run.stderr


class OnTheWeb(Shell):
    @contextlib.asynccontextmanager
    async def open(self):
        process = self.project.start("web", "--port", "0", "--no-open")
        url = process.stdout.readline().strip()
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as self._client:
            self.id = self.id or (await self._client.post("conversations", json={})).json()
            self._items, self._is_busy = {}, False
            watching = asyncio.create_task(self._watch())
            yield self
            watching.cancel()
        process.terminate()
        process.wait()

    def text(self):
        return html.unescape(re.sub("<[^>]+>", "", "\n".join(self._items.values()))) + self.seen

    async def say(self, line):
        while self._is_busy:
            await asyncio.sleep(0.03)
        response = await self._client.post(f"conversations/{self.id}/messages", json={"text": line})
        if response.is_error:
            self.seen += response.text

    async def _watch(self):
        url = f"{self._client.base_url}conversations/{self.id}/frames".replace("http", "ws", 1)
        async with websockets.connect(url, proxy=None) as socket:
            async for message in socket:
                frame = json.loads(message)
                if frame.get("reset"):
                    self._items = {}
                for index, item in frame.get("items", ()):
                    self._items[index] = await self._as_text(index, item)
                if state := frame.get("state"):
                    self._is_busy = state["busy"]

    async def _as_text(self, index, item):
        """Every string in the item, and its diff as the page would fetch it."""
        text = json.dumps(item, ensure_ascii=False).replace('\\"', '"')
        text += "".join(change_line(FileChange(**change)) for change in item.get("changes", ()))
        if item.get("has_diff"):
            rows = (await self._client.get(f"conversations/{self.id}/items/{index}/diff")).json()["rows"]
            text += "".join(f"\n{row[3]}" for row in rows)
        return text


class InAnEditor(Shell):
    @contextlib.asynccontextmanager
    async def open(self):
        folder = str(self.project.dir)
        async with acp.spawn_agent_process(self, str(HANDRAIL), "acp", env=self.project.env) as (agent, _):
            self._agent = agent
            await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            if self.id:
                await agent.load_session(cwd=folder, session_id=self.id, mcp_servers=[])
            else:
                self.id = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
            yield self

    async def say(self, line):
        try:
            await self._agent.prompt(
                session_id=self.id, prompt=[schema.TextContentBlock(type="text", text=line)]
            )
        except acp.RequestError as error:
            self.seen += str(error)

    async def session_update(self, session_id, update, **_):
        self.seen += getattr(getattr(update, "content", None), "text", "")


class AsALibrary(Shell):
    @contextlib.asynccontextmanager
    async def open(self):
        given = {"workdir": self.project.dir, "environ": self.project.env, "resume": self.id}
        async with open_conversation(**given) as self._conversation:
            self._conversation.subscribe(self._note)
            yield self
            self.id = self._conversation.id

    async def say(self, line):
        self._conversation.submit(line)
        await self._conversation.idle()

    def _note(self, update):
        lines = receipt(update) if isinstance(update, TurnResult) else lines_of(update)
        self.seen += "\n".join(
            [
                joined(lines),
                update.answer if isinstance(update, TurnResult) else "",
                *getattr(update, "diffs", ()),
            ]
        )


SHELLS = {
    "terminal": InTerminal,
    "one-shot": OneShot,
    "web": OnTheWeb,
    "editor": InAnEditor,
    "library": AsALibrary,
}
