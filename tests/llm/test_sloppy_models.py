import pytest

from handrail import Charged, Notice, TextDelta, ToolCall, UserMessage
from support.fakes import only, says

TOOLS = [{"name": "read", "description": "", "parameters": {}}]
MARKUP = {
    "hermes": '<tool_call>\n{"name": "read", "arguments": {"path": "a b"}}\n</tool_call>',
    "hermes, unclosed": '<tool_call>{"name": "read", "arguments": {"path": "a b"}}',
    "qwen": "<tool_call>\n<function=read>\n<parameter=path>\na b\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a b</arg_value>\n</tool_call>",
    "deepseek": '<｜DSML｜tool_calls><｜DSML｜invoke name="read"><｜DSML｜parameter name="path" string="true">'
    "a b</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>",
    "older deepseek": '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{"path": "a b"}'
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
}


@pytest.mark.parametrize("markup", MARKUP.values(), ids=MARKUP)
async def test_a_call_in_the_text_is_recovered_and_never_shown(server, connect, markup):
    server.play(says(f"<think>Hmm.</think>Looking.\n{markup}"))
    events = []

    reply = await connect().chat("Hi", TOOLS, emit=events.append)

    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("read", {"path": "a b"})]
    assert (reply.text, reply.reasoning) == ("Looking.", "Hmm.")
    assert "".join(delta.text for delta in only(TextDelta, events)).strip() == "Looking."


@pytest.mark.parametrize("ending", ["", "</tool_call>\n"])
@pytest.mark.parametrize(("name", "is_a_call"), [("read", True), ("invoice", False)])
async def test_a_reply_that_is_nothing_but_a_call_s_json_is_that_call(
    server, connect, name, is_a_call, ending
):
    server.play(says(text := f'{{"name": "{name}", "arguments": {{"path": "a"}}}}{ending}'))

    reply = await connect().chat("Hi", TOOLS)

    assert (reply.text, len(reply.tool_calls)) == (("", 1) if is_a_call else (text, 0))


CALL = '{"name": "read", "arguments": {"path": "a b"}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"


@pytest.mark.parametrize(
    "text",
    [
        f"It looks like this:\n```\n{TAGGED}\n```",
        f"It looks like this:\n~~~xml\n{TAGGED}\n~~~",
        f"It looks like this:\n````\n```\n{TAGGED}\n````",
        f"It looks like this:\n```\n{TAGGED}",
        f"It looks like this:\n```json\n{CALL}\n```",
        f"It looks like `so. {TAGGED}`",
        f"The file has {TAGGED} in it.",
        f"The log has {CALL} in it.",
        '```json\n{"name": "Ann", "arguments": {}}\n```',
        '```python\ndef main():\n    read(path="a")\n```',
    ],
)
async def test_a_quoted_call_is_part_of_the_answer(server, connect, text):
    server.play(says(text))

    reply = await connect().chat("Hi", TOOLS)

    assert (reply.text, reply.tool_calls) == (text, ())


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{CALL}\n```",
        f"```\n{TAGGED}\n```",
        f"<tools>\n{CALL}\n</tools>",
        f"I will look.\n{CALL}",
        f"The file says: {TAGGED}",
        f"It says\n> {TAGGED}",
        f"{TAGGED}\nThat is what it says.",
        '{"tool": "read", "args": {"path": "a"}}',
        '[{"arguments": {"path": "a"}, "name": "read"}]',
        'Looking.\n<invoke name="read">\n<parameter name="path">a</parameter>\n</invoke>',
        'read(path="a")',
        'read(\n    path="a",\n)',
        '```tool_code\nprint(default_api.read(path="a"))\n```',
        'Action: read\nAction Input: {"path": "a"}',
        '<|tool_call>call:read{path:<|"|>a<|"|>}<tool_call|>',
        '<|channel|>commentary to=functions.read <|message|>{"path": "a"}<|call|>',
        '<read path="a" />',
    ],
)
async def test_a_call_that_may_be_meant_is_asked_for_again_and_never_run(server, connect, text):
    server.play(says(text), says(text), says("Too late."))
    events = []

    reply = await connect().chat("Hi", TOOLS, emit=events.append)

    assert (reply.text, reply.tool_calls) == (text, ())
    assert "real tool call" in server.requests[1].messages[-1]["content"]
    assert len(only(Charged, events)) == len(only(Notice, events)) == 1


@pytest.mark.parametrize(
    ("protocol", "text"),
    [
        ("openai", CALL),
        ("openai", f"Here it is.\n{TAGGED}"),
        ("text", 'It has {"tool": "read", "args": {"path": "a"}}'),
    ],
)
async def test_a_call_copied_from_what_the_model_was_shown_is_not_run(server, connect, protocol, text):
    server.play(says(text), says("Sorry."))

    reply = await connect(protocol).chat([UserMessage("What is in it?", notes=(f"1\t{text}",))], TOOLS)

    assert (reply.text, reply.tool_calls) == ("Sorry.", ())


@pytest.mark.parametrize("arguments", ['{"path": "print(\\"', '{"path": "f() {}'])
async def test_a_string_that_was_never_closed_is_not_repaired(server, connect, arguments):
    server.play(says("", tool_calls=(ToolCall("1", "read", arguments),)))

    assert (await connect().chat("Hi", TOOLS)).tool_calls[0].fault


@pytest.mark.parametrize(
    "arguments", ["{'path': 'a'}", '{"path": "a",}', '{path: "a"}', r'"{\"path\": \"a\"}"']
)
async def test_almost_json_is_repaired(server, connect, arguments):
    server.play(says("", tool_calls=(ToolCall("1", "read", arguments),)))

    assert (await connect().chat("Hi", TOOLS)).tool_calls[0].arguments == {"path": "a"}


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
async def test_no_call_of_a_reply_that_was_cut_off_may_run(server, connect, protocol):
    made = (ToolCall("1", "read", {"path": "a"}), ToolCall("2", "read", '{"path": "a"'))
    server.play(says("", tool_calls=made, stop="cut_off"))

    whole, cut = (await connect(protocol).chat("Hi", TOOLS)).tool_calls

    assert "none of its calls" in whole.fault
    assert (cut.arguments, "cut this call off" in cut.fault) == ({}, True)
