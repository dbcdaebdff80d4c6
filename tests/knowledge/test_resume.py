import json
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from handrail import HandrailError, Memory, SettingsError
from handrail.conversation.session import LATEST
from handrail.workspace.checkpoints.history import Checkpoints
from support.fakes import calls, run_turn, says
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
async def test_what_each_released_format_stored_still_opens_whole(project, talk, sample):
    """A sample is the state after one turn in a folder whose app.py became "retries = 30". Never remake one."""
    shutil.unpack_archive(sample, project.state, filter="data")
    (project.state / "projects/sample").rename(project.settings().project_dir)
    project.write("app.py", "retries = 30\n")

    agent = talk(resume=LATEST)

    assert [type(message).__name__ for message in agent.messages] == [
        "UserMessage",
        "AssistantMessage",
        "ToolResult",
        "AssistantMessage",
    ]
    assert (agent.messages[0].text, agent.messages[-1].text) == ("多重试几次", "It retries 30 times now.")
    assert Memory(settings=project.settings()).search("迁移")[0][1] == "数据库迁移用 alembic"
    assert Checkpoints(project.settings()).undo().restored == ("app.py",)
    assert project.read("app.py") == "retries = 3\n"
