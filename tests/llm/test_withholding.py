import base64

import pytest

from handrail import (
    Agent,
    Charged,
    ContextManager,
    Image,
    ModelError,
    Notice,
    Retrying,
    ToolCall,
    ToolResult,
    UserMessage,
)
from support.fakes import only, run_turn, says
from support.model_server import PROTOCOLS, BreaksOff, Fails, stream

BAD = "FORBIDDEN-WORD"
DASHSCOPE = Fails(400, "Input data may contain inappropriate content.", "data_inspection_failed")
GOOD_PICTURE, BAD_PICTURE = Image("image/png", b"a good picture"), Image("image/png", b"a bad picture")
PLACES = ("task", "attachment", "words", "arguments", "result")


def filtering(refusal=DASHSCOPE, marker=BAD):
    return [lambda request: refusal if marker in request.text else says("Fine.")] * 200


def history(bad=(), steps=6):
    """Every item has a name of its own, such as `result-3`. Those in `bad` trip the filter."""

    def item(name):
        return f"{name} {BAD}" if name in bad else name

    messages = []
    for step in range(steps):
        task, attachment, words, arguments, result = (item(f"{place}-{step}") for place in PLACES)
        messages += [
            UserMessage(task, notes=(attachment,)),
            says(words, tool_calls=(ToolCall(f"c{step}", "read", {"path": arguments}),)),
            ToolResult(f"c{step}", "read", True, result),
        ]
    return messages


def missing(request, steps=6):
    return {
        name for step in range(steps) for place in PLACES if (name := f"{place}-{step}") not in request.text
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "bad", [*({f"{place}-1"} for place in PLACES), {"result-5"}, {"task-0", "words-3", "result-5"}], ids=min
)
async def test_only_what_the_filter_refuses_is_withheld(server, connect, protocol, bad):
    server.play(*filtering())
    events = []

    reply = await connect(protocol).chat(history(bad), emit=events.append)

    assert reply.text == "Fine."
    assert missing(server.requests[-1]) == bad
    assert server.requests[-1].text.count("Withheld") == len(bad) == len(only(Notice, events))
    assert len(only(Charged, events)) == sum(BAD not in request.text for request in server.requests) - 1


@pytest.mark.parametrize(
    "refusal",
    [
        DASHSCOPE,
        Fails(400, "Content Exists Risk"),
        Fails(400, "系统检测到输入或生成内容可能包含不安全或敏感内容", "1301"),
        Fails(400, "The request was rejected because it was considered high risk"),
        Fails(500, "input new_sensitive (1026)"),
        BreaksOff(events=0, message="Input data may contain inappropriate content."),
        stream({"choices": [{"delta": {}, "finish_reason": "content_filter"}]}),
    ],
)
async def test_the_newest_result_costs_one_more_request_and_stays_withheld_after_a_resume(
    server, connect, refusal
):
    server.play(*filtering(refusal))
    messages, events = history({"result-5"}), []

    reply = await connect().chat(messages, emit=events.append)
    await connect().chat([*messages, reply, says("A stopped ans"), UserMessage("More.")])

    assert [BAD in request.text for request in server.requests] == [True, False, False]
    assert "the result of read(arguments-5)" in only(Notice, events)[0].text


async def test_another_provider_is_sent_everything(server, connect):
    server.play(DASHSCOPE)
    messages = history({"result-5"})
    reply = await connect().chat(messages)

    await connect(model="other").chat([*messages, reply, UserMessage("More.")])

    assert BAD in server.requests[-1].text


BLOCKED = [
    BreaksOff(message="Output data may contain inappropriate content.", code="data_inspection_failed"),
    stream({"choices": [{"delta": {"content": "It says"}}]}, {"choices": [{"finish_reason": "sensitive"}]}),
]


@pytest.mark.parametrize("blocked", BLOCKED)
async def test_a_blocked_reply_is_void_and_asked_for_again(server, connect, blocked):
    server.play(blocked, says("Fine."))
    events = []

    reply = await connect().chat(history(), emit=events.append)

    assert (reply.text, len(only(Retrying, events)), missing(server.requests[-1])) == ("Fine.", 1, set())
    assert "blocked your last reply" in server.requests[-1].text


@pytest.mark.parametrize("blocked", BLOCKED)
async def test_what_keeps_provoking_a_blocked_reply_is_withheld(server, connect, blocked):
    server.play(*filtering(blocked))

    await connect().chat(history({"result-2"}))

    assert missing(server.requests[-1]) == {"result-2"}


@pytest.mark.parametrize(
    ("protocol", "refusal"), [("openai", BLOCKED[0]), ("anthropic", says("", stop="refused"))]
)
async def test_a_question_that_cannot_be_answered_fails_its_own_turn_only(server, connect, protocol, refusal):
    server.play(*filtering(refusal))
    agent = Agent(connect(protocol))

    assert [(await run_turn(agent, task))[-1].status for task in (BAD, "Next.")] == ["failed", "done"]


async def test_instructions_are_never_withheld(server, connect):
    server.play(*filtering())

    with pytest.raises(ModelError, match=r"AGENTS\.md"):
        await connect().chat(history(), system=BAD)

    assert len(server.requests) == 6


async def test_a_summary_loses_only_the_refused_line(server, connect):
    server.play(*filtering())

    await ContextManager(connect()).compress(history({"result-2"}), summarise=True)

    assert missing(server.requests[-1], steps=5) == {"result-2"}


@pytest.mark.parametrize("complaint", ["Could not process image", "image/gif is not supported", "参数有误"])
async def test_one_refused_picture_leaves_the_others_in(server, connect, complaint):
    good, bad = (base64.b64encode(picture.data).decode() for picture in (GOOD_PICTURE, BAD_PICTURE))
    server.play(*filtering(Fails(400, complaint), bad))
    events = []

    await connect().chat([UserMessage("See?", (GOOD_PICTURE, BAD_PICTURE))], emit=events.append)

    assert all(words in server.requests[-1].text for words in (good, "See?", "A picture was withheld"))
    assert "picture 2 of your message" in only(Notice, events)[0].text
