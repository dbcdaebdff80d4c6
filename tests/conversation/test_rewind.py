import pytest

from handrail import UserMessage
from handrail.conversation.resuming import LATEST
from handrail.conversation.updates import Draft, Menu
from handrail.core.events import Notice, Rewound, Undone
from support.fakes import calls, only, says, submit
from support.project import PNG


def said(conversation):
    return [each.text for each in only(UserMessage, conversation.runtime.agent.messages) if each.text]


@pytest.fixture
async def three_turns(converse):
    first, second = calls("bash", command="echo 1 > a"), calls("bash", command="echo 2 > a; touch b")
    conversation = converse(first, says("One."), second, says("Two."))
    for text in ("First.", "Second.", "Third."):
        await submit(conversation, text)
    return conversation


@pytest.mark.parametrize(
    ("flag", "words", "content"),
    [("", 1, "1\n"), ("--chat", 1, "2\n"), ("--files", 3, "1\n")],
)
async def test_rewind_takes_back_words_files_or_both(project, converse, three_turns, flag, words, content):
    updates = await submit(three_turns, f"/rewind 2 {flag}")

    assert only(Draft, updates) == [Draft("Second.")]
    assert (len(said(three_turns)), project.read("a")) == (words, content)
    await three_turns.aclose()
    assert said(converse(resume=LATEST)) == said(three_turns)


async def test_the_list_has_each_message_with_its_changes(three_turns):
    (menu,) = only(Menu, await submit(three_turns, "/rewind"))

    assert [(option.label, option.about, len(option.options)) for option in menu.options] == [
        ("Third.", "[no changes]", 0),
        ("Second.", "[a +1 -1, b +0 -0]", 3),
        ("First.", "[a +1 -0]", 3),
    ]


async def test_the_journal_keeps_the_road_not_taken(project, three_turns):
    await submit(three_turns, "/rewind 2")

    assert "user: Third." in project.handrail("log", three_turns.id).stdout


async def test_files_that_were_kept_are_named_to_the_model_and_go_with_a_later_rewind(project, three_turns):
    await submit(three_turns, "/rewind 2 --chat", "Another way.")
    assert "these files keep their changes: a, b" in "".join(three_turns.runtime.agent.llm.notes)

    await submit(three_turns, "/rewind 2")

    assert not list(project.dir.iterdir())


async def test_a_file_that_the_user_has_changed_since_is_left_alone(project, three_turns):
    project.write("a", "mine\n")

    (undone,) = only(Undone, await submit(three_turns, "/rewind 2"))

    assert (undone.left, project.read("a")) == (("a",), "mine\n")


async def test_rewind_reaches_back_past_a_compaction(converse):
    conversation = converse(says("word " * 5000), says("Short."), says("A summary."))
    for line in ("First.", "Second.", "/compact", "/rewind 1"):
        await submit(conversation, line)

    assert conversation.runtime.agent.messages[-1].text == "word " * 5000


async def test_a_mode_chosen_later_outlasts_a_rewind(converse, three_turns):
    await submit(three_turns, "/mode read-only", "/rewind 3")

    assert three_turns.stored().started.mode == "read-only"


async def test_a_fork_leaves_its_origin_as_it_was(converse, three_turns):
    origin = three_turns.id

    await submit(three_turns, "/fork Side road.")

    assert three_turns.id != origin and said(three_turns)[-2:] == ["Third.", "Side road."]
    assert said(converse(resume=origin))[-1] == "Third."


async def test_undo_takes_back_its_own_conversation_s_turn(project, converse):
    mine, theirs = (converse(calls("write", path=name, content="x")) for name in ("mine", "theirs"))
    await submit(mine, "Write.")
    await submit(theirs, "Write.")

    await submit(mine, "/undo", "/undo")

    assert [path.name for path in project.dir.iterdir()] == ["theirs"]


async def test_an_undo_from_outside_is_told_to_its_own_conversation_once(project, converse):
    mine, other = converse(calls("write", path="a", content="x")), converse()
    await submit(mine, "Write.")
    project.handrail("undo")

    for conversation in (other, mine, mine):
        await submit(conversation, "Go on.")

    told = [sum("ran undo" in note for note in each.runtime.agent.llm.notes) for each in (other, mine)]
    assert told == [0, 1] and len(only(Undone, mine.stored().events)) == 1


def test_rewind_and_fork_from_the_command_line(project, server):
    server.play(says("One."), calls("write", path="a", content="x"))
    project.handrail("First.")
    project.handrail("-c", "Second.")

    assert project.handrail("rewind", "3").code == 2
    assert "removed a" in project.handrail("rewind").stdout
    project.handrail("-c", "--fork", "Side road.")

    assert "First." in server.requests[-1].text and "Second." not in server.requests[-1].text
    assert project.handrail("log").stdout.count("\n") == 2


async def test_changes_that_were_undone_long_ago_are_not_said_to_stay(converse):
    steps = calls("write", path="a", content="x"), says("One."), calls("write", path="b", content="x")
    conversation = converse(*steps)
    await submit(conversation, "First.", "/undo", "Second.")

    updates = await submit(conversation, "/rewind 2")

    assert not only(Notice, updates) and only(Rewound, updates)[0].staying == ()


async def test_a_rewound_message_that_is_sent_again_has_its_picture_once(project, converse):
    project.write("a.png", PNG)
    conversation = converse()
    await submit(conversation, "See @a.png")
    (draft,) = only(Draft, await submit(conversation, "/rewind 1"))

    conversation.submit(draft.text, draft.images)
    await conversation.idle()

    assert len(draft.images) == len(conversation.stored().turns[0].images) == 1


async def test_a_rewind_of_neither_words_nor_files_takes_nothing_back(project, three_turns):
    three_turns.rewind(2, words=False, files=False)
    await three_turns.idle()

    assert (len(said(three_turns)), project.read("a")) == (3, "2\n")
