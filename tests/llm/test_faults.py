import asyncio
import random

import pytest

from handrail import Agent, ContextOverflow, ModelError, Retrying, ToolCall, ToolRegistry, TurnResult
from handrail.llm.faults import Fault
from handrail.llm.http import proxy_for
from handrail.tools.gateway import Gateway
from support.fakes import only, run_turn, says, tool_call
from support.model_server import PROTOCOLS, BreaksOff, Fails, HangsUp, Raw, Stalls, Torn
from support.project import KEY

NOW = {"retry-after": "0"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "fault", [HangsUp(), Torn(), Stalls(), BreaksOff()], ids=lambda fault: type(fault).__name__
)
async def test_a_broken_reply_is_discarded_and_asked_for_again(server, connect, protocol, fault):
    server.play(fault, says("Whole."))
    events = []

    reply = await connect(protocol, stall_timeout=1).chat("Hi", emit=events.append)

    assert reply.text == "Whole."
    assert len(only(Retrying, events)) == 1


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
async def test_retrying_obeys_retry_after_and_ends_at_the_limit(server, connect, status):
    server.play(*[Fails(status, headers={"retry-after": "0.05"})] * 9)
    events = []

    with pytest.raises(ModelError, match="kept failing"):
        await connect(retries=2).chat("Hi", emit=events.append)

    assert [(retry.attempt, retry.delay) for retry in events] == [(1, 0.05), (2, 0.05)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fails(401, f"Incorrect API key provided: {KEY}"), "refused the key"),
        (Fails(402, "Insufficient Balance"), "Top it up"),
        (Fails(429, "You exceeded your quota", "insufficient_quota"), "Top it up"),
        (Fails(429, "余额不足", "1113"), "Top it up"),
        (Fails(404, "The model does not exist"), "Check -m"),
        (Raw(b"<html>Welcome</html>", content_type="text/html"), "base URL"),
    ],
)
async def test_a_lasting_fault_is_one_line_and_never_retried(server, connect, fault, words):
    server.play(fault)

    with pytest.raises(ModelError, match=words) as raised:
        await connect().chat("Hi")

    assert len(server.requests) == 1
    assert KEY not in str(raised.value)


async def test_a_rejected_key_hints_at_the_other_region(connect):
    endpoint = connect(model="kimi", base_url="").endpoint

    assert "-m kimi-cn" in str(Fault("key", "no").explained(endpoint))


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("This model's maximum context length is 65536 tokens. However, you requested 70000", 65536),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("Range of input length should be [1, 30720]", 30720),
        ("Your request exceeded model token limit: 262144", 262144),
        ("The input token count (2000000) exceeds the maximum number of tokens allowed (1048576)", 1048576),
        ("Prompt exceeds max length", None),
        ("the request exceeds the available context size", None),
        ("Your input exceeds the context window of this model", None),
    ],
)
async def test_overflow_is_recognised_in_each_providers_words(server, connect, message, limit):
    server.play(Fails(400, message))

    with pytest.raises(ContextOverflow) as raised:
        await connect().chat("Hi")

    assert raised.value.limit == limit


@pytest.mark.parametrize(
    ("url", "variables", "proxy"),
    [
        ("https://api.example", {"ALL_PROXY": "socks://127.0.0.1:10808/"}, "socks5://127.0.0.1:10808/"),
        ("https://api.example", {"https_proxy": "proxy:3128", "ALL_PROXY": "socks://x"}, "http://proxy:3128"),
        ("https://api.example", {"HTTPS_PROXY": "http://proxy", "NO_PROXY": ".example"}, None),
        ("http://localhost:11434", {"ALL_PROXY": "socks://x"}, None),
    ],
)
def test_which_proxy_is_used(url, variables, proxy):
    assert proxy_for(url, variables) == proxy


async def test_a_request_goes_through_a_socks_proxy(connect):
    asked = []
    async with Gateway(asked.append) as proxy:
        variables = {"ALL_PROXY": proxy.url.replace("socks5", "socks")}
        with pytest.raises(ModelError, match="Cannot reach"):
            await connect(base_url="http://model.invalid/v1", environ=variables, retries=0).chat("Hi")

    assert asked == ["http://model.invalid"]


def random_step(chance):
    odd = [
        ToolCall("same", "work", {}),
        ToolCall("bad id/" * 9, "no such", {}),
        ToolCall("", "work", "{oops"),
    ]
    made = tuple(
        chance.choice([tool_call("work"), tool_call("look"), *odd]) for _ in range(chance.randrange(4))
    )
    reply = says(
        chance.choice(["", " ", "Some words."]),
        reasoning=chance.choice(["", "Thinking it over."]),
        tool_calls=made,
        stop=chance.choice(["done"] * 6 + ["cut_off", "refused"]),
    )
    faults = [Fails(500, headers=NOW), HangsUp(), Torn(reply, chance.randrange(9)), BreaksOff(reply)]
    return chance.choice([reply] * 12 + faults)


@pytest.mark.parametrize("seed", range(12))
async def test_no_interrupt_fault_crash_or_switch_breaks_the_pairing_rules(server, connect, seed):
    """The server fails the test on any history that a hosted API would refuse."""
    chance, stored, tools = random.Random(seed), [], ToolRegistry()
    clients = [connect(protocol, retries=0) for protocol in PROTOCOLS]

    async def work():
        await asyncio.sleep(0.002)

    tools.register(work)
    tools.register(work, name="look", effect="read")
    server.play(*(random_step(chance) for _ in range(400)))
    for _ in range(25):
        agent = Agent(chance.choice(clients), tools)
        agent.restore(stored)
        stop_at, events = chance.randrange(30), []
        async for event in agent.stream("Go on."):
            events.append(event)
            if len(events) == stop_at:
                agent.interrupt()
        assert isinstance(events[-1], TurnResult)
        stored += events[: chance.choice([None, chance.randrange(len(events))])]  # as a crash leaves it

    server.play()
    assert (await run_turn(agent))[-1].status == "done"
    assert server.violations == []
