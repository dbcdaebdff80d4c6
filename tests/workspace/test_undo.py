import os
import random
import shutil
import stat

import pytest

from handrail import HandrailError, Notice
from handrail.text.undo import undo_lines
from handrail.workspace.checkpoints import store
from handrail.workspace.checkpoints.history import Checkpoints
from support.fakes import calls, only, run_turn, says
from support.project import wait_until

NAMES = ["a.txt", "b.py", "sub/c.txt", "sub/deep/d", "中文 名.md", ".env", "nested/e.txt", "-dash"]
CONTENTS = [b"", b"one\n", b"crlf\r\nlines\r\n", "中文".encode("gbk"), b"\0\1\2", b"$Id$\n"]
CHANGES = [
    "echo more >> {a}",
    "rm -f {a}",
    "chmod 600 {a}",
    "chmod +x {a}",
    "mv {a} {b}",
    "mv sub lib",
    "mv sub/deep deep",
    "ln -sf nowhere {a}",
    "rm -f {a}; mkdir -p {a}; echo inside > {a}/f",
    "rm -rf sub; echo file > sub",
    "(echo b.py; echo '!*/') > .gitignore",
]


def tree(folder):
    """Every file's mode and content, and every link's target."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
        for path in folder.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


@pytest.fixture
def checkpoints(project):
    return Checkpoints(project.settings())


@pytest.fixture
def turn(talk):
    return lambda command: run_turn(talk(calls("bash", command=command)))


@pytest.mark.parametrize("seed", range(12))
async def test_undo_gives_the_same_tree_and_redo_the_changed_one(project, talk, checkpoints, seed):
    chance = random.Random(seed)
    for name in NAMES:
        project.write(name, chance.choice(CONTENTS)).chmod(chance.choice([0o644, 0o600, 0o755]))
    project.write(".gitignore", ".env\n!*/\n")  # no folder is ignored, since those are not covered
    project.write(".gitattributes", "*.txt text eol=lf ident\n")
    if seed % 3:
        project.commit()
    if seed % 2:
        project.git("init", "-q", cwd=project.dir / "nested")
    trees = [tree(project.dir)]
    for number in range(2):
        changes = [
            chance.choice(CHANGES).format(a=f"'./{chance.choice(NAMES)}'", b=f"'./{chance.choice(NAMES)}'")
            for _ in range(5)
        ]
        steps = [calls("bash", command=change) for change in changes]
        await run_turn(talk(*steps, calls("write", path=f"new/{number}", content="new")))
        trees.append(tree(project.dir))

    for direction, expected in (("undo", 1), ("undo", 0), ("redo", 1), ("redo", 2)):
        assert not getattr(checkpoints, direction)().left
        assert tree(project.dir) == trees[expected]


async def test_the_user_s_git_is_never_touched_nor_needed(project, turn, checkpoints):
    project.write("a", "committed")
    project.commit()
    project.write("staged", "x")
    project.git("add", "staged")
    git = {path: path.read_bytes() for path in (project.dir / ".git").rglob("*") if path.is_file()}

    await turn("echo changed > a")

    assert git == {path: path.read_bytes() for path in (project.dir / ".git").rglob("*") if path.is_file()}
    shutil.rmtree(project.dir / ".git")
    checkpoints.undo()
    assert project.read("a") == "committed"


async def test_a_turn_that_only_reads_stores_nothing_and_is_skipped(project, turn, checkpoints):
    await turn("ls")
    assert [path.name for path in project.settings().project_dir.iterdir()] == ["conversations"]
    await turn("touch a")
    await turn("touch b; rm b")

    assert checkpoints.undo().removed == ("a",)
    with pytest.raises(HandrailError, match="nothing to undo"):
        checkpoints.undo()


async def test_what_the_user_changed_since_is_left_until_forced_and_that_can_be_redone(project, turn):
    project.write("a", "first")
    await turn("echo agent | tee a b")
    project.write("a", "user")

    refused = project.handrail("undo")
    assert (refused.code, project.read("a")) == (1, "user")
    assert "left alone a" in refused.stdout and "removed b" in refused.stdout
    assert (project.handrail("undo", "--force").code, project.read("a")) == (0, "first")
    assert (project.handrail("redo").code, project.read("a")) == (0, "user")


async def test_what_the_user_saved_in_mid_turn_is_theirs(project, talk, checkpoints):
    def user_saves(_):
        stamp = project.write("mine", "user").stat().st_ctime_ns
        wait_until(lambda: project.write("mine", "user").stat().st_ctime_ns > stamp + 50e6)
        return says("done")

    result = (await run_turn(talk(calls("bash", command="touch agent"), user_saves)))[-1]
    checkpoints.undo()

    assert result.changed_files == ("agent",)
    assert list(tree(project.dir)) == ["mine"]


def test_a_turn_that_was_killed_can_be_undone(project, server):
    project.write("a", "first")
    server.play(calls("bash", command="echo second > a; touch started; sleep 60"))
    process = project.start("--mode", "full", "Change it.")
    wait_until((project.dir / "started").exists)
    process.kill()
    process.wait()

    assert "+second" in project.handrail("diff").stdout
    assert (project.handrail("undo").code, project.read("a")) == (0, "first")


async def test_undo_says_that_git_moved_and_what_it_does_not_cover(project, turn, checkpoints):
    project.write(".gitignore", "cache/\n")
    project.commit()
    events = await turn("touch a; mkdir cache; touch cache/x; truncate -s 30M huge")
    project.git("checkout", "-qb", "other")

    told = "\n".join(undo_lines(checkpoints.undo()))

    assert "cache/, huge" in only(Notice, events)[-1].text
    assert told.startswith("Git has moved") and "not covered cache/" in told


async def test_the_oldest_turns_are_pruned(talk, checkpoints):
    agent = talk(
        *(
            step
            for number in range(store.MAX_TURNS + 2)
            for step in (calls("write", path=str(number), content="x"), says("done"))
        )
    )
    for number in range(store.MAX_TURNS + 2):
        await run_turn(agent, f"turn {number}")

    kept = checkpoints.turns(1000)
    assert len(kept) <= store.MAX_TURNS
    assert kept[0].title == f"turn {store.MAX_TURNS + 1}"


def test_two_handrails_in_one_folder_leave_a_sound_history(project, server):
    def step(request):
        name = "left" if "left" in request.text.rpartition("Make ")[2] else "right"
        return says("done") if request.results else calls("bash", command=f"touch {name}; sleep .5")

    server.play(*[step] * 4)
    processes = [project.start("--mode", "full", f"Make {name}") for name in ("left", "right")]
    assert [project.finish(process).code for process in processes] == [0, 0]

    assert [project.handrail("undo").code for _ in processes] == [0, 0]
    assert not tree(project.dir)


async def test_a_renamed_file_that_no_checkpoint_held_is_not_deleted(project, turn, checkpoints):
    project.write(".gitignore", "*.db\n")
    project.write("app.db", b"x" * 2_000_000)
    await turn("mv app.db app.sqlite")

    assert "may be the only copy of app.db" in "\n".join(undo_lines(checkpoints.undo()))
    assert (project.dir / "app.sqlite").exists()


async def test_a_utf_16_file_has_line_counts_and_a_diff(project, talk, checkpoints):
    project.write("a.txt", "旧\r\nsame\r\n".encode("utf-16"))

    result = (await run_turn(talk(calls("edit", path="a.txt", old_string="旧", new_string="新\n行"))))[-1]

    assert (result.changes[0].added, result.changes[0].removed) == (2, 1)
    assert "+新" in checkpoints.diff()["a.txt"]
