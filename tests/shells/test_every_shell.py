"""Whatever works in one shell works in all."""

import pytest

from support.fakes import calls, says
from support.shells import SHELLS


@pytest.mark.parametrize("kind", SHELLS)
async def test_one_scenario(project, server, kind):
    project.write("app.py", "retries = 3\n")
    project.write("notes.md", "quince jam\n")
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

        await shell.say("!echo $((7000 + 7))")
        await shell.shows("7007")
        server.play(says("It is about quinces."))
        await shell.say("看一下@notes.md里写了什么, and @missing.md")
        await shell.shows("It is about quinces.")
        await shell.shows("No file matches @missing.md")
        assert all(words in server.requests[0].text for words in ("7007", "quince jam"))

        await shell.say("/cost twice")
        await shell.shows("/cost takes no argument")
        await shell.say("/diff")
        await shell.shows("retries = 30")
        await shell.say("/undo")
        await shell.shows("restored app.py")
        assert project.read("app.py") == "retries = 3\n"
        await shell.say("/redo")
        await shell.shows("Redid")

        await shell.say("/model other")
        await shell.shows("The model is other.")
        await shell.say("/mode read-only")
        await shell.shows("Mode read-only")

    async with shell.open():
        server.play(calls("write", path="new.py", content="x"), says("I may not."))
        await shell.say("Add a file.")
        await shell.shows("I may not.")
        assert not (project.dir / "new.py").exists()
        assert server.requests[0].body["model"] == "other"

        await shell.say("/rewind 4")
        await shell.shows("Rewound to before: Retry more.")
        server.play(says("A fresh start."))
        await shell.say("Where were we?")
        await shell.shows("A fresh start.")
        assert project.read("app.py") == "retries = 3\n"
        assert "Retry more." not in server.requests[0].text
        assert "Mode read-only" in server.requests[0].text
