"""The protocol's requests, routed to their sessions."""

import asyncio
import base64
import contextlib
import importlib.metadata
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import acp
from acp import schema

from handrail.conversation.attachments import picture
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.core.messages import Image
from handrail.llm.endpoint import NoKey, NoModel, resolve
from handrail.project.journals import Journals
from handrail.settings.load import Load
from handrail.shells.editor.choices import choose
from handrail.shells.editor.session import Session

Json = dict[str, Any]


class EditorAgent:
    """The methods that the SDK routes requests to."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self.sessions: dict[str, Session] = {}

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": {}, "close": {}},
        }
        about = {"name": "handrail", "version": importlib.metadata.version("handrail")}
        return schema.InitializeResponse.model_validate(
            {
                "protocolVersion": acp.PROTOCOL_VERSION,
                "agentCapabilities": capabilities,
                "agentInfo": about,
                "authMethods": [_sign_in(client_capabilities)],
            }
        )

    async def authenticate(self, **_: Any) -> schema.AuthenticateResponse:
        with _explaining():
            resolve(self._load())
        return schema.AuthenticateResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _explaining():
            settings = self._load(workdir=cwd) if cwd else self._load()
            folders = [settings.project_dir] if cwd else list(settings.project_dir.parent.glob("*/"))
            found = await asyncio.to_thread(_conversations, folders, cwd)
        return schema.ListSessionsResponse.model_validate({"sessions": found})

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        if session := self.sessions.pop(session_id, None):
            session.cancel()
            await session.aclose()
        return schema.CloseSessionResponse()

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _explaining():
            session = self._session(session_id)
            await choose(session.conversation, config_id, str(value))
        return schema.SetSessionConfigOptionResponse.model_validate(
            {"configOptions": session.pickers["configOptions"]}
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explaining():
            session = self._open(cwd, mcp_servers, None)
        return schema.NewSessionResponse.model_validate({"sessionId": session.id, **session.pickers})

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explaining():
            session = self.sessions.get(session_id) or self._open(cwd, mcp_servers, session_id)
        await session.replay()
        return schema.LoadSessionResponse.model_validate(session.pickers)

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        with _explaining():
            await choose(self._session(session_id).conversation, "mode", mode_id)
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _explaining():
            return schema.PromptResponse.model_validate(
                {"stopReason": await self._session(session_id).prompt(*_typed(prompt))}
            )

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            session.cancel()

    def _open(self, cwd: str, servers: list[Any] | None, resume: str | None) -> Session:
        settings = self._load(
            workdir=cwd, mcp_servers={each.name: _mcp_entry(each) for each in servers or []}
        )
        session = Session(self._client, settings, resume)
        self.sessions[session.id] = session
        return session

    def _session(self, id: str) -> Session:
        if id not in self.sessions:
            raise HandrailError(tr("There is no open session {id}.", id=id))
        return self.sessions[id]


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (NoModel, NoKey) as error:
        raise acp.RequestError(acp.RequestError.auth_required().code, tr(str(error))) from None
    except HandrailError as error:
        raise acp.RequestError(-32603, tr(str(error))) from None


def _sign_in(
    capabilities: schema.ClientCapabilities | None,
) -> schema.TerminalAuthMethod | schema.AuthMethodAgent:
    """An editor that can runs `handrail acp --login` in a terminal. With any other, the user does."""
    name = tr("Choose a model and give its key")
    if capabilities and capabilities.auth and capabilities.auth.terminal:
        return schema.TerminalAuthMethod(type="terminal", id="login", name=name, args=["--login"])
    how = tr("Run `handrail acp --login` in a terminal, then choose this.")
    return schema.AuthMethodAgent(id="saved-key", name=name, description=how)


def _conversations(project_dirs: list[Path], cwd: str | None) -> list[Json]:
    """Those projects' conversations, the latest first. With no `cwd`, each has the folder that it last ran in."""
    found = []
    for journals in map(Journals, project_dirs):
        for listing in journals.list():
            started = None if cwd else journals.last_start(listing.id)
            if folder := started.workspace if started else cwd:
                when = datetime.fromtimestamp(listing.time, UTC).isoformat(timespec="milliseconds")
                id = journals.unaliased(listing.id)
                found.append({"sessionId": id, "cwd": folder, "title": listing.title, "updatedAt": when})
    return sorted(found, key=lambda each: each["updatedAt"], reverse=True)


def _typed(blocks: list[Any]) -> tuple[str, list[Image], list[str]]:
    """A prompt's text, pictures and notes. A link to a file becomes a mention of it."""
    texts, images, notes = [], [], []
    for block in blocks:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "image":
            images.append(picture(base64.b64decode(block.data)))
        elif block.type == "resource_link" and block.uri.startswith("file://"):
            texts.append(f'@"{unquote(urlsplit(block.uri).path)}"')
        elif block.type == "resource_link":
            texts.append(block.uri)
        elif block.type == "resource":
            notes.append(f"{block.resource.uri}:\n{getattr(block.resource, 'text', '(binary)')}")
    return " ".join(texts), images, notes


def _mcp_entry(server: Any) -> Json:
    entry: Json = server.model_dump()
    return entry | {
        name: {pair["name"]: pair["value"] for pair in entry.get(name, ())} for name in ("env", "headers")
    }


async def serve(load: Load) -> None:
    agent = EditorAgent(load)
    try:
        await acp.run_agent(agent)  # type: ignore[arg-type]
    finally:
        for session in agent.sessions.values():
            await session.aclose()
