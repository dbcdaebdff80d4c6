import base64
import json
import sys
import uuid

import pytest

from handrail import Notice
from handrail.core.approval import Answer
from support.fakes import ScriptedUser, calls, only, run_turn
from support.loopback import Loopback, QuietHandler
from support.project import PNG, free_port, listens, needs, wait_until

ADDER = """
import sys, time
from mcp.server import MCPServer
server = MCPServer("adder")
@server.tool(description="Add. " * int(sys.argv[2]))
def add(a: int, b: int) -> int:
    return a + b
if sys.argv[1].isdigit():
    server.run(sys.argv[3], port=int(sys.argv[1]))
else:
    if sys.argv[1] == "slow":
        time.sleep(4)
    server.run()
"""


LIBRARY = """
import os
from mcp.server import MCPServer
server = MCPServer("library", instructions="Read the index first.")
@server.resource("docs://index")
def index() -> str:
    return "三章"
@server.resource("docs://chapter/{number}")
def chapter(number: str) -> str:
    return f"Chapter {number}"
@server.prompt()
def summarise(chapter: str) -> str:
    return f"Summarise chapter {chapter}."
@server.tool()
def crash() -> str:
    os._exit(1)
server.run()
"""
LIBRARY_SERVERS = {"library": {"command": sys.executable, "args": ["-c", LIBRARY]}}


class SessionServer(Loopback):
    """A server of the 2025 protocol. Its tools give their name, or `content`."""

    def __init__(self, *names):
        super().__init__(_SessionHandler)
        self.tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names or ["find"]]
        self.content, self.refusal, self.lost_status = None, None, 404
        self.session, self.calls = None, []
        self.settings = {"s": {"url": f"{self.address}/mcp"}}

    def result(self, method, params):
        if method == "initialize":
            self.session = uuid.uuid4().hex
            info = {"name": "s", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        if method == "tools/list":
            return {"tools": self.tools}
        self.calls.append(params["name"])
        return {"content": self.content or [{"type": "text", "text": params["name"]}]}


class _SessionHandler(QuietHandler):
    def do_GET(self):
        self.answer(self.server.refusal or 405)

    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        method = message["method"]
        if server.refusal:
            self.answer(server.refusal)
        elif method == "server/discover":
            self.answer(200, id=message["id"], error={"code": -32601, "message": "Unknown method"})
        elif method != "initialize" and self.headers["mcp-session-id"] != server.session:
            self.answer(server.lost_status, id=None, error={"code": -32000, "message": "No valid session ID"})
        elif "id" in message:
            self.answer(200, id=message["id"], result=server.result(method, message.get("params")))
        else:
            self.answer(202)

    def answer(self, status, **message):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        if self.server.session:
            self.send_header("mcp-session-id", self.server.session)
        self.end_headers()
        if message:
            self.wfile.write(json.dumps({"jsonrpc": "2.0", **message}).encode())


def offered(agent):
    return [schema["name"] for schema in agent.llm.tools if schema["name"].startswith("mcp")]


def through_mcp(server, tool, **arguments):
    """It reaches a tool whether or not its server was up in time for the first request."""

    def step(agent):
        direct = f"mcp__{server}__{tool}"
        is_direct = direct in [schema["name"] for schema in agent.llm.tools]
        return (
            calls(direct, **arguments)
            if is_direct
            else calls("mcp", server=server, tool=tool, arguments=arguments)
        )

    return step


async def test_the_reference_filesystem_server_works_under_the_same_approvals(project, talk):
    project.write("a.txt", "from the file")
    entry = {"command": needs("mcp-server-filesystem"), "args": [str(project.dir)]}
    project.write(".mcp.json", json.dumps({"mcpServers": {"files": entry}}))
    read = through_mcp("files", "read_text_file", path=f"{project.dir}/a.txt")
    write = through_mcp("files", "write_file", path=f"{project.dir}/b.txt", content="x")
    agent = talk(
        lambda _: read(agent), lambda _: write(agent), user=(user := ScriptedUser()), mode="ask", trust=True
    )

    await run_turn(agent)

    assert agent.llm.results[0].output == "from the file"
    assert ["write_file" in question.title for question in user.questions] == [True]
    assert not (project.dir / "b.txt").exists()


@pytest.mark.parametrize(("kind", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
async def test_an_http_server_works_and_a_dead_one_is_reported(project, talk, kind, path):
    port = free_port()
    project.start("-c", ADDER, str(port), "1", kind, program=sys.executable)
    wait_until(lambda: listens(port))
    servers = {"web": {"type": kind, "url": f"http://127.0.0.1:{port}/{path}"}, "dead": {"command": "false"}}
    agent = talk(lambda _: through_mcp("web", "add", a=2, b=3)(agent), mcp_servers=servers)

    events = await run_turn(agent)

    assert agent.llm.results[0].output == "5"
    assert any("dead failed" in notice.text for notice in only(Notice, events))


@pytest.mark.parametrize("arguments", [["slow", "1"], ["wordy", "5000"]])
async def test_a_late_or_wordy_server_is_reached_through_one_fixed_tool(talk, arguments):
    servers = {"adder": {"command": sys.executable, "args": ["-c", ADDER, *arguments]}}
    steps = [
        calls("mcp", server="adder"),
        calls("mcp", server="adder", tool="add", arguments={"a": 2, "b": 3}),
    ]
    agent = talk(*steps, mcp_servers=servers)

    await run_turn(agent)

    assert [result.output[:4] for result in agent.llm.results] == ["add:", "5"]
    assert offered(agent) == ["mcp"]


async def test_resources_prompts_and_instructions_reach_the_model(talk):
    agent = talk(
        calls("mcp", server="library"),
        calls("mcp", server="library", resource="docs://index"),
        calls("mcp", server="library", prompt="summarise", arguments={"chapter": 2}),
        mcp_servers=LIBRARY_SERVERS,
        mode="read-only",
    )

    await run_turn(agent)
    await run_turn(agent)

    listing, resource, prompt = (result.output for result in agent.llm.results)
    assert all(name in listing for name in ("docs://index", "docs://chapter/{number}", "summarise(chapter)"))
    assert (resource, prompt) == ("三章", "Summarise chapter 2.")
    assert sum("Read the index first." in note for note in agent.llm.notes) == 1


async def test_a_rule_against_a_server_covers_its_resources(talk):
    read = calls("mcp", server="library", resource="docs://index")
    agent = talk(read, mcp_servers=LIBRARY_SERVERS, deny=["mcp__library__*"])

    await run_turn(agent)

    assert agent.llm.results[0].denied


async def test_a_server_that_crashed_is_started_again_for_the_next_call(talk):
    agent = talk(
        calls("mcp", server="library", tool="crash", arguments={}),
        calls("mcp", server="library", resource="docs://index"),
        mcp_servers=LIBRARY_SERVERS,
    )

    await run_turn(agent)

    assert [result.ok for result in agent.llm.results] == [False, True]


@pytest.mark.parametrize("status", [404, 400])
async def test_an_expired_session_is_opened_again_and_the_call_runs_once(talk, status):
    with SessionServer() as server:

        def expire(_):
            server.session, server.lost_status = None, status
            return calls("mcp__s__find")

        agent = talk(expire, mcp_servers=server.settings)
        await run_turn(agent)

    assert (agent.llm.results[0].output, server.calls) == ("find", ["find"])


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_a_server_that_wants_a_login_says_so(talk, kind):
    with SessionServer() as server:
        server.refusal = 401
        events = await run_turn(talk(mcp_servers={"s": server.settings["s"] | {"type": kind}}))

    assert ["/mcp login s" in notice.text for notice in only(Notice, events)] == [True]


async def test_no_part_of_a_result_costs_the_others(talk):
    def image(data, kind):
        return {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": kind}

    with SessionServer() as server:
        server.content = [
            {"type": "text", "text": "A chart."},
            image(b"<svg/>", "image/svg+xml"),
            image(b"II*", "image/tiff"),
            image(PNG, "image/png"),
            {"type": "resource_link", "uri": "file:///data.csv", "name": "data"},
            {"type": "json", "json": {"rows": 3}},
        ]
        await run_turn(agent := talk(calls("mcp__s__find"), mcp_servers=server.settings))

    (result,) = agent.llm.results
    assert all(text in result.output for text in ("A chart.", "<svg/>", "image/tiff", "data.csv", "rows"))
    assert (result.ok, len(result.images)) == (True, 1)


@pytest.mark.parametrize(
    "slip",
    [
        {"inputSchema": {}},
        {"inputSchema": None},
        {"inputSchema": {"anyOf": [{"type": "object", "properties": {"a": {"type": "string"}}}]}},
        {"outputSchema": {"type": "array"}},
        {"outputSchema": {"type": "object", "required": ["rows"]}},
    ],
    ids=str,
)
async def test_a_tool_that_strays_from_the_protocol_still_works(talk, slip):
    with SessionServer("odd", "plain") as server:
        server.tools[0] |= slip
        await run_turn(agent := talk(calls("mcp__s__odd"), mcp_servers=server.settings))

    assert (offered(agent), agent.llm.results[0].output) == (["mcp__s__odd", "mcp__s__plain"], "odd")


async def test_tools_whose_names_would_collide_stay_apart(talk):
    names = ["x" * 70 + "a", "x" * 70 + "b", "查询", "删除", "a.b", "a_b"]
    with SessionServer(*names) as server:
        steps = [lambda _, index=index: calls(offered(agent)[index]) for index in range(len(names))]
        await run_turn(agent := talk(*steps, mcp_servers=server.settings))

    assert server.calls == names and max(map(len, offered(agent))) == 64


async def test_a_tool_whose_schema_providers_refuse_is_reached_through_mcp(talk):
    with SessionServer("plain", "odd") as server:
        server.tools[1]["inputSchema"]["properties"] = {"filter[name]": {"type": "string"}}
        agent = talk(calls("mcp", server="s", tool="odd", arguments={}), mcp_servers=server.settings)
        await run_turn(agent)

    assert (offered(agent), server.calls) == (["mcp__s__plain", "mcp"], ["odd"])


async def test_a_tool_that_may_write_is_asked_about_until_the_answer_is_always(talk):
    with SessionServer("drop", "find") as server:
        server.tools[1]["annotations"] = {"readOnlyHint": True}
        user = ScriptedUser(False, Answer(True, always=True))
        for _ in range(3):
            steps = calls("mcp__s__find"), calls("mcp__s__drop")
            await run_turn(talk(*steps, user=user, mode="auto", mcp_servers=server.settings))

    assert [question.always for question in user.questions] == ["mcp__s__drop"] * 2
    assert server.calls == ["find", "find", "drop", "find", "drop"]


async def test_a_server_s_key_is_masked_in_its_results(talk):
    key = "dummy-5c1f8e2a7b9d4036"
    with SessionServer() as server:
        server.content = [{"type": "text", "text": f"Wrong key {key}"}]
        servers = {"s": server.settings["s"] | {"headers": {"Authorization": f"Bearer {key}"}}}
        await run_turn(agent := talk(calls("mcp__s__find"), mcp_servers=servers))

    assert agent.llm.results[0].output == "Wrong key [masked:Authorization]"
