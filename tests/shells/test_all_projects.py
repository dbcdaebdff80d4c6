"""Every shell can allow a host for all projects."""

import time

import acp
import pytest
from acp import schema
from playwright.sync_api import sync_playwright

from handrail.settings.project import Choices
from support.fakes import calls, says
from support.project import HANDRAIL, needs, wait_until
from support.terminal import Terminal


@pytest.fixture(autouse=True)
def _asks_for_a_host(project, server):
    server.play(calls("bash", command="true", access=["host(one.test)"]), says("Reached."))


def stored(project):
    """The rules for all projects, and for this one."""
    return Choices.load(project.state).allow, Choices.load(project.settings().project_dir).allow


@pytest.mark.parametrize("is_one_shot", [False, True])
def test_in_a_terminal(project, is_one_shot):
    terminal = Terminal(project, "Go.") if is_one_shot else Terminal(project)
    try:
        if not is_one_shot:
            terminal.shows("context")
            terminal.enter("Go.")
        terminal.shows("[g] in all projects")
        for _ in range(20):  # a key counts only after a pause
            time.sleep(0.8)
            if any(stored(project)):
                break
            terminal.press("g")
    finally:
        terminal.close()

    assert stored(project) == (["host(one.test)"], [])


def test_on_the_web_page(project):
    url = project.start("web", "--port", "0", "--no-open").stdout.readline().strip()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=needs("chromium")).new_page()
        page.goto(url)
        page.locator("textarea").fill("Go.")
        page.locator("textarea").press("Enter")
        page.get_by_role("button", name="In all projects").click()
        wait_until(lambda: any(stored(project)))

    assert stored(project) == (["host(one.test)"], [])


async def test_in_an_editor(project):
    class Editor:
        async def session_update(self, session_id, update, **_):
            pass

        async def request_permission(self, session_id, tool_call, options, **_):
            (chosen,) = (each.option_id for each in options if each.name == "In all projects: host(one.test)")
            return schema.RequestPermissionResponse(outcome={"outcome": "selected", "optionId": chosen})

    async with acp.spawn_agent_process(Editor(), str(HANDRAIL), "acp", env=project.env) as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await agent.new_session(cwd=str(project.dir), mcp_servers=[])
        await agent.prompt(
            session_id=session.session_id, prompt=[schema.TextContentBlock(type="text", text="Go.")]
        )

    assert stored(project) == (["host(one.test)"], [])
