import asyncio

import pytest

from handrail import Compacted, Failed, Shown, UserMessage
from handrail.conversation.commands import COMMANDS
from handrail.conversation.completion import Completer
from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import is_command
from handrail.core.events import OwnCommand
from handrail.text.lines import joined
from support.fakes import calls, only, says, submit
from support.project import SERVE, running, wait_until


@pytest.fixture
async def conversation(project, server):
    async with Conversation(project.settings(mode="full", price="1,1")) as conversation:
        yield conversation


@pytest.fixture
def run(conversation):
    async def run(line):
        (shown,) = only(Shown, await submit(conversation, line))
        return joined(shown.lines) + "".join(shown.diffs)

    return run


async def test_history_cost_diff_and_jobs_describe_the_conversation(server, conversation, run):
    server.play(calls("write", path="a", content="new\n"), calls("bash", command=SERVE))
    await submit(conversation, "Go.")

    assert (await run("/history")).startswith("› Go.\n⏺ write(a)")
    assert "$0.00" in await run("/cost")
    assert "+new" in await run("/diff")
    assert "http://localhost:" in await run("/jobs")
    assert "ended" in await run("/jobs stop 1")


async def test_the_model_and_the_mode_change_while_the_history_only_grows(server, conversation):
    await submit(conversation, "First.")

    await submit(conversation, "/model other", "/MODE Read-Only", "Second.")

    first, second = server.requests
    assert second.body["model"] == "other" and second.messages[:2] == first.messages
    assert "Mode read-only" in second.messages[-1]["content"]


async def test_compact_summarises(server, conversation):
    server.play(says("word " * 5000), says("Short."), says("A summary."))
    await submit(conversation, "First.")
    await submit(conversation, "Second.")

    (compacted,) = only(Compacted, await submit(conversation, "/compact"))

    assert compacted.tokens_after < compacted.tokens_before / 2


async def test_memory_and_init(conversation, run):
    await run("/memory add Use tabs")

    assert await run("/memory") == "1  [project] Use tabs"
    (message,) = only(UserMessage, await submit(conversation, "/init In Chinese."))
    assert "AGENTS.md" in message.content and message.text == "/init In Chinese."


@pytest.mark.parametrize(
    ("line", "explanation"),
    [
        ("/nothing", "no command or skill named /nothing"),
        ("/mode yolo", "The modes are"),
        ("/undo everything", "takes only --force"),
        ("/jobs stop 9", "no job 9"),
        ("/undo", "nothing to undo"),
        ("/rewind", "nothing to rewind"),
        ("/rewind two", "Write /rewind [N]"),
        ("/fork", "nothing to fork"),
        ("!", "Write a command"),
        (" \n", "is empty"),
    ],
)
async def test_a_mistake_is_explained(conversation, line, explanation):
    (failed,) = await submit(conversation, line)

    assert explanation in str(failed.error)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
async def test_no_command_ignores_its_argument(server, conversation, command):
    await submit(conversation, "First.")
    await submit(conversation, "Second.")

    updates = await submit(conversation, f"/{command.name} quince jam")

    assert only(Failed, updates) or "quince jam" in str(updates) + server.requests[-1].text


async def test_an_interrupt_stops_the_checks_of_a_receipt(project, converse):
    conversation = converse(check=f"exec -a {project.root} sleep 300")
    conversation.submit("/receipt")
    await asyncio.to_thread(wait_until, lambda: running(project.root))

    conversation.interrupt()

    await asyncio.wait_for(conversation.idle(), 10)


async def test_a_command_in_a_folder_is_completed_after_its_colon(project, converse):
    project.write(".claude/commands/git/sync.md", "Sync.")

    assert [each.text for each in await Completer(converse()).complete("/git:s")] == ["/git:sync"]


def test_a_path_is_no_command():
    assert not is_command("/etc/hosts is wrong")


async def test_an_own_command_s_output_is_always_shown_and_says_when_it_is_cut(conversation):
    lines = [f"!echo {number}" for number in range(10)]

    *quick, long = only(OwnCommand, await submit(conversation, *lines, "!seq 100000"))

    assert [each.output for each in quick] == list("0123456789")
    assert "bytes left out. The whole output is in" in long.output


async def test_an_own_command_is_in_the_journal_with_no_message_after_it(project, server):
    project.handrail("--mode", "full", "!echo $((7000 + 7))")
    id = project.handrail("log").stdout.split()[0]

    assert "7007" in project.handrail("log", id).stdout
    project.handrail("-c", "What did I run?")
    assert "7007" in server.requests[0].text


@pytest.mark.parametrize("line", ["/cost", "!echo hello"])
async def test_no_command_ignores_what_came_attached(conversation, line):
    conversation.subscribe((updates := []).append)

    conversation.submit(line, notes=["Piped in."])
    await conversation.idle()

    assert "no attachment" in str(only(Failed, updates)[0].error)


async def test_going_back_to_the_first_model_brings_back_its_price(conversation):
    first = conversation.settings

    await submit(conversation, "/model other", f"/model {first.model}")

    assert conversation.settings.price == first.price is not None


def test_what_a_command_says_goes_to_the_output_file(project, server):
    run = project.handrail("-o", "out.txt", "/mode")

    assert not run.stdout and project.read("out.txt").startswith("Mode ")
