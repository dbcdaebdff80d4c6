import pytest

from handrail import TextDelta, ToolCall
from support.fakes import only, says

TOOLS = [{"name": "read", "description": "", "parameters": {}}]
LEAKS = {
    "hermes": '<tool_call>\n{"name": "read", "arguments": {"path": "a b"}}\n</tool_call>',
    "hermes, unclosed": '<tool_call>{"name": "read", "arguments": {"path": "a b"}}',
    "qwen": "<tool_call>\n<function=read>\n<parameter=path>\na b\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a b</arg_value>\n</tool_call>",
    "deepseek": '<｜DSML｜tool_calls><｜DSML｜invoke name="read"><｜DSML｜parameter name="path" string="true">'
    "a b</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>",
    "older deepseek": '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{"path": "a b"}'
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
}


@pytest.mark.parametrize("markup", LEAKS.values(), ids=LEAKS)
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


async def test_markup_that_is_only_talked_about_is_not_run(server, connect):
    server.play(says(text := f"It looks like this:\n```\n{LEAKS['hermes']}\n```"))

    reply = await connect().chat("Hi", TOOLS)

    assert (reply.text, reply.tool_calls) == (text, ())


@pytest.mark.parametrize(
    "arguments", ["{'path': 'a'}", '{"path": "a",}', '{path: "a"}', r'"{\"path\": \"a\"}"']
)
async def test_almost_json_is_repaired(server, connect, arguments):
    server.play(says("", tool_calls=(ToolCall("1", "read", arguments),)))

    assert (await connect().chat("Hi", TOOLS)).tool_calls[0].arguments == {"path": "a"}


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
async def test_a_call_that_was_cut_off_is_never_repaired(server, connect, protocol):
    server.play(says("", tool_calls=(ToolCall("1", "read", '{"path": "a"'),), stop="cut_off"))

    (call,) = (await connect(protocol).chat("Hi", TOOLS)).tool_calls

    assert call.arguments == {}
    assert "cut this call off" in call.fault
