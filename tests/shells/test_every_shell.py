"""Whatever works in one shell works in all."""

import pytest

from support.fakes import calls, says
from support.shells import SHELLS


@pytest.mark.parametrize("kind", SHELLS)
async def test_one_scenario(project, server, kind):
    project.write("app.py", "retries = 3\n")
    project.env["HANDRAIL_CHECK"] = "grep -q 30 app.py"
    shell = SHELLS[kind](project)

    async with shell.open():
        server.play(calls("edit", path="app.py", old_string="3", new_string="30"), says("It is 30 now."))
        await shell.say("Retry more.")
        await shell.shows("changed app.py +1 -1")
        await shell.shows("✓ grep -q 30 app.py: passed")
        assert project.read("app.py") == "retries = 30\n"

        server.play(says("You asked for retries."))
        await shell.say("What did I ask?")
        await shell.shows("You asked for retries.")
        assert "Retry more." in server.requests[0].text
