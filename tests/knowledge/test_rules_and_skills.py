import pytest

from handrail import Notice, UserMessage
from handrail.conversation.conversation import Conversation
from support.fakes import ScriptedModel, calls, only, run_turn, submit

SKILL = "---\nname: release\ndescription: 发布新版本时使用\n---\n\nBump the version first.\n"


async def test_rules_come_from_home_the_root_and_folders_as_they_are_entered(project, talk):
    project.write("../home/handrail/AGENTS.md", "Rule of the user.")
    project.write("CLAUDE.md", "Rule of the project.")
    project.write("api/AGENTS.md", "Rule of the folder.")
    project.write("api/a.py", "")
    agent = talk(calls("read", path="api/a.py"), calls("list_dir", path="api"))

    await run_turn(agent)

    assert agent.llm.system.index("of the user") < agent.llm.system.index("of the project")
    assert "of the folder" not in agent.llm.system + agent.llm.requests[0][0].content
    assert sum("of the folder" in note for note in agent.llm.notes) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".agents/skills/release/SKILL.md", SKILL),
        (".claude/skills/release/skill.md", f"\n{SKILL}"),
        ("../home/.agents/skills/release.md", "# 发布新版本时使用\n\nBump the version first.\n"),
    ],
)
async def test_a_skill_is_listed_by_name_and_read_on_use(project, talk, name, text, encoding):
    file = project.write(name, text.replace("\n", "\r\n").encode(encoding))
    agent = talk(calls("read", path=str(file)), mode="auto")

    await run_turn(agent)

    assert "- release (" in agent.llm.system and "发布新版本时使用" in agent.llm.system
    assert "Bump" not in agent.llm.system
    assert "Bump" in agent.llm.results[0].output


async def test_a_slash_and_its_name_start_a_skill(project):
    project.write(".agents/skills/release/SKILL.md", SKILL)

    async with Conversation(project.settings(), llm=ScriptedModel()) as conversation:
        (message,) = only(UserMessage, await submit(conversation, "/Release 2.0"))

    assert message.text == "/Release 2.0" and "Bump the version first." in message.content


async def test_broken_files_and_links_that_lead_outside_are_named_and_skipped(project, talk):
    project.write(".agents/skills/open/SKILL.md", "---\nname: open\n")
    project.write(".agents/skills/word.docx", "PK")
    project.write(".agents/skills/good.md", "Use it for good things.")
    (project.dir / "AGENTS.md").symlink_to(project.write("../private.md", "hunter2"))
    agent = talk()

    told = " ".join(notice.text for notice in only(Notice, await run_turn(agent)))

    assert all(name in told for name in ("open/SKILL.md", "word.docx", "AGENTS.md"))
    assert "good things" in agent.llm.system and "hunter2" not in agent.llm.system
