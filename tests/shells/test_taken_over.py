import json

import pytest

from support.fakes import calls, says
from support.project import needs
from support.shells import SHELLS


def test_doctor_and_the_start_name_what_is_taken_over_and_what_is_not(project, server):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}], "Notification": []}
    project.write(
        ".claude/settings.json", json.dumps({"hooks": hooks, "permissions": {"deny": ["Skill(x)"]}})
    )
    project.write(".claude/commands/fix.md", "---\nmodel: opus\n---\nFix issue $ARGUMENTS in !`echo here`.")
    project.write(".claude/agents/writer.md", "---\ndescription: Writes.\ntools: Read, Write\n---\nWrite.")
    project.write(".claude/agents/broken.md", "No description.")
    project.write(".mcp.json", '{"context_servers": {}}')
    server.play(calls("ping", word="hello"), says("Fixed."), says("Fixed."))

    trusted = project.handrail("trust").stdout
    taken, left = project.handrail("doctor").stdout.partition("Taken over:")[2].split("Not used:")
    first, second = (project.handrail("/fix 123").stderr for _ in range(2))

    assert "/fix" in trusted and "Fix issue 123 in here." in json.dumps(server.requests[-1].body)
    assert [word for word in ("/fix", "writer", "Hook Stop") if word not in taken] == []
    unused = ("Notification", "Skill(x)", "model", "tools: Write", "broken.md", "context_servers")
    assert [word for word in unused if word not in left] == []
    assert "Notification" in first and "Notification" not in second
    assert "Skill(x)" in second and "context_servers" in second


def test_each_attempt_gets_the_command(project, server):
    needs("bwrap")
    project.write(".claude/commands/ask.md", "Explain $ARGUMENTS.")
    server.play(says("So."), says("So."))

    project.handrail("--attempts", "2", "/ask tides")

    assert ["Explain tides." in request.text for request in server.requests[:2]] == [True, True]


@pytest.mark.parametrize("kind", SHELLS)
async def test_a_command_and_a_hook_work_in_every_shell(project, server, kind):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo It is Friday."}]}]}
    project.write("../home/.claude/settings.json", json.dumps({"hooks": hooks}))
    project.write("../home/.claude/commands/spec.fix.md", "修复 $ARGUMENTS，在 !`echo $((6 * 7))` 行。")
    shell = SHELLS[kind](project)

    async with shell.open():
        server.play(says("It is fixed."))
        await shell.say("/spec.fix 123")
        await shell.shows("It is fixed.")

    assert all(words in server.requests[0].text for words in ("修复 123，在 42 行。", "It is Friday."))
