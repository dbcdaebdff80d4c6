import json
import sys

import pytest

from handrail import Notice
from support.fakes import ScriptedUser, calls, only, run_turn
from support.project import free_port, listens, needs, wait_until

ADDER = """
import sys, time
from mcp.server import MCPServer
server = MCPServer("adder")
@server.tool(description="Add. " * int(sys.argv[2]))
def add(a: int, b: int) -> int:
    return a + b
if sys.argv[1].isdigit():
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    time.sleep(4 * (sys.argv[1] == "slow"))
    server.run()
"""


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


async def test_an_http_server_works_and_a_dead_one_is_reported(project, talk):
    port = free_port()
    project.start("-c", ADDER, str(port), "1", program=sys.executable)
    wait_until(lambda: listens(port))
    servers = {"web": {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}, "dead": {"command": "false"}}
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
    assert [schema["name"] for schema in agent.llm.tools if "mcp" in schema["name"]] == ["mcp"]
