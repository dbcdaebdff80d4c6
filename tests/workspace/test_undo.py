"""Undo and redo, and whose changes they touch."""

import asyncio
import os
import shutil

import pytest

from handrail import Compacted, HandrailError, Notice
from handrail.conversation.resuming import LATEST
from handrail.core.reports import Remainder
from handrail.text.lines import joined
from handrail.text.receipt import receipt
from handrail.text.undo import undo_lines
from handrail.workspace.checkpoints import store
from handrail.workspace.checkpoints.disk import DRAFT
from handrail.workspace.checkpoints.recording import WATCHED, Recording
from handrail.workspace.checkpoints.records import Record
from support.fakes import calls, only, run_turn, says
from support.project import wait_until
from support.trees import meanwhile, tree

TICKER = "while :; do echo tick | tee -a logs/job.txt >> new.txt; done"


def edit(old, new):
    return calls("edit", path="a", old_string=old, new_string=new)


async def test_a_turn_that_only_reads_stores_nothing_and_is_skipped(project, turn, checkpoints):
    await turn("ls")
    assert checkpoints.turns() == []
    assert not (project.settings().workspace_dir / "checkpoints").exists()
    await turn("touch a")
    await turn("touch b; rm b")

    assert checkpoints.undo().removed == ("a",)
    with pytest.raises(HandrailError, match="nothing to undo"):
        checkpoints.undo()


async def test_a_chosen_turn_is_undone_and_other_conversations_keep_its_redo(project, turn, checkpoints):
    await turn("touch first")
    await turn("touch second")
    first = {checkpoints.turns()[1].turn}

    assert checkpoints.undo(first).removed == ("first",)
    with pytest.raises(HandrailError, match="nothing to undo"):
        checkpoints.undo(first)
    await turn("touch third")
    assert checkpoints.redo(first).restored == ("first",)


async def test_what_the_user_changed_since_is_left_until_forced_and_that_can_be_redone(project, turn):
    project.write("a", "first")
    await turn("echo agent | tee a b")
    project.write("a", "user")

    refused = project.handrail("undo")
    assert (refused.code, project.read("a")) == (1, "user")
    assert "left alone a" in refused.stdout and "removed b" in refused.stdout
    assert (project.handrail("undo", "--force").code, project.read("a")) == (0, "first")
    assert (project.handrail("redo").code, project.read("a")) == (0, "user")


async def test_force_finishes_the_undo_that_left_a_file_even_after_another(project, turn, checkpoints):
    for name in ("zero", "one", "two"):
        await turn(f"echo {name} | tee {name} zero")
    project.write("two", "user")
    assert [checkpoints.undo().left for _ in range(2)] == [("two",), ()]

    checkpoints.undo(force=True)

    assert (list(tree(project.dir)), project.read("zero")) == (["zero"], "zero\n")


async def test_force_finishes_the_undo_that_last_advised_it(project, turn, checkpoints):
    for name in ("one", "two"):
        await turn(f"touch {name}")
        project.write(name, "user")
    assert [checkpoints.undo().left for _ in range(2)] == [("two",), ("one",)]

    assert checkpoints.undo(force=True).removed == ("one",)


async def test_what_undo_replaced_outlasts_later_turns(project, talk, checkpoints):
    agent = talk(calls("bash", command="echo agent > a"), says("done"), calls("bash", command="touch b"))
    await run_turn(agent)
    project.write("a", "user")
    undone = checkpoints.undo(force=True)
    await run_turn(agent)

    checkpoints.restore(undone.replaced[:6], ["./a"])

    assert project.read("a") == "user"
    assert f"checkpoints restore {undone.replaced}" in str(undo_lines(undone))


async def test_checkpoints_are_listed_shown_and_restored_from_the_command_line(project, turn):
    project.write("data/a b", "first\n")
    project.write("other", "first\n")
    await turn("echo second > 'data/a b'; touch new")
    project.write("other", "user")
    id = project.handrail("checkpoints").stdout.split()[0]

    assert "-first\n+second" in project.handrail("checkpoints", "show", id).stdout
    assert "does not hold new" in project.handrail("checkpoints", "restore", id, "new").stderr
    way_back = project.handrail("checkpoints", "restore", id, "data", "other").stdout.split("`")[1]
    assert (project.read("data/a b"), project.read("other")) == ("first\n", "first\n")
    project.handrail(*way_back.split()[1:])
    assert (project.read("data/a b"), project.read("other")) == ("second\n", "user")


async def test_the_receipt_promises_undo_only_when_nothing_stays(project, turn):
    project.write("package.json", "{}")

    whole = joined(receipt(await turn("touch a"), "/undo"))
    part = joined(receipt(await turn("touch b; mkdir node_modules"), "/undo"))

    assert "/undo takes it back" in whole
    assert "takes it back" not in part and "a tool can make it again: node_modules/" in part


async def test_what_the_user_does_between_steps_is_theirs(project, turn, checkpoints):
    for name in ("saved", "deleted", "sub/deleted", "removed"):
        project.write(name, "old")

    def user():
        project.write("saved", "user")
        project.write("created", "user")
        (project.dir / "deleted").unlink()
        shutil.rmtree(project.dir / "sub")

    result = await turn("rm removed", meanwhile(user, calls("bash", command="touch agent")))
    undone = checkpoints.undo()

    assert (result.changed_files, undone.left) == (("agent", "removed"), ())
    assert {name: data for name, (_, data) in tree(project.dir).items()} == {
        "saved": b"user",
        "created": b"user",
        "removed": b"old",
    }


async def test_a_save_that_a_command_then_destroys_is_what_undo_brings_back(project, turn, checkpoints):
    project.write("a", "old")

    def user():
        project.write("a", "user")
        project.write("new", "user")

    await turn("touch b", meanwhile(user, calls("bash", command="rm a new")))
    checkpoints.undo()

    assert (project.read("a"), project.read("new")) == ("user", "user")


async def test_undo_takes_back_only_the_agent_s_lines(project, turn, checkpoints):
    project.write("a", "one\n\ntwo\n\nthree\n")
    saving = meanwhile(
        lambda: project.write("a", project.read("a").replace("two", "user")), edit("three", "3")
    )

    result = await turn(edit("one", "1"), saving)

    assert (result.changes[0].added, result.remainders) == (2, ())
    checkpoints.undo()
    assert project.read("a") == "one\n\nuser\n\nthree\n"
    checkpoints.redo()
    assert project.read("a") == "1\n\nuser\n\n3\n"


@pytest.mark.parametrize("change", [edit("one", "1"), "sed -i s/one/1/ a"], ids=["tool", "command"])
async def test_a_file_that_the_user_saved_after_the_agent_is_left_and_named(
    project, turn, checkpoints, change
):
    project.write("a", "one\n")

    result = await turn(change, meanwhile(lambda: project.write("a", "1\nuser\n"), says("done")))

    assert result.remainders == (Remainder("shared", "a"),)
    assert (checkpoints.undo().left, project.read("a")) == (("a",), "1\nuser\n")


async def test_a_job_s_later_writes_are_the_turn_s_and_a_save_meanwhile_is_not(project, talk, checkpoints):
    project.write("logs/job.txt", "old\n")
    project.write("notes", "old")
    agent = talk(
        calls("bash", command=TICKER, timeout=1),
        meanwhile(lambda: project.write("notes", "user"), says("done")),
    )
    await run_turn(agent)
    size = len(project.read("logs/job.txt"))
    wait_until(lambda: len(project.read("logs/job.txt")) > size)
    await agent.aclose()

    assert not checkpoints.undo().left
    assert (project.read("logs/job.txt"), project.read("notes")) == ("old\n", "user")
    assert not (project.dir / "new.txt").exists()


async def test_what_a_job_deletes_between_steps_is_named_and_can_be_had_back(project, turn, checkpoints):
    file = project.write("a", "old")

    def let_it_go_on():
        project.write("go", "")
        wait_until(lambda: not file.exists())

    job = calls("bash", command="until [ -e go ]; do sleep .01; done; rm a; sleep 60", timeout=0.1)
    result = await turn(job, meanwhile(let_it_go_on, says("done")))
    checkpoints.restore(checkpoints.all()[0].id, ["a"])

    assert Remainder("job", "a") in result.remainders and project.read("a") == "old"


async def test_a_turn_that_only_left_a_job_keeps_its_checkpoint(project, turn, checkpoints):
    file = project.write("a", "old")
    await turn(calls("bash", command="until [ -e go ]; do sleep .01; done; rm a", timeout=0.1))
    project.write("go", "")
    wait_until(lambda: not file.exists())

    checkpoints.restore(checkpoints.all()[0].id, ["a"])

    assert project.read("a") == "old" and checkpoints.turns() == []


async def test_a_folder_that_the_user_moved_out_of_sight_stays(project, turn, checkpoints):
    project.write("folder/a", "old")
    for name in (*map(str, range(WATCHED)), "deep/deeper"):
        (project.dir / name).mkdir(parents=True)

    await turn("touch b", meanwhile(lambda: project.shell("mv folder deep/deeper"), says("done")))

    assert checkpoints.undo().removed == ("b",)


async def test_python_s_cache_does_not_keep_a_new_folder(project, turn, checkpoints):
    project.write("tool", "old")
    before = tree(project.dir)

    await turn(
        "rm tool; for name in tool new; do mkdir -p $name/__pycache__; touch $name/__pycache__/a.pyc; done"
    )
    checkpoints.undo()

    assert tree(project.dir) == before


async def test_two_conversations_take_turns_to_write(project, talk, checkpoints):
    slow = asyncio.create_task(run_turn(talk(calls("bash", command="touch a; sleep 1.5; echo a >> both"))))
    await asyncio.to_thread(wait_until, (project.dir / "a").exists)

    events = await run_turn(talk(calls("bash", command="touch b; echo b >> both")))

    assert "Waiting" in only(Notice, events)[0].text
    assert ((await slow)[-1].changed_files, events[-1].changed_files) == (("a", "both"), ("b", "both"))
    assert (checkpoints.undo().removed, project.read("both")) == (("b",), "a\n")


def test_a_turn_that_was_killed_can_be_undone(project, server):
    project.write("a", "first")
    server.play(calls("bash", command="echo second > a; touch started; sleep 60"))
    process = project.start("--mode", "full", "Change it.")
    wait_until((project.dir / "started").exists)
    assert "still changing" in project.handrail("undo").stderr
    process.kill()
    process.wait()

    assert "+second" in project.handrail("diff").stdout
    assert (project.handrail("undo").code, project.read("a")) == (0, "first")


async def test_an_undo_that_was_killed_can_be_repeated_and_leaves_no_draft(project, turn):
    for number in range(4):
        project.write(str(number), os.urandom(8_000_000))
    before = tree(project.dir)
    await turn("rm ?")
    process = project.start("undo")
    while process.poll() is None and not (project.dir / DRAFT).exists():
        pass
    process.kill()
    process.wait()

    project.handrail("undo")

    assert tree(project.dir) == before


async def test_a_turn_with_no_checkpoint_is_not_passed_over(project, turn, checkpoints):
    await turn("touch good")
    await turn("touch bad", checkpoints=False)

    assert checkpoints.undo().remainders == (Remainder("unrecorded"),)
    assert checkpoints.undo().removed == ("good",)


async def test_the_oldest_turns_are_pruned(project, checkpoints):
    count, small = 7, store.Store(project.settings(), max_turns=5)
    for number in range(count):
        with small.locked():
            recording = Recording(small, Record(f"turn {number}"), lambda done, total: None)
            recording.start(is_command=True, has_jobs=False)
            project.write("a", str(number))
            recording.stop(is_command=True, has_jobs=False)
            recording.finish(has_jobs=False)

    kept = checkpoints.turns()
    assert 2 < len(kept) <= 5 and kept[0].title == f"turn {count - 1}"
    for _ in kept:
        checkpoints.undo()
    assert project.read("a") == str(count - 1 - len(kept))


async def test_the_cap_counts_what_undo_replaced_and_packs_that_only_the_store_holds(
    project, turn, checkpoints
):
    project.write("tracked", data := os.urandom(1_000_000))
    project.write("dropped", os.urandom(3_000_000))
    project.commit()
    project.git("gc", "-q")
    await turn("touch a", checkpoint_limit=10_000_000)
    project.write("a", os.urandom(3_000_000))
    checkpoints.undo(force=True)
    project.shell("rm -rf .git dropped")
    await turn("rm tracked")

    small = store.Store(project.settings(), cap=3_000_000)
    with small.locked() as timeline:
        small.trim(timeline)

    assert int(project.shell(f"du -sk {small.folder}").split()[0]) < 3000
    checkpoints.undo()
    assert (project.dir / "tracked").read_bytes() == data


async def test_a_utf_16_file_has_line_counts_and_a_diff(project, turn, checkpoints):
    project.write("a", "旧\r\nsame\r\n".encode("utf-16"))

    result = await turn(edit("旧", "新\n行"))

    assert (result.changes[0].added, result.changes[0].removed) == (2, 1)
    assert "+新" in checkpoints.diff()["a"]


async def test_a_name_that_is_not_utf_8_comes_back(project, turn, checkpoints):
    name = os.fsdecode("目录/文件".encode("gbk"))
    project.write(name, "kept")

    await turn("rm -r ./*")
    checkpoints.undo()

    assert project.read(name) == "kept"


async def test_changed_files_are_pinned_in_mid_turn_and_after_resuming(project, talk):
    def pinned(agent):
        return str([hook.pinned_notes() for hook in agent.tools.hooks])

    def compact(messages):
        pins.append(pinned(agent))
        for hook in agent.tools.hooks:
            hook.observe(Compacted(tuple(messages), 2, 1))
        return calls("read", path="written.py")

    pins, write = [], calls("write", path="written.py", content="x")
    agent = talk(write, calls("bash", command="mkdir a; touch a/made.py"), compact)
    await run_turn(agent)
    await agent.aclose()

    assert "conversation: written.py'" in pins[0]  # a snapshot there would block the event loop
    assert "Files changed in this conversation: written.py, a/made.py" in agent.llm.notes
    assert "a/made.py" in pinned(talk(resume=LATEST))
