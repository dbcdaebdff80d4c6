import asyncio

import pytest

from handrail import Answer, Asked, UserMessage
from handrail.conversation.planning import CARRY_OUT, EDITED
from handrail.safety.mode_note import OVER, PLAN
from handrail.text.conversation import PLANNING
from support.fakes import ScriptedUser, calls, only, says, submit

STEPS = "1. Write a.txt"


def write():
    return calls("write", path="a.txt", content="x\n")


def said(conversation):
    return [
        message.text for message in only(UserMessage, conversation.runtime.agent.messages) if message.text
    ]


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_nothing_changes_until_the_plan_is_approved(project, converse, mode):
    async def user(question):
        assert (question.kind, question.detail) == ("plan", STEPS)
        assert not list(project.dir.iterdir())
        return True

    steps = write(), calls("bash", command="touch b.txt"), says(STEPS), write()
    conversation = converse(*steps, user=user, mode=mode)

    await submit(conversation, "/plan Add a file")

    model = conversation.runtime.agent.llm
    assert [result.ok for result in model.results] == [False, False, True]
    assert said(conversation) == ["Add a file", STEPS]
    assert CARRY_OUT in model.notes and EDITED not in model.notes
    assert [note for note in model.notes if note in (PLAN, OVER)] == [PLAN, OVER]
    assert (conversation.state.mode, conversation.state.planning) == (mode, False)


async def test_a_plan_is_sent_back_then_edited_then_approved(converse):
    user = ScriptedUser(Answer(False, advice="Shorter."), Answer(False, edited="1. Mine\n"), True)
    conversation = converse(says("1. Long"), says("1. Short"), user=user)

    await submit(conversation, "/plan", "Add a file")

    assert [question.detail for question in user.questions] == ["1. Long", "1. Short", "1. Mine"]
    assert said(conversation)[1:] == ["Shorter.", "1. Mine"]
    assert {EDITED, CARRY_OUT} <= set(conversation.runtime.agent.llm.notes)


async def test_a_message_takes_the_place_of_an_answer(converse):
    conversation, asked = converse(says("Which file?"), says(STEPS), user=None), asyncio.Queue()
    conversation.subscribe(lambda update: isinstance(update, Asked) and asked.put_nowait(update))
    conversation.submit("/plan Add a file")
    await asked.get()

    conversation.submit("a.txt")

    assert (await asked.get()).question.detail == STEPS
    conversation.interrupt()
    await conversation.idle()
    assert conversation.state.planning


async def test_with_nobody_to_ask_planning_outlasts_a_resume_and_a_clear(project, converse):
    first = converse(says(STEPS))
    await submit(first, "/plan Add a file")
    await first.aclose()

    second = converse(write(), write(), resume="", mode=None)
    assert [notice.text for notice in second.warnings] == [PLANNING]
    await submit(second, "Go.", "/clear", "Go.")

    assert second.state.planning and not list(project.dir.iterdir())


async def test_a_mode_flag_or_command_ends_planning(converse):
    first = converse(says(STEPS))
    await submit(first, "/plan Add a file")
    await first.aclose()

    second = converse(resume="", mode="auto")
    assert not second.state.planning
    await submit(second, "/mode plan", "/mode ask")
    assert second.runtime.workspace.gate.mode == "ask"


@pytest.mark.parametrize("command", ["/plan Mend it", "/review"])
def test_a_check_does_not_take_the_place_of_a_plan_or_a_review(project, server, command):
    project.commit()
    project.write("a.txt", "new\n")
    server.play(says(STEPS))

    run = project.handrail("--json", "--check", "false", command)

    assert (run.result["status"], run.result["answer"], run.result["checks"]) == ("done", STEPS, [])
