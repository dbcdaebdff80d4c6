"""--worktree, `handrail worktree` and /worktree."""

import asyncio
import re
import shutil
import urllib.request

import pytest

from handrail.conversation.updates import Failed, lines_of
from support.fakes import ScriptedUser, calls, says, submit
from support.project import free_port, needs, wait_until
from support.shells import SHELLS


def bash(command):
    return calls("bash", command=command)


def said(updates):
    assert not [update.error for update in updates if isinstance(update, Failed)]
    return "\n".join(line.text for update in updates for line in lines_of(update))


def test_work_from_the_command_line_is_resumed_listed_applied_and_removed(project, server):
    project.write("a.txt", "old\n")
    project.write(".handrail.toml", 'check = "grep -q new a.txt"\n')
    project.handrail("trust")
    server.play(bash("echo new > a.txt"), says("done"), bash("touch b.txt"), says("done"))

    first = project.handrail("-w", "side", "--json", "Go.")
    assert (
        first.result["checks"][0]["passed"] and "Working in the worktree side" in first.stdout + first.stderr
    )
    resumed = project.handrail("--resume", first.events("start")[0]["conversation"], "More.")
    assert resumed.code == 0 and "`handrail undo -w side` takes it back" in resumed.stderr
    assert re.match(
        r"side  0 minutes old  0.\d MB  2 changes not applied  /", project.handrail("worktree").stdout
    )
    undone = project.handrail("undo", "-w", "side")
    assert undone.code == 0 and re.search(r"checkpoints restore \w+ -w side`", undone.stdout)
    kept = project.handrail("worktree", "remove", "side")
    assert kept.code == 1 and "not applied: a.txt\n" in kept.stderr and project.read("a.txt") == "old\n"

    assert project.handrail("worktree", "apply", "side").code == 0 and project.read("a.txt") == "new\n"
    assert project.handrail("worktree", "remove", "side").code == 0
    missing = project.handrail("undo", "--worktree", "side")
    assert (
        missing.code == 1 and "no worktree named side" in missing.stderr and project.read("a.txt") == "new\n"
    )


def test_a_conflict_says_where_to_settle_it(project, server):
    server.play(bash("echo theirs > a.txt"), says("done"))
    copy = project.handrail("-w", "side", "--json", "Go.").events("start")[0]["workspace"]
    project.write("a.txt", "ours\n")

    run = project.handrail("worktree", "apply", "side")

    assert (
        run.code == 1 and f"  a.txt\nMake those lines the same in the workspace and in {copy}," in run.stderr
    )


def test_an_empty_name_does_not_mean_the_project(project, server):
    run = project.handrail("-w", "", "Go.")

    assert run.code == 2 and "needs a name" in run.stderr


def test_storage_names_the_project_and_a_deleted_copy_is_explained(project, server):
    server.play(says("done"))
    copy = project.handrail("-w", "side", "--json", "Go.").events("start")[0]["workspace"]
    assert f"  {project.dir}\n" in project.handrail("storage").stdout
    shutil.rmtree(copy)

    run = project.handrail("-w", "side", "Go.")

    assert run.code == 1 and "worktree side is gone" in run.stderr
    assert project.handrail("worktree", "remove", "side").code == 0


async def test_a_conversation_moves_to_a_worktree_and_back(project, converse):
    project.write("a.txt", "old\n")
    user = ScriptedUser(False, True)
    conversation = converse(
        says("hello"), bash("echo new > a.txt"), says("done"), bash("touch b.txt"), says("done"), user=user
    )
    id = conversation.id

    await submit(conversation, "Hello.")
    shown = said(await submit(conversation, "/worktree side", "Change it.", "/worktree list"))
    assert "1 change not applied, in use" in shown and project.read("a.txt") == "old\n"
    assert [turn.text for turn in conversation.stored().turns] == ["Hello.", "Change it."]
    assert conversation.id == id

    assert "Applied 1 change" in said(await submit(conversation, "/worktree apply", "/clear", "More."))
    assert project.read("a.txt") == "new\n" and not (project.dir / "b.txt").exists()
    assert "was kept" in said(await submit(conversation, "/worktree remove"))
    assert "Removed" in said(await submit(conversation, "/worktree remove"))
    assert user.questions[0].detail.endswith("b.txt") and conversation.settings.workdir == project.dir

    resumed = converse(resume=id)
    assert resumed.settings.workdir == project.dir and "was removed" in resumed.warnings[-1].text


async def test_an_interrupt_ends_the_question_about_removing_and_keeps_the_work(converse):
    conversation = converse(user=None)
    await submit(conversation, "/worktree side", "!touch new")
    conversation.submit("/worktree remove")
    await asyncio.to_thread(wait_until, lambda: conversation.state.question)

    conversation.interrupt()
    await asyncio.wait_for(conversation.idle(), 10)

    assert (conversation.settings.workdir / "new").exists()


def test_what_a_diff_leaves_out_is_said_beside_it(project, server):
    server.play(bash("echo a > a.txt; git init -q inner"))
    project.handrail("-w", "side", "Go.")

    output = project.handrail("/worktree diff side").stdout

    assert "stay in the copy" in output and "+a" in output


async def test_a_worktree_that_is_in_use_is_not_removed(project, converse):
    inside = converse(worktree="side")

    (failed,) = await submit(converse(), "/worktree remove side")

    assert "still open" in str(failed.error) and inside.settings.workdir.is_dir()


async def test_two_worktrees_serve_on_one_port_with_a_link_each(project, converse):
    needs("bwrap")
    port, links = free_port(), []
    for name in ("one", "two"):
        command = f"echo {name} > index.html; python3 -u -m http.server {port} --bind 127.0.0.1"
        conversation = converse(bash(command), worktree=name, mode="auto")
        if conversation.started.sandbox != "bubblewrap":
            pytest.skip("only bubblewrap has private ports")
        await submit(conversation, "Serve.")
        links += wait_until(lambda: conversation.state.jobs[0].urls)  # noqa: B023

    assert [urllib.request.urlopen(link).read() for link in links] == [b"one\n", b"two\n"]


@pytest.mark.parametrize("kind", SHELLS)
async def test_every_shell_works_in_the_worktree_and_applies_it(project, server, kind):
    if kind == "terminal":
        needs("tmux")
    project.env["HANDRAIL_WORKTREE"] = "side"
    server.play(calls("write", path=str(project.dir / "new.txt"), content="new\n"), says("Written."))

    async with SHELLS[kind](project).open() as shell:
        await shell.say("Write it.")
        await shell.shows("Written.")
        assert not (project.dir / "new.txt").exists()
        await shell.say("/worktree apply")
        await shell.shows("Applied 1 change")

    assert project.read("new.txt") == "new\n"


def test_attempts_in_a_worktree_leave_the_winner_there(project, server):
    project.write("a.txt", "old\n")
    server.play(
        *[lambda request: says("done") if "exit code" in request.text else bash("echo new > a.txt")] * 6
    )

    run = project.handrail("-w", "side", "--attempts", "2", "--check", "grep -q new a.txt", "Go.")

    assert run.code == 0 and project.read("a.txt") == "old\n"
    assert "+new" in project.handrail("worktree", "diff", "side").stdout
    assert "`handrail -c '/attempts show N' -w side` shows one" in run.stderr
    assert "+new" in project.handrail("-c", "/attempts show 2", "-w", "side").stdout
