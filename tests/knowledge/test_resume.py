import json
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from handrail import Compacted, HandrailError, Memory, SettingsError, ToolResult
from handrail.conversation.resuming import LATEST
from handrail.core.events import Loaded
from handrail.project.stored import Stored
from support.fakes import calls, only, run_turn, says, submit
from support.model_server import PROTOCOLS
from support.project import wait_until

STORED = Path(__file__).with_name("stored")


def journal_of(project):
    return next(project.state.glob("projects/*/conversations/*.jsonl"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_killed_conversation_with_a_torn_line_goes_on_in_any_protocol(project, server, protocol):
    server.play(calls("bash", command="touch started; sleep 60"))
    process = project.start("Remember the word quince.")
    wait_until((project.dir / "started").exists)
    process.kill()
    process.wait()
    with journal_of(project).open("ab") as file:
        file.write(b'{"format":1,"time":1,"event":{"type":"assi')
    project.connect(server.url(protocol), protocol)

    assert [project.handrail("-c", task).code for task in ("Go on.", "And again.")] == [0, 0]
    assert all(words in server.requests[-1].text for words in ("quince", "Go on.", "And again."))


def test_a_conversation_outlives_a_full_disk(project, server):
    server.play(says("word " * 2000))
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # the limit would leave torn bytecode in the checkout
    process = project.start("--mode", "full", stdin=subprocess.PIPE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (3000, 3000))

    assert "could not be saved" in project.finish(process, "Remember the word quince.").stderr
    assert project.handrail("-c", "Go on.").code == 0
    assert "quince" in server.requests[-1].text


async def test_two_processes_never_write_one_journal(talk):
    await run_turn(talk())

    with pytest.raises(HandrailError, match="open in another handrail"):
        talk(resume=LATEST)


async def test_a_journal_from_a_newer_format_is_refused(project, talk):
    async with talk() as agent:
        await run_turn(agent)
    with journal_of(project).open("a") as file:
        print(json.dumps({"format": 99, "time": 1, "event": {}}), file=file)

    with pytest.raises(SettingsError, match="newer handrail"):
        talk(resume=LATEST)


@pytest.mark.parametrize("sample", sorted(STORED.glob("format-*.tar.gz")), ids=lambda path: path.name)
async def test_what_each_released_format_stored_still_opens_whole(project, converse, sample):
    """A sample is the state after one turn in a folder whose app.py became "retries = 30". Never remake one."""
    shutil.unpack_archive(sample, project.state, filter="data")
    (project.state / "projects/sample").rename(project.settings().project_dir)
    project.write("app.py", "retries = 30\n")

    conversation = converse(resume=journal_of(project).stem)
    messages = conversation.runtime.agent.messages

    assert [type(message).__name__ for message in messages] == [
        "UserMessage",
        "AssistantMessage",
        "ToolResult",
        "AssistantMessage",
    ]
    assert (messages[0].text, messages[-1].text) == ("多重试几次", "It retries 30 times now.")
    assert Memory(settings=project.settings()).search("迁移")[0][1] == "数据库迁移用 alembic"
    await submit(conversation, "/rewind 1")
    assert (project.read("app.py"), conversation.runtime.agent.messages) == ("retries = 3\n", [])
    await submit(conversation, "/redo")
    assert project.read("app.py") == "retries = 30\n"


def test_what_format_1_said_only_in_words_becomes_events(tmp_path):
    rules = "Rules from api/AGENTS.md, for that folder:\nUse tabs."
    pinned = {"type": "user", "notes": ["Kept through compaction:\nYour plan"]}
    events = [
        {
            "type": "user",
            "text": "Release.",
            "notes": ["Follow the skill release, from a.md (its paths start there)"],
        },
        {"type": "tool_result", "id": "1", "name": "bash", "ok": False, "output": "Denied: no."},
        {"type": "user", "notes": [rules]},
        {"type": "user", "text": "Queued meanwhile."},
        {"type": "compacted", "messages": [pinned], "tokens_before": 2, "tokens_after": 1},
        {"type": "result", "status": "done"},
        {"type": "user", "text": "Next."},
    ]
    lines = (json.dumps({"format": 1, "time": time, "event": event}) for time, event in enumerate(events))
    (path := tmp_path / "old.jsonl").write_text("\n".join(lines))

    stored = Stored(path)

    assert [turn.text for turn in stored.turns] == ["Release.", "Next."]
    assert only(Loaded, stored.events) == [
        Loaded("skill", "release"),
        Loaded("rules", "api/AGENTS.md", rules),
    ]
    assert only(ToolResult, stored.events)[0].denied
    assert only(Compacted, stored.events)[0].messages[0].pinned


@pytest.mark.parametrize(
    ("first", "then", "mode"),
    [
        ("read-only", [], "read-only"),
        ("ask", [], "ask"),
        ("full", [], "auto"),
        ("ask", ["--mode", "auto"], "auto"),
    ],
)
def test_a_careful_mode_carries_over_unless_a_flag_says_otherwise(project, server, first, then, mode):
    project.handrail("--mode", first, "Look.")

    assert project.handrail("--json", "-c", *then, "Go on.").events("start")[0]["mode"] == mode


def test_only_a_model_picked_inside_carries_over(project, server):
    def model_used(*flags):
        project.handrail("-c", *flags, "Go on.")
        return server.requests[-1].body["model"]

    project.handrail("-m", "flagged", "Look.")
    assert model_used() == "scripted"
    project.handrail("-c", "/model picked")
    assert [model_used(), model_used(), model_used("-m", "flagged")] == ["picked", "picked", "flagged"]


def test_a_placeholder_key_stays_in_the_history(project, server):
    project.env["HANDRAIL_API_KEY"] = "lm-studio"
    project.handrail("Fix backends/lm-studio.py")

    project.handrail("-c", "Go on.")

    assert "backends/lm-studio.py" in server.requests[-1].text


@pytest.mark.parametrize(
    "move", [shutil.move, lambda old, new: shutil.copytree(old, new) and shutil.rmtree(old)]
)
def test_a_conversation_is_found_after_its_folder_has_moved(project, server, move):
    id = project.handrail("--json", "Remember quince.").events("start")[0]["conversation"]
    move(project.dir, project.root / "moved")
    project.dir = project.root / "moved"

    assert project.handrail("--resume", id, "Go on.").code == 0
    assert "quince" in server.requests[-1].text


def test_continuing_in_a_worktree_takes_its_own_last_conversation(project, server):
    project.commit()
    project.git("worktree", "add", "-q", str(linked := project.root / "linked"))
    project.handrail("-C", linked, "In the worktree.")
    project.handrail("In the main folder.")

    project.handrail("-C", linked, "-c", "Go on.")

    assert "In the worktree." in server.requests[-1].text
    assert project.handrail("log").stdout.count("\n") == 2
