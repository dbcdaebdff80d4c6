import asyncio
import base64
import contextlib
import json
import subprocess
from pathlib import Path

import acp
import pytest
from acp import schema

from support.fakes import calls, says
from support.model_server import Fails, Stalls
from support.project import HANDRAIL, KEY, PNG
from support.terminal import Terminal


def text_block(text):
    return schema.TextContentBlock(type="text", text=text)


class Editor:
    def __init__(self):
        self.updates, self.questions = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        if tool_call.kind == "switch_mode":
            plan = Path(tool_call.locations[0].path)
            plan.write_text(plan.read_text().replace("draft", "edited"))
        return schema.RequestPermissionResponse(
            outcome={"outcome": "selected", "optionId": options[0].option_id}
        )

    async def hears(self, words):
        async with asyncio.timeout(20):
            while words not in "".join(
                getattr(getattr(each, "content", None), "text", "") for each in self.updates
            ):
                await asyncio.sleep(0.02)


@contextlib.asynccontextmanager
async def connected(project):
    async with acp.spawn_agent_process(editor := Editor(), str(HANDRAIL), "acp", env=project.env) as (
        agent,
        _,
    ):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        yield editor, agent


async def test_a_turn_with_a_picture_and_a_permission_then_a_cancel_then_a_load(project, server):
    project.write("app.py", "retries = 3\n")
    edit = calls("edit", path="app.py", old_string="3", new_string="30")
    server.play(edit, says("It is 30 now."), Stalls(says("Half a thought")))
    picture = schema.ImageContentBlock(
        type="image", data=base64.b64encode(PNG).decode(), mime_type="image/png"
    )

    async with connected(project) as (editor, agent):
        id = (await agent.new_session(cwd=str(project.dir), mcp_servers=[])).session_id
        await agent.set_session_mode(session_id=id, mode_id="ask")
        done = await agent.prompt(session_id=id, prompt=[text_block("Retry more."), picture])
        await editor.hears("changed app.py")
        stalled = asyncio.create_task(agent.prompt(session_id=id, prompt=[text_block("Explain.")]))
        await editor.hears("Half a thought")
        await agent.cancel(session_id=id)

        assert (done.stop_reason, (await stalled).stop_reason) == ("end_turn", "cancelled")
    diff = editor.questions[0].content[0]
    assert (diff.old_text, diff.new_text) == ("retries = 3\n", project.read("app.py"))
    assert project.read("app.py") == "retries = 30\n"
    assert "image/png" in server.requests[0].text

    async with connected(project) as (editor, agent):
        await agent.load_session(cwd=str(project.dir), session_id=id, mcp_servers=[])
        await editor.hears("It is 30 now.")
        await agent.prompt(session_id=id, prompt=[text_block("/undo")])
    assert project.read("app.py") == "retries = 3\n"


async def test_a_failure_reaches_the_editor_in_words(project, server):
    server.play(Fails(401, "Invalid API key"))

    async with connected(project) as (_, agent):
        id = (await agent.new_session(cwd=str(project.dir), mcp_servers=[])).session_id
        with pytest.raises(acp.RequestError, match="key"):
            await agent.prompt(session_id=id, prompt=[text_block("Hello.")])


async def test_a_session_that_was_cleared_loads_as_it_was_left(project, server):
    async with connected(project) as (_, agent):
        id = (await agent.new_session(cwd=str(project.dir), mcp_servers=[])).session_id
        for line in ("First.", "/clear", "Second.", "/mode read-only"):
            await agent.prompt(session_id=id, prompt=[text_block(line)])

    async with connected(project) as (_, agent):
        loaded = await agent.load_session(cwd=str(project.dir), session_id=id, mcp_servers=[])
        await agent.prompt(session_id=id, prompt=[text_block("Third.")])

    assert loaded.modes.current_mode_id == "read-only"
    assert "Second." in server.requests[-1].text and "First." not in server.requests[-1].text


async def test_a_mistake_made_during_a_turn_is_shown(project, server):
    server.play(Stalls(says("Half a thought")))
    async with connected(project) as (editor, agent):
        id = (await agent.new_session(cwd=str(project.dir), mcp_servers=[])).session_id
        turn = asyncio.create_task(agent.prompt(session_id=id, prompt=[text_block("Explain.")]))
        await editor.hears("Half a thought")
        mistakes = [agent.prompt(session_id=id, prompt=[text_block(line)]) for line in ("/mode x", "/cost")]
        prompts = asyncio.gather(turn, *mistakes)
        await editor.hears("This conversation:")
        await agent.cancel(session_id=id)

        await editor.hears("The modes are")
        await prompts


async def test_an_editor_signs_in_through_a_terminal(project, server):
    project.env = {
        name: value for name, value in project.env.items() if "HANDRAIL" not in name or "HOME" in name
    }
    project.env |= {"OPENAI_BASE_URL": server.url(), "OLLAMA_HOST": server.url("ollama")}
    server.play(calls("ping", word="hello"))
    async with connected(project) as (_, agent):
        capabilities = schema.ClientCapabilities(auth={"terminal": True})
        hello = await agent.initialize(
            protocol_version=acp.PROTOCOL_VERSION, client_capabilities=capabilities
        )
        with pytest.raises(acp.RequestError) as refusal:
            await agent.new_session(cwd=str(project.dir), mcp_servers=[])
        assert refusal.value.code == -32000

        with contextlib.closing(Terminal(project, "acp", *hello.auth_methods[0].args)) as terminal:
            for asked, reply in (("Choose", "1"), ("Provider", "openai"), ("Model", ""), ("Key", KEY)):
                terminal.shows(asked)
                terminal.enter(reply)
            terminal.shows("exit 0")

        assert (await agent.new_session(cwd=str(project.dir), mcp_servers=[])).session_id


async def test_pickers_a_plan_that_is_edited_and_the_list_of_conversations(project, server):
    server.models = ["larger"]
    server.play(says("1. The draft step"), calls("write", path="a", content="x"))
    folder = str(project.dir)
    async with connected(project) as (editor, agent):
        id = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
        async with asyncio.timeout(20):
            while "larger" not in str(editor.updates):
                await asyncio.sleep(0.02)
        for name, value in (("mode", "plan"), ("model", "larger"), ("effort", "low")):
            picked = await agent.set_config_option(session_id=id, config_id=name, value=value)
        for line in ("Add a.", "/clear", "Another."):
            await agent.prompt(session_id=id, prompt=[text_block(line)])
        await agent.close_session(session_id=id)

        assert [option.current_value for option in picked.config_options] == ["plan", "larger", "low"]
        assert (server.requests[0].body["model"], server.requests[0].body["reasoning_effort"]) == (
            "larger",
            "low",
        )
        assert "The edited step" in server.requests[1].text and project.read("a") == "x"
        assert any(isinstance(update, schema.UsageUpdate) and update.used for update in editor.updates)

        listed = (await agent.list_sessions(cwd=folder)).sessions
        assert [each.title for each in listed] == ["Another.", "Add a."]
        assert (await agent.list_sessions()).sessions == listed
        editor.updates.clear()
        await agent.load_session(cwd=folder, session_id=listed[1].session_id, mcp_servers=[])
        await editor.hears("The draft step")


def test_an_editor_with_no_terminal_is_not_offered_one(project):
    process = project.start("acp", stdin=subprocess.PIPE)
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    print(json.dumps(hello), file=process.stdin, flush=True)

    (method,) = json.loads(process.stdout.readline())["result"]["authMethods"]

    assert "type" not in method and "handrail acp --login" in method["description"]


async def test_each_attempt_is_a_call_whose_title_says_how_it_stands(project, server):
    async with connected(project) as (editor, agent):
        session = await agent.new_session(cwd=str(project.dir), mcp_servers=[])
        await agent.prompt(session_id=session.session_id, prompt=[text_block("/attempts 2 Why?")])
        await editor.hears("Attempt 1 was chosen")

    titles = {each.tool_call_id: each.title for each in editor.updates if hasattr(each, "tool_call_id")}
    assert [title.partition(",")[0] for title in titles.values()] == [
        "Attempt 1 (scripted): finished",
        "Attempt 2 (scripted): finished",
    ]
