import asyncio
from typing import Literal

import pytest

from handrail import Agent, HandrailError, ModelError, ToolRegistry, TurnFailed, Usage, UserMessage
from handrail.core.tools import Output
from support.fakes import ScriptedModel, calls, run_turn, says, tool_call


def registry(*functions, effect="write"):
    tools = ToolRegistry()
    for function in functions:
        tools.register(function, effect=effect)
    return tools


def add(a: int, b: int = 1):
    """Add two numbers."""
    return a + b


def explode():
    raise RuntimeError("boom")


def test_a_result_goes_back_to_the_model_and_a_second_run_goes_on():
    model = ScriptedModel(calls("add", a=2, b=3), says("It is 5."), says("Still 5."))

    with Agent(model, registry(add), "Be brief.") as agent:
        assert agent.run("2 + 3?") == "It is 5."
        agent.system_prompt = "Be kind."
        assert agent.run("Sure?") == "Still 5."

    assert [result.output for result in model.results] == ["5"]
    assert model.system == "Be kind."


def test_the_schema_comes_from_the_annotations():
    def paint(colour: Literal["red", "blue"], coats: int | None = None, walls: list[str] = ()):
        """Paint walls."""

    assert registry(paint).to_schemas() == [
        {
            "name": "paint",
            "description": "Paint walls.",
            "parameters": {
                "type": "object",
                "properties": {
                    "colour": {"enum": ["blue", "red"], "type": "string"},
                    "coats": {"type": "integer"},
                    "walls": {"type": "array", "items": {"type": "string"}},
                },
                "required": ["colour"],
            },
        }
    ]


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (calls("subtract"), "no tool named 'subtract'. The tools are: add, explode"),
        (calls("add"), "missing required field `a`. This tool takes: a, b?"),
        (calls("add", a="two"), "Expected `int`"),
        (calls("add", a=1, c=2), "unknown field `c`"),
        (calls("explode"), "RuntimeError: boom"),
    ],
)
async def test_a_bad_call_is_a_result_and_the_turn_goes_on(step, told):
    model = ScriptedModel(step)

    events = await run_turn(Agent(model, registry(add, explode)))

    assert events[-1].status == "done"
    assert not model.results[0].ok
    assert told in model.results[0].output


@pytest.mark.parametrize("name", ["read", "Read", "read_file", "functions.read", "ReadFile"])
async def test_other_spellings_of_tools_arguments_and_numbers_work(name):
    def read(path: str, limit: int):
        return f"{path}:{limit + 1}"

    result = await registry(read).invoke(name, {"file_path": "a", "limit": "2", "description": "why"})

    assert result.output == "a:3"


def test_the_step_limit_raises_with_the_result():
    model = ScriptedModel(*(calls("add", a=n) for n in range(9)))

    with Agent(model, registry(add), max_steps=3) as agent, pytest.raises(TurnFailed) as failed:
        agent.run("Count")

    assert (failed.value.result.status, failed.value.result.steps) == ("limit", 3)


async def test_the_cost_limit_stops_the_turn():
    steps = [
        says("", tool_calls=(tool_call("add", a=n),), cost_usd=0.4, usage=Usage(10, 5, 1)) for n in range(9)
    ]

    result = (await run_turn(Agent(ScriptedModel(*steps), registry(add), max_cost=1)))[-1]

    assert (result.status, result.steps, result.usage) == ("limit", 3, Usage(30, 15, 3))


async def test_a_repeated_call_gets_a_nudge_at_three_and_ends_the_turn_at_five():
    model = ScriptedModel(*(calls("add", a=1) for _ in range(9)))

    result = (await run_turn(Agent(model, registry(add))))[-1]

    assert (result.status, result.steps) == ("limit", 5)
    assert "same call 3 times" in model.requests[3][-1].content


@pytest.mark.parametrize(
    ("output", "ok", "status"),
    [
        ("1 failed in 0.{}s: <Cart object at 0x7f3a9c0012{}0>", False, "limit"),
        ("npm error See _logs/2026-01-02T03_04_0{}_11{}Z-debug-0.log", True, "limit"),
        ("not ok 1\n  duration_ms: 1.{}\n(node:12{})", False, "limit"),
        ("Error: row {} of 9{} is bad", False, "done"),
        ("101 FAILED 00:00:03\n102 RUNNING 00:1{}:0{}", True, "done"),
        ("error: /tmp/data/part-{}.csv is bad, ETA 9{}s", False, "done"),
        ("Run took 1.{}{}s", True, "done"),
    ],
)
async def test_the_same_failure_is_a_loop_whatever_its_times_and_addresses(output, ok, status):
    numbers = iter(range(9))

    def run():
        return Output(output.format(*[next(numbers)] * 2), ok=ok)

    model = ScriptedModel(*(calls("run") for _ in range(8)))

    assert (await run_turn(Agent(model, registry(run))))[-1].status == status


async def test_polling_something_that_still_runs_is_not_a_loop():
    def poll():
        return Output("running", pending=True)

    model = ScriptedModel(*(calls("poll") for _ in range(8)))

    assert (await run_turn(Agent(model, registry(poll))))[-1].status == "done"
    assert model.notes == []


@pytest.mark.parametrize(
    ("steps", "status", "answer"),
    [
        ([says(" "), says("Here.")], "done", "Here."),
        ([says(""), says("")], "failed", ""),
        ([says("One, ", stop="cut_off"), says("two.")], "done", "One, two."),
        ([says("a", stop="cut_off")] * 9, "limit", "aaaa"),
        ([says("No.", stop="refused")], "failed", ""),
        ([ModelError("It is down.")], "failed", ""),
    ],
)
async def test_how_a_turn_ends(steps, status, answer):
    result = (await run_turn(Agent(ScriptedModel(*steps))))[-1]

    assert (result.status, result.answer) == (status, answer)
    assert bool(result.error) == (status != "done")


async def test_reads_run_together_and_writes_alone():
    meeting, log = asyncio.Barrier(2), []

    async def look():
        await meeting.wait()

    async def change(n: int):
        log.append(n)
        await asyncio.sleep(0.01)
        log.append(n)

    tools = registry(look, effect="read")
    tools.register(change)
    step = [tool_call("look"), tool_call("look"), tool_call("change", n=1), tool_call("change", n=2)]
    model = ScriptedModel(says("", tool_calls=tuple(step)))

    await run_turn(Agent(model, tools))

    assert log == [1, 1, 2, 2]
    assert [result.id for result in model.results] == [call.id for call in step]


async def test_an_interrupted_call_gets_a_result_and_the_conversation_goes_on():
    async def hang():
        agent.interrupt()
        await asyncio.Future()

    model = ScriptedModel(says("", tool_calls=(tool_call("hang"), tool_call("hang"))))
    agent = Agent(model, registry(hang))

    assert (await run_turn(agent))[-1].status == "interrupted"
    assert (await run_turn(agent))[-1].status == "done"
    assert ["interrupted" in result.output for result in model.results] == [True, True]


async def test_a_queued_message_reaches_the_next_step():
    async def work():
        agent.queue(UserMessage("Use tabs."))

    model = ScriptedModel(calls("work"))
    agent = Agent(model, registry(work))

    await run_turn(agent)

    assert model.requests[1][-1] == UserMessage("Use tabs.")


async def test_a_picture_that_is_no_image_is_refused_before_it_enters_the_history(talk):
    agent = talk()

    with pytest.raises(HandrailError, match="Image"):
        agent.stream("Look.", ["a.png"])

    assert not agent.messages
