import pytest

from handrail import Failed, Notice, Shown
from support.fakes import calls, only, says, submit


@pytest.fixture
def branches(project):
    """`feature` and `main` have each gone on since they parted, and `main` is checked out."""
    project.write("app.py", "".join(f"line {number}\n" for number in range(1, 21)))
    project.commit()
    project.git("checkout", "-qb", "feature")
    project.write("feature.py", "on the branch\n")
    project.commit()
    project.git("checkout", "-q", "main")
    project.write("later.py", "on main\n")
    project.commit()


def notes(conversation):
    return "\n".join(conversation.runtime.agent.llm.notes)


async def test_uncommitted_work_is_reviewed_read_only_with_line_numbers(project, converse, branches):
    project.write("app.py", project.read("app.py").replace("line 12", "改了"))
    project.write("new.py", "untracked\n")
    write = calls("write", path="a", content="x")
    conversation = converse(write, says("app.py:12: wrong"), calls("write", path="b", content="x"))

    await submit(conversation, "/review", "Mend it.")

    assert "   12 +改了" in notes(conversation) and "    1 +untracked" in notes(conversation)
    assert [(project.dir / name).exists() for name in "ab"] == [False, True]


@pytest.mark.parametrize("default", ["main", "trunk"])
@pytest.mark.parametrize(
    ("checked_out", "line"),
    [
        ("feature", "/review"),
        ("feature", "/review main"),
        ("feature", "/review feature"),
        ("main", "/review feature"),
    ],
)
async def test_a_branch_is_reviewed_from_either_side(project, converse, branches, checked_out, line, default):
    project.git("branch", "-M", default)
    project.git("checkout", "-q", checked_out.replace("main", default))
    conversation = converse()

    await submit(conversation, line.replace("main", default))

    assert "+on the branch" in notes(conversation) and "b/later.py" not in notes(conversation)


async def test_what_the_model_may_not_read_is_left_out(project, converse, branches):
    for name in ("private/list.txt", ".env", "new.py"):
        project.write(name, f"inside {name}\n")
    conversation = converse(mode="auto", deny=["read(private/**)"])

    updates = await submit(conversation, "/review")

    assert notes(conversation).count("+inside") == 1
    assert "2 files are left out" in only(Notice, updates)[0].text


async def test_no_request_is_made_with_nothing_to_review(converse, branches):
    conversation = converse()

    shown, failed = await submit(conversation, "/review", "/review nowhere")

    assert isinstance(shown, Shown) and isinstance(failed, Failed)
    assert not conversation.runtime.agent.llm.requests


async def test_a_plain_folder_has_its_conversation_s_changes_reviewed(converse):
    conversation = converse(calls("write", path="a.txt", content="fresh\n"))

    await submit(conversation, "Write.", "/review")

    assert "    1 +fresh" in notes(conversation)


def test_the_files_before_a_first_commit_are_reviewed_in_english(project, server):
    project.git("init", "-q")
    project.write("app.py", "first\n")
    project.write("empty.py", "")
    server.play(says("没有问题。"))

    run = project.handrail("--language", "zh-CN", "/review")

    sent = server.requests[0].messages[-1]["content"]
    assert "    1 +first" in sent and "empty.py: New empty file." in sent and sent.isascii()
    assert "正在审查尚未提交的改动。" in run.stderr
