import asyncio
import json
import random

import pytest

from handrail import (
    Agent,
    ContextOverflow,
    ModelError,
    Notice,
    Retrying,
    ToolCall,
    ToolRegistry,
    TurnResult,
    Usage,
)
from handrail.llm.faults import Fault, fault_from
from handrail.llm.sender import RATE_LIMIT_BACKOFF
from handrail.settings.proxies import proxy_for
from support.fakes import only, run_turn, says, tool_call
from support.hosts import SocksProxy
from support.model_server import PROTOCOLS, BreaksOff, Endless, Fails, HangsUp, Raw, Stalls, Torn, stream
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
        (Fails(429, "您的套餐已到期", "1309"), "Top it up"),
        (Fails(429, "Weekly/Monthly Limit Exhausted", "1310"), "Top it up"),
        (Raw({"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}), "Top it up"),
        (Fails(429, "Quota exceeded (2056)"), "Top it up"),
        (Raw([{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}}], 429), "Top it up"),
        (Fails(429, "当前套餐暂未开放该模型", "1311"), "Check -m"),
        (Fails(400, "Disallowed special token <|endoftext|>"), "endoftext"),
        (Fails(403, "This is currently only available for Coding Agents"), "clients that it lists"),
        (Fails(400, "It is not accessible via the /chat/completions endpoint"), "--protocol responses"),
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
        ("prompt token count of 140000 exceeds the limit of 128000", 128000),
        ("Request too large for it on tokens per min (TPM): Limit 200000, Requested 217000.", 200000),
        ("Input is too long for requested model.", None),
        ("Prompt exceeds max length", None),
        ("Input tokens exceed the configured limit of 272,000 tokens.", 272000),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", 8192),
        ("length of prompt_tokens (40000) must be less than max_seq_len (32768).", 32768),
        ("Total tokens of image and text exceed max message tokens.", None),
        ("Exceeded limit on max bytes to request body : 6291456", None),
        ("输入内容超过了模型的最大长度", None),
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
    "message",
    [
        "messages.1.content.0.image.source.base64: image exceeds 5 MB maximum",
        "Invalid 'input[3].call_id': string too long.",
        "max_tokens is too large: 32000",
    ],
)
def test_one_part_that_is_too_large_is_no_overflow(message):
    assert fault_from({"message": message}, 400).kind == "rejected"


@pytest.mark.parametrize(("words", "is_overflow"), [(10, False), (9000, True)])
async def test_a_lasting_rate_limit_below_the_request_s_size_is_an_overflow(
    server, connect, words, is_overflow
):
    server.play(
        *[Fails(429, "This would exceed the limit of 10,000 input tokens per minute", headers=NOW)] * 2
    )

    with pytest.raises(ModelError) as raised:
        await connect(retries=1).chat("word " * words)

    assert (isinstance(raised.value, ContextOverflow), len(server.requests)) == (is_overflow, 2)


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


async def test_a_request_goes_through_a_socks_proxy(server, connect):
    with SocksProxy(server) as proxy:
        variables = {"ALL_PROXY": f"socks://127.0.0.1:{proxy.server_port}"}
        llm = connect(base_url="http://model.invalid/v1", environ=variables, retries=0)

        assert (await llm.chat("Hi")).text == "done"
        await llm.aclose()

    assert proxy.asked == [("model.invalid", 80)]


@pytest.mark.parametrize(
    ("error", "wait"),
    [
        ({"message": "Quota", "details": [{"retryDelay": "26s"}]}, 27),
        ({"message": "Rate limit reached: Limit 9, Used 8, Requested 5. Please try again in 1m3.5s."}, 64.5),
        ({"message": "Please retry after 30 seconds."}, 31),
        ({"message": "请求过于频繁，请 20 秒后重试"}, 21),
        ({"message": "Too many tokens, please wait before trying again."}, None),
    ],
)
def test_a_rate_limit_s_delay_is_read_from_the_body(error, wait):
    fault = fault_from([{"error": error}], 429)

    assert (fault.kind, fault.wait) == ("rate_limit", wait)


async def test_the_default_retries_outlast_a_limit_by_the_minute(server, connect, project):
    server.play(BreaksOff(events=0, message="Allocated quota exceeded"))
    events = []

    await connect().chat("Hi", emit=events.append)

    assert events[0].delay >= RATE_LIMIT_BACKOFF[0]
    assert sum(RATE_LIMIT_BACKOFF[: project.settings().retries]) > 60


CALL = {"name": "write", "arguments": "{}"}
USE = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "write"}}


@pytest.mark.parametrize(
    ("protocol", "events"),
    [
        *(
            ("openai", [{"choices": [{"delta": {"tool_calls": [{"function": CALL}]}, **ending}]}])
            for ending in (
                {"finish_reason": "aborted"},
                {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},
                {"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},
            )
        ),
        (
            "anthropic",
            [USE, {"type": "message_delta", "delta": {"stop_reason": "new"}}, {"type": "message_stop"}],
        ),
        ("anthropic", [USE, {"type": "message_stop"}]),
        ("responses", [{"status": "cancelled", "output": [{"type": "function_call", **CALL}]}]),
        (
            "ollama",
            [{"message": {"tool_calls": [{"function": CALL}]}, "done": True, "done_reason": "unload"}],
        ),
    ],
)
async def test_only_a_known_good_finish_reason_is_success(server, connect, protocol, events):
    server.play(stream(*events), says("Whole."))

    reply = await connect(protocol).chat("Hi")

    assert (reply.text, reply.tool_calls) == ("Whole.", ())


def frame(event):
    return f"data: {json.dumps(event)}\n\n".encode()


@pytest.mark.parametrize(
    ("protocol", "keep_alive"),
    [
        ("openai", b": keep-alive\n\n"),
        ("openai", frame({"choices": [{"delta": {"content": ""}}]})),
        ("anthropic", frame({"type": "ping"})),
        ("responses", frame({"type": "response.in_progress"})),
    ],
)
async def test_keep_alives_alone_are_a_stall(server, connect, protocol, keep_alive):
    server.play(Endless(keep_alive, pause=0.01))

    with pytest.raises(ModelError, match="stalled"):
        await connect(protocol, stall_timeout=0.3, retries=0).chat("Hi")


async def test_a_slow_reply_is_no_stall(server, connect):
    server.play(Endless(frame({"choices": [{"delta": {"content": "a"}}]}), pause=0.02))

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(connect(stall_timeout=0.5, retries=0).chat("Hi"), 1.5)


@pytest.mark.parametrize(
    "delta",
    [
        {"content": "la " * 999},
        {"reasoning_content": "la " * 999},
        {"tool_calls": [{"index": 0, "function": {"name": "write", "arguments": "la " * 999}}]},
    ],
    ids=min,
)
async def test_a_reply_without_end_is_cut_off_and_paid_for(server, connect, delta):
    server.play(Endless(frame({"choices": [{"delta": delta}]})))

    reply = await connect(max_tokens=1000, price="1,1").chat("Hi")

    assert reply.stop == "cut_off"
    assert len(reply.text + reply.reasoning) < 4000
    assert all(call.fault for call in reply.tool_calls)
    assert reply.cost_usd > 1000 / 1e6


@pytest.mark.parametrize(("counted", "warnings"), [(3000, 1), (8192, 1), (9000, 0), (0, 0)])
async def test_a_prompt_that_the_server_cut_is_reported_once(server, connect, counted, warnings):
    server.play(*[says("Hi.", usage=Usage(counted, 0, 1))] * 2)
    llm, events = connect(), []

    for _ in range(2):
        await llm.chat("Some more words. " * 2500, emit=events.append)

    assert ["cut the prompt" in notice.text for notice in only(Notice, events)] == [True] * warnings


async def test_indentation_is_not_taken_for_a_cut_prompt(server, connect):
    server.play(says("Hi.", usage=Usage(3000, 0, 1)))
    events = []

    await connect().chat((" " * 60 + "}\n") * 1000, emit=events.append)

    assert only(Notice, events) == []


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
