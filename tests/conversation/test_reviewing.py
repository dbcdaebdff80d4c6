import random

import pytest

from handrail.conversation.commands.changes import undo_own_turn
from handrail.conversation.reviewing import Scope, open_review, take_back
from handrail.conversation.updates import Draft, Failed
from handrail.core.errors import HandrailError
from handrail.core.events import TurnResult
from handrail.core.messages import ToolResult
from handrail.workspace.checks.logs import read_log
from support.fakes import calls, only, says, submit

NUMBERS = "".join(f"line {number}\n" for number in range(1, 41))


def review_of(conversation, **scope):
    return open_review(conversation.settings, conversation.id, Scope(**scope))


async def changed(project, converse, before, after):
    """A conversation whose one turn has made the file `a` from `before` into `after`."""
    if before is not None:
        project.write("a", before)
    (project.root / "after").write_bytes(after.encode() if isinstance(after, str) else after)
    conversation = converse(calls("bash", command="cat ../after > a"))
    await submit(conversation, "Change it.")
    review = review_of(conversation)
    return conversation, review, review.files[0].version


@pytest.mark.parametrize(
    ("before", "after", "note", "lines"),
    [
        (
            "目录\n旧的\n".encode("gbk"),
            "目录\n新的\n",
            "The encoding changed from GBK to UTF-8.",
            ["旧的", "新的"],
        ),
        ("a\r\nb\r\n", "a\nb\n", "The line ends changed from CRLF to LF.", []),
        ("a\n", "\ufeffa\n", "The encoding changed from UTF-8 to UTF-8 (BOM).", []),
        ("a\n", "a", "The last line end was removed.", ["a", "a"]),
        (None, "", "New empty file.", []),
        (None, b"\0\1\2", "New binary file of 3 bytes.", []),
        ("旧\n".encode("utf-16"), "新\n".encode("utf-16"), None, ["旧", "新"]),
    ],
)
async def test_a_diff_has_the_changed_text_and_names_what_else_changed(
    project, converse, before, after, note, lines
):
    _, review, version = await changed(project, converse, before, after)

    file = review.read("a", version)

    assert file.notes == ([note] if note else [])
    assert [line.text for hunk in file.hunks for line in hunk.lines if line.kind != "same"] == lines


@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n", "gbk")])
async def test_hunks_taken_back_in_any_order_leave_the_file_as_it_was(project, converse, end, encoding):
    chance = random.Random(end)
    old = [f"这是文件的第 {number} 行" for number in range(60)]
    new = ["开头", *old[:15], *old[17:30], "改过", *old[31:], "结尾"]
    before, after = (end.join(lines).encode(encoding) for lines in (old, new))
    conversation, review, version = await changed(project, converse, before, after)

    order = chance.sample(range(4), 4)
    for count, hunk in enumerate(order):
        assert review.read("a", version).taken_back == set(order[:count])
        await take_back(conversation, review, "a", version, hunk)

    assert (project.dir / "a").read_bytes() == before
    assert review_of(conversation).files == []


async def test_taking_back_keeps_later_edits_happens_once_is_told_and_can_be_undone(project, converse):
    after = NUMBERS.replace("line 2\n", "two\n").replace("line 39", "late")
    conversation, review, version = await changed(project, converse, NUMBERS, after)
    project.write("a", edited := after.replace("line 20", "mine").replace("late", "later"))

    await take_back(conversation, review, "a", version, 0)
    assert project.read("a") == edited.replace("two", "line 2")
    for hunk, refusal in ((0, "taken back already"), (1, "has changed there since"), (2, "by itself")):
        with pytest.raises(HandrailError, match=refusal):
            await take_back(conversation, review, "a", version, hunk)
    await submit(conversation, "Go on.", "/undo")

    assert project.read("a") == edited
    assert any("The user took back changes" in note for note in conversation.runtime.agent.llm.notes)


async def test_a_file_is_taken_back_to_a_git_ref(project, converse):
    project.write("a", "one\n")
    project.commit()
    project.write("a", "two\n").chmod(0o664)
    conversation = converse()
    review = review_of(conversation, ref="main")

    await take_back(conversation, review, "a", review.files[0].version)

    assert (project.read("a"), (project.dir / "a").stat().st_mode & 0o777) == ("one\n", 0o664)
    await submit(conversation, "/undo")
    assert project.read("a") == "two\n"


async def test_what_git_holds_only_a_stand_in_for_is_not_taken_back(project, converse):
    project.write(".gitattributes", "a filter=lfs\n")
    project.write("a", "pointer\n")
    project.commit()
    project.write("a", "content\n")
    conversation = converse()
    review = review_of(conversation, ref="main")

    with pytest.raises(HandrailError, match="cannot be taken back"):
        await take_back(conversation, review, "a", review.files[0].version)


@pytest.mark.parametrize(
    ("place", "text", "end"),
    [
        (".gitattributes", "/sub/a text eol=crlf\n", "\r\n"),
        ("../home/.gitconfig", "[core]\nautocrlf = true\n", "\r\n"),
        ("../home/.gitconfig", "[core]\nautocrlf = true\n", "\n"),
    ],
)
async def test_a_file_whose_line_ends_git_converts_keeps_its_own(project, converse, place, text, end):
    project.write(place, text)
    for name in ("a", "untouched"):
        project.write(f"sub/{name}", f"one{end}two{end}")
    project.commit()
    project.write("sub/a", f"one{end}2{end}")
    conversation = converse(workdir=project.dir / "sub")
    review = review_of(conversation, ref="main")

    (file,) = review.files
    await take_back(conversation, review, "a", file.version)

    assert (file.added, file.removed, project.read("sub/a")) == (1, 1, f"one{end}two{end}")


async def test_a_file_that_git_cannot_read_is_not_taken_for_empty(project, converse):
    project.write("a", "one\n")
    project.commit()
    project.write("a", "other\n")
    blob = project.git("rev-parse", "HEAD:a").strip()
    (project.dir / ".git/objects" / blob[:2] / blob[2:]).unlink()

    with pytest.raises(HandrailError, match=blob):
        review_of(converse(), ref="main")


async def test_an_undo_or_a_rewind_that_names_its_turn_reaches_no_other(project, converse):
    conversation = converse(
        *(step for name in "ab" for step in (calls("bash", command=f"touch {name}"), says("ok")))
    )
    await submit(conversation, "First.")
    await submit(conversation, "Second.")
    second = conversation.stored().turns[1].id

    await undo_own_turn(conversation, "undo", False, second)
    for force in (False, True):
        with pytest.raises(HandrailError, match="done already"):
            await undo_own_turn(conversation, "undo", force, second)
    updates = await submit(conversation, f"/rewind {second}", f"/rewind {second}")

    assert (only(Draft, updates), len(only(Failed, updates))) == ([Draft("Second.")], 1)
    assert [path.name for path in project.dir.iterdir()] == ["a"]


async def test_a_killed_turn_gets_its_receipt_once(project, converse):
    first = converse(calls("bash", command="touch a"))
    await submit(first, "Go.")
    await first.aclose()
    path = first.runtime.journal.path
    path.write_bytes(path.read_bytes().partition(b'"type":"tool_result"')[0])

    for _ in range(2):
        await (resumed := converse(resume=first.id)).aclose()

    (result,) = only(TurnResult, events := resumed.stored().events)
    assert (result.status, result.changed_files) == ("interrupted", ("a",))
    assert [each.ok for each in only(ToolResult, events)] == [False]


async def test_a_chosen_check_runs_and_its_whole_output_is_kept_masked(project, converse):
    project.write(".env", "API_TOKEN=dummy-4f9a27c1d8e3b605\n")
    conversation = converse(calls("write", path="a", content="x"))

    updates = await submit(conversation, "/check seq 9000; cat .env; seq 9000", "Go.")

    (check,) = only(TurnResult, updates)[-1].checks
    whole = read_log(conversation.settings, check.log).output
    assert "\n4500\n" not in check.output and whole.count("\n4500\n") == 2
    assert "API_TOKEN" in whole and "4f9a27c1d8e3b605" not in whole


@pytest.mark.parametrize("line", ["line 20", "two"])
async def test_an_edit_between_turns_is_not_taken_back_with_them(project, converse, line):
    project.write("a", NUMBERS)
    first, second = (calls("bash", command=f"sed -i '{edit}' a") for edit in ("2s/.*/two/", "39s/.*/late/"))
    conversation = converse(first, says("Done."), second)
    await submit(conversation, "First.")
    project.write("a", project.read("a").replace(line, "mine"))
    await submit(conversation, "Second.")
    review = review_of(conversation)
    version = review.files[0].version

    if line == "two":
        assert not review.read("a", version).can_take_back
        with pytest.raises(HandrailError, match="cannot be taken back"):
            await take_back(conversation, review, "a", version)
    else:
        assert len(review.read("a", version).hunks) == 2
        await take_back(conversation, review, "a", version)
        assert project.read("a") == NUMBERS.replace(line, "mine")
