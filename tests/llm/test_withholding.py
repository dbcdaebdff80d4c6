import base64

import pytest

from handrail import (
    Agent,
    Charged,
    ContextManager,
    ContextOverflow,
    Image,
    ModelError,
    Notice,
    Retrying,
    ToolCall,
    ToolResult,
    UserMessage,
)
from support.fakes import only, run_turn, says
from support.model_server import PROTOCOLS, BreaksOff, Fails, Raw, stream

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
        Fails(451, "The content you provided is blocked."),
        Fails(400, "输入内容不合规，请修改后重试"),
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


UNKNOWN = Fails(400, "Not allowed (E-4471)")


@pytest.mark.parametrize("refusal", [UNKNOWN, Raw(b"<html>Access denied</html>", 403, "text/html")])
async def test_a_refusal_in_unknown_words_ends_one_turn_only(server, connect, refusal):
    server.play(*filtering(refusal))
    messages = history({"result-5"})

    with pytest.raises(ModelError, match="rejected the request"):
        await connect().chat(messages)
    assert len(server.requests) == 1
    await connect().chat([*messages, UserMessage("Go on.")])

    assert missing(server.requests[-1]) == {"result-5"}
    assert "Go on." in server.requests[-1].text


async def test_an_unknown_refusal_of_the_sheer_size_is_an_overflow(server, connect):
    server.play(*[lambda request: UNKNOWN if len(request.data) > 25_000 else says("Fine.")] * 20)

    with pytest.raises(ContextOverflow):
        await connect().chat([UserMessage(letter * 10_000) for letter in "abc"])


async def test_a_refusal_of_any_request_at_all_withholds_nothing(server, connect):
    server.play(*[UNKNOWN] * 9)

    with pytest.raises(ModelError, match="E-4471"):
        await connect().chat([*history(), UserMessage("Go on.")])

    assert len(server.requests) == 2


async def test_of_too_many_pictures_the_newest_stay(server, connect):
    refusal = Fails(400, "At most 2 image(s) may be provided in one request.")
    server.play(*[lambda request: refusal if request.text.count("base64,") > 2 else says("Fine.")] * 30)
    pictures = [Image("image/png", b"picture %d" % number) for number in range(5)]

    await connect().chat([UserMessage("See?", tuple(pictures))])

    sent = [each for each in pictures if base64.b64encode(each.data).decode() in server.requests[-1].text]
    assert sent == pictures[-2:]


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


@pytest.mark.parametrize("refusal", [UNKNOWN, DASHSCOPE])
async def test_a_refused_summary_is_replaced_by_an_extract(server, connect, refusal):
    server.play(*[refusal] * 20)
    messages = [UserMessage("Go."), *(says(f"Step {number}. " + "word " * 2000) for number in range(6))]

    shorter = await ContextManager(connect(), 16_000).compress(messages, summarise=True)

    assert len(shorter) < len(messages)
    assert "AGENT: Step" in shorter[1].content


async def test_a_picture_that_crashes_the_server_ends_one_turn_only(server, connect):
    server.play(*filtering(Fails(500), base64.b64encode(BAD_PICTURE.data).decode()))
    asked = UserMessage("See?", (BAD_PICTURE,))

    with pytest.raises(ModelError, match="kept failing"):
        await connect(retries=0).chat([asked])
    await connect(retries=0).chat([asked, UserMessage("Go on.")])

    assert all(words in server.requests[-1].text for words in ("See?", "Go on.", "A picture was withheld"))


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
