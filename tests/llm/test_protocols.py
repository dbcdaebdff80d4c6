import base64
import itertools
import json

import pytest

from handrail import Agent, Image, Notice, TextDelta, ToolRegistry, Usage, UserMessage
from handrail.conversation.conversation import Conversation
from support.fakes import calls, only, run_turn, says, tool_call
from support.model_server import PROTOCOLS, Fails, Raw
from support.model_streams import SIGNATURE
from support.project import KEY, PNG

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
TOOLS = ToolRegistry()
TOOLS.register(lambda word: word.upper(), "Shout a word.", name="shout")


@every_protocol
async def test_a_tool_round_trip(server, connect, protocol):
    both = (tool_call("shout", word="你好 a"), tool_call("shout", word="b"))
    server.play(says("Calling.", tool_calls=both), says("They were loud."))

    events = await run_turn(Agent(connect(protocol), TOOLS, "Be loud."))

    assert events[-1].answer == "They were loud."
    assert "".join(delta.text for delta in only(TextDelta, events)) == "Calling.They were loud."
    last = server.requests[-1]
    assert (last.results, last.tools) == (["你好 A", "B"], ["shout"])
    assert "Be loud." in last.text
    assert KEY in last.headers["x-api-key" if protocol == "anthropic" else "authorization"]


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
async def test_cached_tokens_are_counted_and_priced(server, connect, protocol):
    server.play(says("Hi.", usage=Usage(1_000_000, 600_000, 100_000)), says("Hi."))

    priced, unpriced = (
        await connect(protocol, price="1,10,0.5").chat("Hi"),
        await connect(protocol).chat("Hi"),
    )

    assert priced.usage == Usage(1_000_000, 600_000, 100_000)
    assert priced.cost_usd == pytest.approx(0.4 + 0.3 + 1)
    assert unpriced.cost_usd is None


async def test_a_known_models_price_comes_from_the_list(server, project):
    server.play(says("Hi.", usage=Usage(1000, 0, 1000)))
    variables = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": server.url("anthropic")}
    project.env = {name: value for name, value in project.env.items() if "HOME" in name or name == "PATH"}
    settings = project.settings(environ=project.env | variables, model="anthropic/claude-sonnet-4-5")

    async with Conversation(settings) as talk:
        assert (await run_turn(talk.runtime.agent))[-1].cost_usd == pytest.approx(0.003 + 0.015)


@every_protocol
async def test_reasoning_goes_back_survives_the_journal_and_is_dropped_for_another_model(
    project, server, protocol
):
    proof = SIGNATURE if protocol in ("anthropic", "responses") else "deep thought"
    project.connect(server.url(protocol), protocol)
    server.play(says("", reasoning="deep thought", tool_calls=(tool_call("list_dir"),)))

    for resume, model in ((None, "first"), ("", "first"), ("", "second")):
        settings = project.settings(model=model)
        async with Conversation(settings, resume=resume) as talk:
            await run_turn(talk.runtime.agent)

    assert [proof in request.text for request in server.requests] == [False, True, True, False]


@every_protocol
async def test_each_request_extends_the_last_even_after_a_change_of_mode(project, server, protocol):
    project.connect(server.url(protocol), protocol)
    server.play(calls("list_dir"), calls("glob", pattern="*"), says("One."), calls("list_dir"))

    async with Conversation(project.settings()) as talk:
        await run_turn(talk.runtime.agent)
        talk.set_mode("read-only")
        await run_turn(talk.runtime.agent)

    bodies = [
        request.data.replace(b',"cache_control":{"type":"ephemeral"}', b"") for request in server.requests
    ]
    assert all(later.startswith(earlier[:-2]) for earlier, later in itertools.pairwise(bodies))
    assert (b"cache_control" in server.requests[-1].data) == (protocol == "anthropic")


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "text"])
async def test_pictures_are_sent_and_left_out_once_refused(server, connect, protocol):
    server.play(Fails(400, "this model does not support image input"))
    events = []

    await connect(protocol).chat([UserMessage("See?", (Image("image/png", PNG),))], emit=events.append)

    assert [base64.b64encode(PNG) in request.data for request in server.requests] == [True, False]
    assert "pictures are left out" in only(Notice, events)[0].text


@pytest.mark.parametrize(
    ("protocol", "field", "value"),
    [
        ("openai", "reasoning_effort", "high"),
        ("responses", "reasoning", {"effort": "high", "summary": "auto"}),
        ("anthropic", "output_config", {"effort": "high"}),
        ("ollama", "options", {"num_ctx": 32768}),
    ],
)
async def test_effort_headers_and_extra_fields_reach_the_wire(server, connect, protocol, field, value):
    await connect(protocol, effort="high", headers={"X-Team": "a"}, extra_body={"temperature": 0}).chat("Hi")

    (request,) = server.requests
    assert (request.body[field], request.body["temperature"], request.headers["x-team"]) == (value, 0, "a")


async def test_a_whole_json_reply_is_accepted(server, connect):
    server.play(Raw({"choices": [{"message": {"content": "Whole."}}]}))

    assert (await connect().chat("Hi")).text == "Whole."


async def test_the_text_protocol_needs_no_function_calling(server, connect):
    act = json.dumps({"thought": "try", "tool": "shout", "args": {"word": "a"}})
    final = json.dumps({"thought": "", "tool": "final", "args": {"answer": "It said A."}})
    server.play(says(f"Sure!\n```json\n{act}\n```\nThere."), says(final))

    events = await run_turn(Agent(connect("text"), TOOLS))

    last = server.requests[-1]
    assert events[-1].answer == "It said A."
    assert last.tools == []
    assert "Shout a word." in last.messages[0]["content"]
    assert last.messages[-1] == {"role": "user", "content": "Result of shout:\nA"}
