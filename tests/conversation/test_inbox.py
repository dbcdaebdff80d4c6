import asyncio

import pytest

from handrail import (
    Answer,
    Asked,
    HandrailError,
    ModelError,
    TextDelta,
    TurnResult,
    UserMessage,
    open_conversation,
)
from handrail.conversation.inbox import draft_of
from handrail.conversation.resuming import LATEST
from handrail.conversation.updates import Draft
from handrail.core.events import Withdrawn
from support.fakes import ScriptedUser, calls, only, says, submit
from support.model_server import Stalls


def said(conversation):
    return [each.text for each in only(UserMessage, conversation.runtime.agent.messages) if each.text]


def meanwhile(action, step):
    """A step during which the user does something."""

    async def play(_):
        action()
        await asyncio.sleep(0.01)
        return step

    return play


async def test_a_message_joins_the_turn_and_a_command_keeps_its_place(converse):
    def type_ahead():
        for line in ("Also this.", "/clear", "Something else."):
            conversation.submit(line)

    conversation = converse(meanwhile(type_ahead, calls("list_dir")))
    model, first = conversation.runtime.agent.llm, conversation.id

    await submit(conversation, "First.")

    assert model.requests[1][-1].text == "Also this."
    assert said(conversation) == ["Something else."]
    assert converse(resume=first).state.queued == ()


async def test_what_a_failed_turn_did_not_read_is_given_back(converse):
    conversation = converse(meanwhile(lambda: conversation.submit("Also this."), ModelError("It is down.")))

    (withdrawn,) = only(Withdrawn, await submit(conversation, "First."))

    assert [message.text for message in withdrawn.messages] == ["Also this."]
    assert said(conversation) == ["First."]


async def test_a_queued_message_outlasts_a_restart_and_goes_with_the_next(converse):
    is_queued = asyncio.Event()

    async def hang(_):
        before.submit("Also this.")
        is_queued.set()
        await asyncio.Future()

    (before := converse(hang)).submit("First.")
    await is_queued.wait()
    await before.aclose()

    after = converse(resume=LATEST)
    assert after.state.queued == ("Also this.",)
    await submit(after, "Go on.")

    assert said(after) == ["First.", "Also this.", "Go on."]
    assert len(after.runtime.agent.llm.requests) == 1 and not after.stored().queued


async def test_the_text_of_a_stopped_answer_is_kept(project, server):
    server.play(Stalls(says("Half a thought")))
    given = {"workdir": project.dir, "environ": project.env}
    async with open_conversation(**given) as conversation:
        conversation.subscribe(lambda update: isinstance(update, TextDelta) and conversation.interrupt())
        shown = "".join(delta.text for delta in only(TextDelta, await submit(conversation, "Explain.")))

    async with open_conversation(resume=LATEST, **given) as conversation:
        assert shown and conversation.runtime.agent.messages[-1].text == shown
        assert (await submit(conversation, "Go on."))[-1].status == "done"


async def test_a_question_is_answered_by_its_id_and_only_once(project, converse):
    conversation = converse(calls("write", path="a", content="x"), user=None, mode="ask")
    asked = asyncio.Queue()
    conversation.subscribe(lambda update: isinstance(update, Asked) and asked.put_nowait(update))
    conversation.submit("Write.")
    question = await asked.get()

    assert conversation.state.question == question
    conversation.answer(question.id, Answer(True))
    with pytest.raises(HandrailError, match="settled already"):
        conversation.answer(question.id, Answer(True))
    await conversation.idle()

    assert project.read("a") == "x" and conversation.state.question is None


async def test_the_step_limit_offers_to_go_on(converse):
    conversation = converse(calls("list_dir"), user=ScriptedUser(True), max_steps=1)

    results = only(TurnResult, await submit(conversation, "Look."))

    assert [result.status for result in results] == ["limit", "done"]


async def test_a_message_that_waits_behind_a_fork_is_sent_once_and_only_there(converse):
    conversation = converse()
    origin = conversation.id

    await submit(conversation, "First.", "/fork Side road.", "Later.")

    assert said(conversation) == ["First.", "Side road.", "Later."]
    assert converse(resume=origin).state.queued == ()


async def test_a_rewind_gives_back_the_messages_that_joined_the_turn_too(converse):
    conversation = converse(meanwhile(lambda: conversation.submit("Also this."), calls("list_dir")))
    await submit(conversation, "First.")

    assert only(Draft, await submit(conversation, "/rewind 1")) == [Draft("First.\nAlso this.")]


def test_unsent_words_never_become_part_of_a_command():
    assert draft_of(map(UserMessage, ["!ls", "rm the old files", "/undo"])) == "rm the old files"
