import pytest

from handrail import Compacted, ContextManager, ToolResult, UserMessage
from handrail.conversation.conversation import Conversation
from handrail.core.tokens import estimate_text
from support.fakes import ScriptedModel, calls, only, says, submit
from support.model_server import SUMMARY

TASK = "Never touch 生产数据库. Read every part."


def conversation(project, **options):
    return Conversation(project.settings(**options))


async def send(talk, text):
    return await submit(talk, text)


def reads(project, count):
    project.write("big.txt", "".join(f"第 {n} 行 of a long file\n" for n in range(2000)))
    return [calls("read", path="big.txt", offset=n + 1, limit=60) for n in range(count)]


async def test_a_thousand_steps_fit_a_small_window_and_keep_the_first_instruction(project, server):
    project.write("AGENTS.md", "Indent with tabs.")
    server.window = 16_000
    server.play(calls("plan", items=[{"text": "Read it all"}]), *reads(project, 1000))

    async with conversation(project, context_window=16_000, max_steps=2000) as talk:
        events = await send(talk, TASK)
        held = len(talk.runtime.agent.messages)

    assert (events[-1].status, events[-1].steps) == ("done", 1002)
    assert all(
        words in server.requests[-1].text for words in (TASK, "Indent with tabs", "Read it all", SUMMARY)
    )
    assert held < 200
    assert len(only(Compacted, events)) < 200
    assert len(only(ToolResult, talk.stored().events)) == 1001


@pytest.mark.parametrize("sentences", [1300, 1650, 2000])
async def test_instructions_that_nearly_fill_the_window_do_not_bring_a_summary_at_every_step(
    project, server, sentences
):
    project.write("AGENTS.md", "Keep every edit small. " * sentences)
    server.window = 18_000
    server.play(*reads(project, 60))

    async with conversation(project, context_window=18_000) as talk:
        events = await send(talk, TASK)

    assert events[-1].status == "done"
    assert len(server.summaries) <= 10
    assert TASK in server.requests[-1].text


async def test_a_window_smaller_than_declared_is_learnt_from_the_overflow(project, server):
    server.window = 9000
    server.play(*reads(project, 40))

    async with conversation(project) as talk:
        events = await send(talk, TASK)

    assert events[-1].status == "done"
    assert only(Compacted, events)


async def test_one_result_never_fills_the_window(project, server):
    server.play(calls("bash", command="seq 100000"))

    async with conversation(project, context_window=9000) as talk:
        await send(talk, TASK)

    assert estimate_text(server.requests[-1].results[0]) < 2000


async def test_a_message_that_cannot_fit_stops_with_the_cause(project, server):
    server.window = 9000

    async with conversation(project, context_window=9000) as talk:
        result = (await send(talk, "很长" * 20_000))[-1]

    assert result.status == "failed"
    assert "cannot hold" in result.error


async def test_compacting_on_request_summarises_and_survives_a_resume(project, server):
    server.window = 100_000
    server.play(*reads(project, 10))
    async with conversation(project) as talk:
        await send(talk, TASK)
        (compacted,) = only(Compacted, await submit(talk, "/compact"))

    async with Conversation(talk.settings, resume=talk.id) as again:
        assert tuple(again.runtime.agent.messages) == compacted.messages
    assert compacted.tokens_after < compacted.tokens_before
    assert len(server.summaries) == 1


@pytest.mark.parametrize("text", ["数据库迁移" * 100, "migrate the database " * 100])
async def test_the_context_manager_alone_clears_old_output_without_asking_the_model(text):
    model, messages = ScriptedModel(), [UserMessage(TASK)]
    for step in (calls("read", path=str(n)) for n in range(20)):
        messages += [step, ToolResult(step.tool_calls[0].id, "read", True, text)]
    context = ContextManager(model, window=10_000)
    assert context.should_compress([*messages, says("Done.")])

    shorter = await context.compress(messages)

    assert not context.should_compress(shorter)
    assert (shorter[0], shorter[-1], len(shorter)) == (messages[0], messages[-1], len(messages))
    assert model.requests == []
