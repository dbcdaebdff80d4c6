import asyncio

import pytest
from msgspec.structs import replace

from handrail import Agent, Notice, ToolError, ToolRegistry, TurnResult, UserMessage
from handrail.core.hooks import Hook
from support.fakes import ScriptedModel, calls, only, run_turn


def agent_with(hook, function):
    tools = ToolRegistry()
    tools.register(function, name="work")
    return Agent(ScriptedModel(calls("work", n=1)), tools, hooks=[hook])


def double(n: int):
    return n * 2


@pytest.mark.parametrize(
    "method", ["observe", "begin", "before_step", "before_call", "after_call", "before_finish", "end"]
)
async def test_a_hook_that_raises_cannot_hang_a_turn(method):
    def explode(*_):
        raise RuntimeError("boom")

    agent = agent_with(type("Broken", (Hook,), {method: explode})(), double)

    async with asyncio.timeout(10):
        events = await run_turn(agent)

    assert isinstance(events[-1], TurnResult) and not agent.is_busy
    assert "RuntimeError: boom" in str(events)


async def test_a_hook_amends_a_call_and_its_result():
    class Amending(Hook):
        async def before_call(self, invocation):
            invocation.amend({"n": 21})

        async def after_call(self, invocation, result):
            return replace(result, output=f"{result.output}!")

    await run_turn(agent := agent_with(Amending(), double))

    assert agent.llm.results[0].output == "42!"


async def test_a_hook_refuses_a_call():
    class Refusing(Hook):
        async def before_call(self, invocation):
            raise ToolError("Not today.")

    events = await run_turn(agent := agent_with(Refusing(), lambda n: pytest.fail("it ran")))

    assert (agent.llm.results[0].output, only(Notice, events)) == ("Not today.", [])


async def test_after_call_follows_an_interrupt_too():
    seen = []

    class Watching(Hook):
        async def after_call(self, invocation, result):
            seen.append(result.ok)
            return result

    async def hang(n: int):
        agent.interrupt()
        await asyncio.Future()

    await run_turn(agent := agent_with(Watching(), hang))

    assert seen == [False]


async def test_a_report_that_raises_cannot_hang_a_turn():
    async def work(turn):
        pass

    agent = agent_with(Hook(), double)

    async with asyncio.timeout(10):
        events = [event async for event in agent.perform(UserMessage("Go"), work, lambda _: 1 / 0)]

    assert isinstance(events[-1], TurnResult) and "ZeroDivisionError" in events[-2].text
