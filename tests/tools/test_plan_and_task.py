import asyncio

from handrail import AssistantMessage, Planned, Usage, UserMessage
from support.fakes import calls, only, run_turn, says, tool_call


async def test_the_plan_is_shown_and_outlasts_compaction(talk):
    agent = talk(calls("plan", items=[{"text": "Find the bug", "status": "doing"}]), says("word " * 30_000))
    events = await run_turn(agent)
    await run_turn(agent)

    [event async for event in agent.compact()]

    assert only(Planned, events)[0].items[0].text == "Find the bug"
    assert "[doing] Find the bug" in "".join(message.content for message in only(UserMessage, agent.messages))


async def test_sub_agents_run_at_once_with_fresh_contexts_and_their_cost_counts(talk):
    both = asyncio.Barrier(2)

    async def report(messages):
        await both.wait()
        return says(f"Report on {messages[0].text}", usage=Usage(100, 0, 10))

    tasks = AssistantMessage(tool_calls=tuple(tool_call("task", prompt=name) for name in "ab"))
    agent = talk(tasks, report, report)

    result = (await run_turn(agent))[-1]

    assert [result.output for result in agent.llm.results] == ["Report on a", "Report on b"]
    assert result.usage == Usage(200, 0, 20)


async def test_a_sub_agent_cannot_write(project, talk):
    attempts = [calls("write", path="a", content="x"), calls("bash", command="touch a")]
    agent = talk(calls("task", prompt="Look."), *attempts, says("I could not."))

    await run_turn(agent)

    assert agent.llm.results[0].output == "I could not."
    assert not list(project.dir.iterdir())


async def test_sub_agents_share_the_turn_s_limit_on_cost(project, talk):
    async def look(messages):
        await asyncio.sleep(0.01)
        return AssistantMessage(tool_calls=(tool_call("glob", pattern=f"{len(messages)}*"),), cost_usd=0.25)

    tasks = tuple(tool_call("task", prompt=f"Part {n}") for n in range(6))
    agent = talk(AssistantMessage(tool_calls=tasks, cost_usd=0.25), *[look] * 50, max_cost=1)

    result = (await run_turn(agent))[-1]

    assert (result.status, result.cost_usd) == ("limit", 1)
