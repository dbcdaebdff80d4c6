"""Each provider's dialect. The replies in dialects/ are written from documentation, not recorded."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from handrail import AssistantMessage, LLMClient, ModelError, Notice, ToolCall, ToolResult, Usage, UserMessage
from handrail.core.events import discard
from handrail.llm.endpoint import resolve
from handrail.llm.request import Request
from handrail.llm.sender import Sender
from handrail.settings.load import load_settings
from handrail.settings.providers import PROVIDERS
from support.fakes import only, says
from support.model_server import Fails, Raw, stream
from support.project import KEY

TOOLS = [{"name": "shout", "description": "", "parameters": {"type": "object"}}]
ASK = UserMessage("Shout.")
THOUGHT = "It should be loud."
SIGNED = {"type": "thinking", "thinking": THOUGHT, "signature": "seal"}
USE = {"type": "tool_use", "id": "toolu_a", "name": "shout", "input": {"word": "你好"}}
SENT_BACK = {
    "deepseek": {"reasoning_content": THOUGHT},
    "qwen": {"reasoning_content": THOUGHT, "content": ""},
    "kimi": {"reasoning_content": THOUGHT},
    "glm": {"reasoning_content": THOUGHT},
    "xiaomi": {"reasoning_content": THOUGHT},
    "openrouter": {
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": "seal"}]
    },
    "gemini": {},
    "anthropic": {
        "content": [
            {"type": "redacted_thinking", "data": "hidden"},
            {"type": "text", "text": "One moment."},
            SIGNED,
            USE,
        ]
    },
    "deepseek-anthropic": {"content": [SIGNED, USE]},
    "minimax": {"content": [SIGNED, USE]},
    "openai": {"id": "rs_a", "encrypted_content": "seal"},
    "ollama-cloud": {"thinking": THOUGHT},
}


@pytest.fixture
async def preset(server):
    """Makes a function that sends a history as a named provider would be sent it, but to the scripted server."""
    senders = []

    def make(model, **options):
        settings = load_settings(model=model, api_key=KEY, **options)
        endpoint = resolve(settings)
        sender = Sender(replace(endpoint, base_url=server.url(endpoint.protocol)), settings)
        senders.append(sender)
        return lambda *messages, emit=discard: sender.send(Request(messages, TOOLS), emit)

    yield make
    for sender in senders:
        await sender.aclose()


def results(reply):
    return [ToolResult(call.id, call.name, True, "OK") for call in reply.tool_calls]


def test_every_vendor_and_protocol_has_a_dialect():
    def dialects(names):
        return {(PROVIDERS[name].vendor, PROVIDERS[name].protocol) for name in names}

    assert dialects(SENT_BACK) == dialects(PROVIDERS)


@pytest.mark.parametrize("name", SENT_BACK)
async def test_a_reply_is_read_and_sent_back(server, preset, name):
    (fixture,) = Path(__file__).with_name("dialects").glob(f"{name}.*")
    server.play(Raw(fixture.read_bytes(), content_type="text/event-stream"))
    send = preset(name)

    reply = await send(ASK)
    await send(ASK, reply, *results(reply))

    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("shout", {"word": "你好"})]
    assert reply.reasoning == ("" if name == "gemini" else THOUGHT)
    assert reply.usage == Usage(900, 0 if name == "ollama-cloud" else 512, 40)
    request = server.requests[1]
    assert request.messages[1].items() >= SENT_BACK[name].items()
    assert (b'"seal"' in request.data) == (b'"seal"' in fixture.read_bytes())
    assert request.headers["user-agent"] == "handrail"


async def test_a_chat_reply_goes_back_letter_for_letter(server, connect):
    function = {"name": "shout", "arguments": '{ "word": "\\u4f60" }'}
    call = {"id": "a", "type": "function", "function": function}
    said = {"role": "assistant", "content": "<think>\nLoud.\n</think>\n\nWait.", "tool_calls": [call]}
    server.play(stream({"choices": [{"delta": said, "finish_reason": "tool_calls"}]}))
    reply = await connect().chat([ASK], TOOLS)

    await connect().chat([ASK, reply, *results(reply)], TOOLS)

    assert server.requests[1].messages[1] == said


@pytest.mark.parametrize(
    ("complaint", "limit"), [("max_tokens must be in [1, 16384]", 16384), ("Invalid max_tokens", 8192)]
)
async def test_a_lower_output_limit_is_learnt(server, connect, complaint, limit):
    server.play(Fails(400, complaint))

    await connect("anthropic").chat("Hi")

    assert server.requests[1].body["max_tokens"] == limit


async def test_responses_items_go_back_in_their_order(server, connect):
    def said(text, phase):
        content = [{"type": "output_text", "text": text}]
        return {
            "type": "message",
            "id": f"msg_{phase}",
            "role": "assistant",
            "phase": phase,
            "content": content,
        }

    def thought(id):
        return {"type": "reasoning", "id": id, "summary": [], "encrypted_content": id}

    def called(id):
        return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": "shout", "arguments": "{}"}

    items = [
        thought("rs_1"),
        said("A.", "commentary"),
        thought("rs_2"),
        called("a"),
        thought("rs_3"),
        called("b"),
    ]
    server.play(stream({"type": "response.completed", "response": {"output": items}}))
    llm = connect("responses")

    reply = await llm.chat([ASK], TOOLS)
    await llm.chat([ASK, reply, *results(reply)], TOOLS)

    first, second = server.requests
    assert second.messages[1:7] == items
    assert first.body["prompt_cache_key"] == second.body["prompt_cache_key"]


@pytest.mark.parametrize(
    ("protocol", "replay", "kinds"),
    [
        ("anthropic", {"thinking": [SIGNED]}, ["thinking", "text", "tool_use"]),
        ("anthropic", {"thinking": [SIGNED], "stale": True}, ["text", "tool_use"]),
        (
            "responses",
            {"reasoning": [{"type": "reasoning", "encrypted_content": "seal"}], "phase": "commentary"},
            ["reasoning", "message", "function_call"],
        ),
    ],
)
async def test_a_reply_stored_in_format_1_goes_back(server, connect, protocol, replay, kinds):
    made = (ToolCall("a", "shout", {}),)
    stored = AssistantMessage("Calling.", tool_calls=made, replay={"for": f"{protocol}:scripted", **replay})

    await connect(protocol).chat([ASK, stored, *results(stored), says("Stopp"), ASK], TOOLS)

    sent = server.requests[0].messages
    parts = sent[1]["content"] if protocol == "anthropic" else sent[1:4]
    assert [part["type"] for part in parts] == kinds
    assert parts[1].get("phase") == replay.get("phase")
    assert "Stopp" in server.requests[0].text


@pytest.mark.parametrize(
    "complaint",
    ["Invalid `signature` in `thinking` block", "`thinking` blocks in the message cannot be modified"],
)
async def test_refused_thinking_is_dropped_and_the_message_left_alone(server, connect, complaint):
    server.play(says("Hm.", reasoning="deep"), Fails(400, complaint))
    llm = connect("anthropic")
    reply = await llm.chat([ASK])
    stored = json.dumps(reply.replay)

    await llm.chat([ASK, reply, ASK])

    assert ["deep" in request.text for request in server.requests] == [False, True, False]
    assert json.dumps(reply.replay) == stored


ADAPTIVE = {"type": "adaptive", "display": "summarized"}
ON, OFF = {"type": "enabled"}, {"type": "disabled"}


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        ("anthropic", None, {"thinking": ADAPTIVE, "output_config": None, "max_tokens": 128_000}),
        ("anthropic", "none", {"thinking": {"type": "between_tools"}}),
        ("anthropic/claude-opus-5-5", "none", {"thinking": ADAPTIVE, "output_config": {"effort": "low"}}),
        ("anthropic/claude-opus-4-6", "xhigh", {"output_config": {"effort": "high"}}),
        ("anthropic/claude-haiku-4-5", None, {"thinking": None, "max_tokens": 40_000}),
        ("anthropic/claude-haiku-4-5", "low", {"thinking": ON | {"budget_tokens": 2048}}),
        ("openai", None, {"reasoning": {"summary": "auto"}}),
        ("openai", "none", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("openai/gpt-6-luna", "minimal", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("openai/gpt-4.1", None, {"reasoning": None}),
        ("gemini", "max", {"reasoning_effort": "high"}),
        ("gemini", "none", {"reasoning_effort": "low"}),
        ("deepseek", "xhigh", {"thinking": ON, "reasoning_effort": "high", "max_tokens": None}),
        ("deepseek", "none", {"thinking": OFF, "reasoning_effort": None, "max_tokens": 128_000}),
        ("kimi", "none", {"thinking": None, "reasoning_effort": "low"}),
        ("kimi-plan", "medium", {"reasoning_effort": "high"}),
        ("kimi/kimi-k2.6", "none", {"thinking": OFF, "reasoning_effort": None}),
        ("glm", "max", {"reasoning_effort": "max", "tool_stream": True}),
        ("qwen", "low", {"enable_thinking": True, "reasoning_effort": "low"}),
        ("qwen", "none", {"enable_thinking": False, "reasoning_effort": None}),
        ("ollama-cloud", "max", {"think": "high"}),
    ],
)
async def test_effort_is_sent_as_the_model_takes_it(server, preset, model, effort, fields):
    await preset(model, **{"effort": effort} if effort else {})(ASK)

    assert {name: server.requests[0].body.get(name) for name in fields} == fields


@pytest.mark.parametrize(
    ("model", "field", "complaint"),
    [
        (
            "anthropic",
            "eager_input_streaming",
            "tools.0.eager_input_streaming: Extra inputs are not permitted",
        ),
        ("anthropic", "128000", "max_tokens: 128000 > 64000, which is the maximum allowed"),
        ("openai", "prompt_cache_key", "Unknown parameter: prompt_cache_key"),
        ("openai", "summary", "Your organization must be verified to generate reasoning summaries"),
        ("openai", "effort", "Unsupported parameter: 'reasoning.effort'"),
        ("glm", "tool_stream", "tool_stream is not allowed"),
    ],
)
async def test_an_optional_field_that_is_refused_is_left_out(server, preset, model, field, complaint):
    server.play(Fails(400, complaint))
    events = []

    await preset(model, effort="high")(ASK, emit=events.append)

    assert [field in request.text for request in server.requests] == [True, False]
    assert bool(only(Notice, events)) == (field == "effort")


async def test_a_model_that_needs_responses_gets_it_unless_a_protocol_was_named(server, connect):
    refusal = Fails(
        400, "Function tools with reasoning_effort are not supported for it in /v1/chat/completions."
    )
    server.play(refusal, says("Hello."), refusal)
    llm = LLMClient(base_url=server.url(), model="my-deployment")

    assert (await llm.chat("Hi", TOOLS)).text == "Hello."
    await llm.aclose()
    with pytest.raises(ModelError, match="--protocol responses"):
        await connect("openai").chat("Hi", TOOLS)

    assert [request.protocol for request in server.requests] == ["openai", "responses", "openai"]


@pytest.mark.parametrize(
    ("model", "window", "is_small"),
    [
        ("k3.1-pro", 1_000_000, False),
        ("k3-256k", 256_000, False),
        ("kimi-for-coding", 1_000_000, False),
        ("qwen4-max", 1_000_000, False),
        ("qwen3.6-plus", 1_000_000, False),
        ("MiniMax-M3", 1_000_000, False),
        ("us.anthropic.claude-sonnet-5-5", 1_000_000, False),
        ("qwen2.5-14b-instruct-1m", 1_000_000, False),
        ("other[1m]", 1_000_000, False),
        ("gemma-3-270m", 128_000, True),
        ("qwen3:1.7b", 128_000, True),
    ],
)
def test_what_a_name_says(connect, model, window, is_small):
    llm = connect(model=model)

    assert (llm.context_window, llm.is_small) == (window, is_small)


@pytest.mark.parametrize(
    ("url", "named", "model", "price_list"),
    [
        ("https://api.deepseek.com/anthropic", "deepseek-v4-pro[1m]", "deepseek-v4-pro", "deepseek"),
        ("https://api.z.ai/api/anthropic", "", "glm-5.4", ""),
        ("", "opus", "claude-sonnet-5-5", "anthropic"),
    ],
)
def test_another_vendor_behind_anthropic_s_variables(project, url, named, model, price_list):
    variables = {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": url, "ANTHROPIC_MODEL": named}

    endpoint = resolve(project.settings(environ=project.env | variables))

    assert (endpoint.model, endpoint.provider.price_list) == (model, price_list)
