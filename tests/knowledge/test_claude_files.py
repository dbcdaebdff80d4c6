import pytest

from handrail import Notice
from handrail.conversation.custom import trust_commands
from handrail.core.approval import Answer
from support.fakes import ScriptedUser, calls, only, run_turn, says, submit
from support.project import needs

POWERFUL = "---\nallowed-tools: Read, Bash(touch:*)\n---\nMade: !`touch inline && ls inline`."
REVIEWER = "---\nname: reviewer\ndescription: 审查代码\ntools: Read, Edit\nmodel: opus\n---\nBe strict."


def told(conversation):
    return "\n".join(message.content for message in conversation.runtime.agent.llm.requests[0])


async def test_every_file_of_rules_arrives_once_with_its_imports(project, talk):
    files = {
        "AGENTS.md": "Rule 1.",
        "CLAUDE.md": "@AGENTS.md\nRule 2. 见 @docs/a.md。Ask @ann about `@no.md`.\n```\n@no.md\n```\n<!-- @no.md -->",
        "docs/a.md": "Rule 3. See @b.md, and @../CLAUDE.md.",
        "docs/b.md": "Rule 4.",
        "CLAUDE.local.md": "Rule 5.",
        ".claude/CLAUDE.md": "Rule 6. @../AGENTS.md",
        ".claude/rules/api/style.md": "---\npaths:\n  - api/**\n---\nRule 7.",
        "../home/.claude/CLAUDE.md": "@~/mine.md",
        "../home/mine.md": "Rule 8.",
        "no.md": "Rule 9.",
    }
    for name, text in files.items():
        project.write(name, text)

    events = await run_turn(agent := talk())

    assert [agent.llm.system.count(f"Rule {number}.") for number in range(1, 10)] == [*[1] * 8, 0]
    assert "api/**" in agent.llm.system and only(Notice, events) == []


async def test_an_import_that_is_outside_denied_or_missing_is_named(project, talk):
    project.write("CLAUDE.md", "@../out.md @.env @denied.md @gone.md")
    for name in ("../out.md", ".env", "denied.md"):
        project.write(name, "hunter2")

    events = await run_turn(agent := talk(mode="auto", deny=["read(denied.md)"]))

    said = " ".join(notice.text for notice in only(Notice, events))
    assert all(name in said for name in ("out.md", ".env", "denied.md", "gone.md"))
    assert "hunter2" not in agent.llm.system


@pytest.mark.parametrize(
    ("name", "text", "typed", "expected"),
    [
        ("commands/fix.md", "修复$ARGUMENTS吧", "/fix 1 $1 !`id`", "修复1 $1 !`id`吧"),
        ("commands/fix.md", "$1|$2|$3|$1.50", '/fix "a b" c', "a b|c|$3|$1.50"),
        ("commands/fix.md", "$0|$1|$ARGUMENTS[1]", "/fix a b", "a|b|b"),
        ("commands/fix.md", "---\narguments: [issue]\n---\n#$issue $HOME", "/fix 7", "#7 $HOME"),
        ("commands/fix.md", "awk -F':' '{print $0, $1}' $1", "/fix a b", "awk -F':' '{print $0, $1}' a"),
        ("skills/fix/SKILL.md", "---\nname: Fix Things\n---\nDo $ARGUMENTS.", "/fix it", "Do it."),
        ("commands/fix.md", "Follow @style.txt", "/fix", "Tabs, not spaces."),
        ("commands/git/fix.md", "Do $ARGUMENTS.", "/git:fix it", "Do it."),
        ("commands/git/fix.md", "Do $ARGUMENTS.", "/fix it", "Do it."),
        ("commands/spec.plan.md", "Do $ARGUMENTS.", "/spec.plan it", "Do it."),
        ("commands/init.md", "Do $ARGUMENTS.", "/init it", "Do it."),
        ("commands/undo.md", "Do $ARGUMENTS.", "/project:undo it", "Do it."),
        ("skills/fix/SKILL.md", "Do $ARGUMENTS.", "/fix it", "Do it."),
        ("../../home/.claude/commands/fix.md", "<!`echo $ARGUMENTS`>", "/fix a; id", "<a; id>"),
        ("../../home/.claude/commands/fix.md", "<!`echo \"$1\" '$1'`>", "/fix $(id)'", "<$(id)' $(id)'>"),
    ],
)
async def test_a_command_gets_its_arguments(project, converse, name, text, typed, expected):
    project.write("style.txt", "Tabs, not spaces.")
    project.write(f".claude/{name}", text)

    await submit(conversation := converse(), typed)

    assert expected in told(conversation)


async def test_a_command_whose_name_is_taken_is_pointed_to(project, converse):
    project.write(".claude/commands/skills.md", "Mine.")

    (notice,) = only(Notice, await submit(converse(), "/skills"))

    assert "/project:skills" in notice.text


async def test_inline_shell_and_allowed_tools_wait_for_trust_and_last_one_turn(project, converse):
    needs("bwrap")
    file = project.write(".claude/commands/make.md", POWERFUL)

    async def made():
        steps = calls("bash", command="touch during"), says("Made."), calls("bash", command="touch after")
        await submit(conversation := converse(*steps, mode="ask"), "/make")
        await submit(conversation, "More.")
        names = [name for name in ("inline", "during", "after") if (project.dir / name).exists()]
        project.shell("rm -f inline during")
        return names, "Made: inline." in told(conversation)

    assert await made() == ([], False)
    assert trust_commands(project.settings()) == ["/make"]
    assert await made() == (["inline", "during"], True)
    file.write_text(POWERFUL.replace("touch:*", "*"))
    assert await made() == ([], False)


async def test_inline_shell_is_asked_about_once_sandboxed_and_undone(project, converse):
    needs("bwrap")
    project.write(".claude/commands/make.md", f"{POWERFUL} !`touch ~/out` !`rm kept`")
    project.write("kept", "")
    user = ScriptedUser(Answer(True, always=True))
    conversation = converse(user=user, mode="auto", deny=["bash(rm *)"])

    await submit(conversation, "/make", "/undo")
    assert not (project.dir / "inline").exists()
    await submit(conversation, "/make")

    assert ["!touch ~/out" in question.detail for question in user.questions] == [True]
    assert [(project.dir / name).exists() for name in ("inline", "kept", "../home/out")] == [
        True,
        True,
        False,
    ]


async def test_a_named_sub_agent_gets_its_prompt_and_only_reads(project, talk):
    project.write(".claude/agents/team/reviewer.md", REVIEWER)
    seen = []

    def look(_):
        seen.append((agent.llm.system.endswith("Be strict."), [tool["name"] for tool in agent.llm.tools]))
        return says("Fine.")

    steps = (
        calls("Task", subagent_type="reviewer", prompt="Look."),
        look,
        calls("task", agent="x", prompt="Look."),
    )
    await run_turn(agent := talk(*steps))

    assert seen == [(True, ["read"])]
    assert (
        "- reviewer: 审查代码"
        in next(tool for tool in agent.llm.tools if tool["name"] == "task")["description"]
    )
    assert [result.ok for result in agent.llm.results] == [True, False]


async def test_a_command_of_the_user_s_reaches_the_helpers_that_it_names(project, converse, monkeypatch):
    needs("bwrap")
    monkeypatch.setenv("HOME", str(project.settings().user_home))
    project.write("../home/.claude/commands/go.md", "@~/.claude/flows/a.md <!`sh ~/.claude/bin/b.sh`>")
    project.write("../home/.claude/flows/a.md", "Step by step.")
    project.write("../home/.claude/bin/b.sh", "echo ran")

    await submit(conversation := converse(mode="auto"), "/go")

    assert "Step by step." in told(conversation) and "<ran>" in told(conversation)
