import pytest

from handrail import Compacted, HandrailError, UserMessage
from handrail.conversation.commands import Commands, is_command
from handrail.conversation.session import Conversation
from support.fakes import calls, only, says
from support.project import SERVE


@pytest.fixture
async def conversation(project, server):
    async with Conversation(project.settings(mode="full", price="1,1")) as conversation:
        yield conversation


@pytest.fixture
def run(conversation):
    async def run(line):
        return (await Commands(conversation).run(line)).text

    return run


async def say(conversation, text):
    return [event async for event in conversation.send(UserMessage(text))]


async def test_history_cost_diff_and_jobs_describe_the_conversation(server, conversation, run):
    server.play(calls("write", path="a", content="new\n"), calls("bash", command=SERVE))
    await say(conversation, "Go.")

    assert (await run("/history")).startswith("› Go.\n⏺ write(a)")
    assert "$0.00" in await run("/cost")
    assert "+new" in await run("/diff")
    assert "http://localhost:" in await run("/jobs")
    assert "ended" in await run("/jobs stop 1")


async def test_the_model_and_the_mode_change_while_the_history_only_grows(server, conversation, run):
    await say(conversation, "First.")

    await run("/model other")
    await run("/MODE Read-Only")
    await say(conversation, "Second.")

    first, second = server.requests
    assert second.body["model"] == "other" and second.messages[:2] == first.messages
    assert "Mode read-only" in second.messages[-1]["content"]


async def test_compact_summarises(server, conversation):
    server.play(says("word " * 5000), says("Short."), says("A summary."))
    await say(conversation, "First.")
    await say(conversation, "Second.")

    assert (await Commands(conversation).run("/compact")).then == "compact"
    (compacted,) = only(Compacted, [event async for event in conversation.compact()])

    assert compacted.tokens_after < compacted.tokens_before / 2


async def test_memory_and_init(conversation, run):
    await run("/memory add Use tabs")

    assert await run("/memory") == "1  [project] Use tabs"
    assert "AGENTS.md" in (await Commands(conversation).run("/init")).message.text


@pytest.mark.parametrize("line", ["/nothing", "/mode yolo", "/undo everything", "/jobs stop 9", "/undo"])
async def test_a_mistake_is_explained(run, line):
    with pytest.raises(HandrailError):
        await run(line)


def test_a_path_is_no_command():
    assert not is_command("/etc/hosts is wrong")
