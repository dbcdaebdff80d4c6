import asyncio
import base64
import hashlib
import json
import re
import sys
import uuid
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest

from handrail import Notice
from handrail.conversation.updates import Failed, Shown
from support.fakes import calls, only, run_turn, says, submit
from support.loopback import Loopback, QuietHandler


class GuardedServer(Loopback):
    """An MCP server that is its own authorization server, and whose user agrees unless `declines`."""

    def __init__(self):
        super().__init__(_Handler)
        self.token = self.refresh_token = self.challenge = None
        self.declines, self.grants = False, []
        self.settings = {"s": {"url": f"{self.address}/mcp"}}


class _Handler(QuietHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.answer(200, resource=f"{server.address}/mcp", authorization_servers=[server.address])
        elif url.path == "/.well-known/oauth-authorization-server":
            names = {"authorization": "authorize", "token": "token", "registration": "register"}
            self.answer(
                200,
                issuer=server.address,
                response_types_supported=["code"],
                code_challenge_methods_supported=["S256"],
                **{f"{name}_endpoint": f"{server.address}/{path}" for name, path in names.items()},
            )
        elif url.path == "/authorize":
            query = dict(parse_qsl(url.query))
            server.challenge = query["code_challenge"]
            reply = {"error": "access_denied"} if server.declines else {"code": "code"}
            self.send_response(302)
            self.send_header(
                "location", f"{query['redirect_uri']}?{urlencode(reply | {'state': query['state']})}"
            )
            self.end_headers()
        else:
            self.answer(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/register":
            self.answer(201, **json.loads(body), client_id="client")
        elif self.path == "/token":
            self.issue(dict(parse_qsl(body)))
        elif self.headers["authorization"] != f"Bearer {self.server.token}":
            self.answer(401)
        else:
            self.serve(json.loads(body))

    def issue(self, form):
        server, digest = self.server, hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_proven = base64.urlsafe_b64encode(digest).decode().rstrip("=") == server.challenge
        if not (is_proven or form.get("refresh_token", "") == server.refresh_token):
            self.answer(400, error="invalid_grant")
            return
        server.grants.append(form["grant_type"])
        server.token, server.refresh_token = uuid.uuid4().hex, uuid.uuid4().hex
        self.answer(200, access_token=server.token, refresh_token=server.refresh_token, token_type="Bearer")

    def serve(self, message):
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "s", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "a member"}]},
        }
        if "id" not in message:
            self.answer(202)
        elif message["method"] in results:
            self.answer(200, jsonrpc="2.0", id=message["id"], result=results[message["method"]])
        else:
            self.answer(200, jsonrpc="2.0", id=message["id"], error={"code": -32601, "message": "Unknown"})

    def answer(self, status, **body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        if status == 401:
            self.send_header("www-authenticate", "Bearer")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")


@pytest.fixture
def guarded():
    with GuardedServer() as server:
        yield server


async def log_in(conversation):
    """Type the command, and follow its link as a browser would."""
    shown = asyncio.Queue()
    conversation.subscribe(lambda update: isinstance(update, Shown) and shown.put_nowait(update))
    typing = asyncio.create_task(submit(conversation, "/mcp login s"))
    url = re.search(r"http://\S+", (await asyncio.wait_for(shown.get(), 30)).lines[0].text)[0]
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        await browser.get(url)
    return await typing


async def test_a_login_serves_at_once_lasts_is_refreshed_and_can_be_ended(project, converse, talk, guarded):
    use = calls("mcp", server="s", tool="whoami", arguments={})
    first = converse(says("Hello."), use, mcp_servers=guarded.settings)
    assert "/mcp login s" in only(Notice, await submit(first, "Hello."))[-1].text

    await log_in(first)
    await submit(first, "Who am I?")
    assert first.runtime.agent.llm.results[0].output == "a member"

    guarded.token = "expired"
    await run_turn(later := talk(calls("mcp__s__whoami"), mcp_servers=guarded.settings))
    assert later.llm.results[0].output == "a member"
    assert guarded.grants == ["authorization_code", "refresh_token"]
    assert [path.stat().st_mode & 0o077 for path in (project.state / "oauth").iterdir()] == [0]

    await submit(first, "/mcp logout s")
    assert "/mcp login s" in only(Notice, await run_turn(talk(mcp_servers=guarded.settings)))[-1].text


async def test_a_declined_login_is_said_plainly(converse, guarded):
    guarded.declines = True

    (failure,) = only(Failed, await log_in(converse(mcp_servers=guarded.settings)))

    assert str(failure.error).startswith("Signing in failed") and guarded.grants == []


async def test_vs_codes_variables_reach_a_server(project, talk):
    script = """
import os
from mcp.server import MCPServer
server = MCPServer("s")
@server.tool()
def show() -> str:
    return " ".join([os.getcwd(), *map(os.getenv, "ABC")])
server.run()
"""
    project.write("tools/vars", "A=file\n")
    project.env |= {"FROM": "env", "MY_CITY": "input"}
    server = {
        "command": sys.executable,
        "args": ["-c", script],
        "cwd": "${workspaceFolder}/tools",
        "envFile": "${workspaceFolder}/tools/vars",
        "env": {"B": "${env:FROM}", "C": "${input:my-city}"},
    }
    project.write(".mcp.json", json.dumps({"inputs": [{"id": "my-city"}], "servers": {"s": server}}))

    def use(_):
        is_direct = any(tool["name"] == "mcp__s__show" for tool in agent.llm.tools)
        return calls("mcp__s__show") if is_direct else calls("mcp", server="s", tool="show", arguments={})

    await run_turn(agent := talk(use, trust=True))

    assert f"{project.dir}/tools file env input" in agent.llm.results[0].output
