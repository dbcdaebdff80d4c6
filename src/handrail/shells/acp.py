"""The Agent Client Protocol, by which Zed, JetBrains and Neovim drive handrail."""

import asyncio
import base64
import contextlib
import importlib.metadata
from collections.abc import AsyncGenerator, Iterator
from typing import Any
from urllib.parse import unquote

import acp
from acp import schema

from handrail.conversation.commands import Commands, is_command
from handrail.conversation.session import Conversation
from handrail.core.approval import Answer, Question
from handrail.core.errors import HandrailError
from handrail.core.events import (
    Event,
    Planned,
    ReasoningDelta,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.safety.modes import MODES
from handrail.settings.load import Load
from handrail.text import wording
from handrail.workspace.pictures import picture

Json = dict[str, Any]
KINDS = {
    **dict.fromkeys(("read", "list_dir"), "read"),
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("glob", "grep"), "search"),
    **dict.fromkeys(("bash", "process"), "execute"),
    **dict.fromkeys(("fetch", "browser"), "fetch"),
}
STOP_REASONS = {"interrupted": "cancelled", "limit": "max_turn_requests"}
PLAN_STATES = {"todo": "pending", "doing": "in_progress", "done": "completed"}
EDITORS_OWN = ("clear", "resume", "exit", "history")


class Session:
    """One conversation, in the protocol's words."""

    def __init__(
        self, client: acp.Client, load: Load, cwd: str, servers: list[Any], resume: str | None
    ) -> None:
        self._client = client
        settings = load(workdir=cwd, mcp_servers={server.name: _mcp_entry(server) for server in servers})
        self.conversation = Conversation(settings, self._approve, resume)
        self._warnings = self.conversation.warnings()
        self._output: dict[str, str] = {}

    @property
    def modes(self) -> Json:
        modes = [{"id": mode, "name": mode, "description": about} for mode, about in MODES.items()]
        return {"currentModeId": self.conversation.started.mode, "availableModes": modes}

    async def update(self, kind: str, /, **fields: Any) -> None:
        note = {"sessionId": self.conversation.id, "update": {"sessionUpdate": kind, **fields}}
        await self._client.session_update(
            self.conversation.id, schema.SessionNotification.model_validate(note).update
        )

    async def announce_commands(self) -> None:
        known = Commands(self.conversation).all()
        commands = [
            {"name": name, "description": about} for name, about in known.items() if name not in EDITORS_OWN
        ]
        await self.update("available_commands_update", availableCommands=commands)

    async def replay(self) -> None:
        for event in self.conversation.stored():
            if isinstance(event, UserMessage) and event.text:
                await self.update("user_message_chunk", content=_text(event.text))
            elif isinstance(event, AssistantMessage) and event.text:
                await self._say(event.text)
            await self._show(event)

    async def prompt(self, message: UserMessage) -> str:
        while self._warnings:
            await self._show(self._warnings.pop(0))
        if not is_command(message.text):
            return await self._follow(self.conversation.send(message))
        reply = await Commands(self.conversation).run(message.text)
        if reply.message or reply.then == "compact":
            return await self._follow(
                self.conversation.send(reply.message) if reply.message else self.conversation.compact()
            )
        await self._say(
            "Use the editor's own controls for that."
            if reply.then
            else wording.fenced(reply.text, "diff" * reply.is_diff)
        )
        await self.update("current_mode_update", currentModeId=self.conversation.started.mode)
        return "end_turn"

    async def _follow(self, events: AsyncGenerator[Event, None]) -> str:
        async with contextlib.aclosing(events):
            async for event in events:
                await self._show(event)
        assert isinstance(event, TurnResult)
        if event.status == "failed":
            raise HandrailError(event.error)
        return STOP_REASONS.get(event.status, "end_turn")

    async def _show(self, event: Event) -> None:
        match event:
            case TextDelta(text):
                await self._say(text)
            case ReasoningDelta(text):
                await self.update("agent_thought_chunk", content=_text(text))
            case ToolStarted() | ToolOutput() | ToolResult():
                await self._show_call(event)
            case Planned(items):
                entries = [
                    {"content": item.text, "priority": "medium", "status": PLAN_STATES[item.status]}
                    for item in items
                ]
                await self.update("plan", entries=entries)
            case TurnResult() if event.changes or event.status in ("limit", "checks_failed"):
                lines = [*wording.receipt(event, "/undo"), event.error or ""]
                await self._say("\n\n" + wording.fenced("\n".join(lines)))
            case _ if remark := wording.remark(event):
                await self._say(f"\n\n{wording.fenced(remark)}\n")

    async def _show_call(self, event: ToolStarted | ToolOutput | ToolResult) -> None:
        if isinstance(event, ToolStarted):
            call, path = event.call, event.call.arguments.get("path")
            places = (
                [{"path": str(self.conversation.settings.workdir / path)}] if isinstance(path, str) else []
            )
            about = {"title": call.title, "kind": KINDS.get(call.name, "other"), "rawInput": call.arguments}
            await self.update(
                "tool_call", toolCallId=call.id, status="in_progress", locations=places, **about
            )
        elif isinstance(event, ToolOutput):
            self._output[event.id] = tail = (self._output.get(event.id, "") + event.text)[-4000:]
            await self.update("tool_call_update", toolCallId=event.id, content=[_content(tail)])
        else:
            self._output.pop(event.id, None)
            content = list(self._diffs(event.diff)) or [_content(event.output)]
            await self.update(
                "tool_call_update",
                toolCallId=event.id,
                status="completed" if event.ok else "failed",
                content=content,
            )

    async def _say(self, text: str) -> None:
        await self.update("agent_message_chunk", content=_text(text))

    def _diffs(self, diff: str) -> Iterator[Json]:
        header, *hunks = diff.split("\n@@")
        path = self.conversation.settings.workdir / header.partition("\n")[0].removeprefix("--- ")
        for hunk in hunks:
            old, new = (
                "".join(line[1:] + "\n" for line in hunk.split("\n")[1:] if line[:1] != other)
                for other in "+-"
            )
            yield {"type": "diff", "path": str(path), "oldText": old or None, "newText": new}

    async def _approve(self, question: Question) -> Answer:
        names = {
            "allow_once": "Yes",
            "allow_always": question.always and f"Always: {question.always}",
            "reject_once": "No",
        }
        detail = (
            list(self._diffs(question.detail)) if question.kind == "diff" else [_content(question.detail)]
        )
        call = {
            "toolCallId": question.call_id or "question",
            "title": question.title,
            "content": [*detail, _content(f"Why: {question.reason}")],
        }
        options = [{"optionId": kind, "kind": kind, "name": name} for kind, name in names.items() if name]
        asked = schema.RequestPermissionRequest.model_validate(
            {"sessionId": self.conversation.id, "toolCall": call, "options": options}
        )
        response = await self._client.request_permission(asked.session_id, asked.tool_call, asked.options)
        chosen = getattr(response.outcome, "option_id", "")
        return Answer(chosen.startswith("allow"), always=chosen == "allow_always", by_user=bool(chosen))


class EditorAgent:
    """The methods that the SDK routes requests to."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self.sessions: dict[str, Session] = {}
        self._announcing: set[asyncio.Task[None]] = set()

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
        }
        about = {"name": "handrail", "version": importlib.metadata.version("handrail")}
        return schema.InitializeResponse.model_validate(
            {"protocolVersion": acp.PROTOCOL_VERSION, "agentCapabilities": capabilities, "agentInfo": about}
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explaining():
            session = self._open(cwd, mcp_servers, None)
        return schema.NewSessionResponse.model_validate(
            {"sessionId": session.conversation.id, "modes": session.modes}
        )

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explaining():
            session = self.sessions.get(session_id) or self._open(cwd, mcp_servers, session_id)
        await session.replay()
        return schema.LoadSessionResponse.model_validate({"modes": session.modes})

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with _explaining():
            await Commands(self._session(session_id).conversation).run(f"/mode {mode_id}")
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _explaining():
            return schema.PromptResponse.model_validate(
                {"stopReason": await self._session(session_id).prompt(_message(prompt))}
            )

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            session.conversation.agent.interrupt()

    def _open(self, cwd: str, servers: list[Any] | None, resume: str | None) -> Session:
        session = Session(self._client, self._load, cwd, servers or [], resume)
        self.sessions[session.conversation.id] = session

        async def announce() -> None:
            await asyncio.sleep(0.1)  # the editor must first have the reply that names the session
            await session.announce_commands()

        self._announcing.add(asyncio.create_task(announce()))
        return session

    def _session(self, id: str) -> Session:
        if id not in self.sessions:
            raise HandrailError(f"There is no open session {id}.")
        return self.sessions[id]


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except HandrailError as error:
        raise acp.RequestError(-32603, str(error)) from None


def _message(blocks: list[Any]) -> UserMessage:
    texts, images, notes = [], [], []
    for block in blocks:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "image":
            images.append(picture(base64.b64decode(block.data)))
        elif block.type == "resource_link":
            texts.append(unquote(block.uri.removeprefix("file://")))
        elif block.type == "resource":
            notes.append(f"{block.resource.uri}:\n{getattr(block.resource, 'text', '(binary)')}")
    return UserMessage(" ".join(texts), tuple(images), tuple(notes))


def _mcp_entry(server: Any) -> Json:
    entry: Json = server.model_dump()
    return entry | {
        name: {pair["name"]: pair["value"] for pair in entry.get(name, ())} for name in ("env", "headers")
    }


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _content(text: str) -> Json:
    return {"type": "content", "content": _text(wording.fenced(text))}


async def serve(load: Load) -> None:
    agent = EditorAgent(load)
    try:
        await acp.run_agent(agent)  # type: ignore[arg-type]
    finally:
        for session in agent.sessions.values():
            await session.conversation.aclose()
