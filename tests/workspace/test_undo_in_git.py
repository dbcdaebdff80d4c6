"""Undo moves no branch, and brings back what a turn destroyed in a repository."""

import shutil

import pytest

from handrail.core.reports import Remainder
from support.fakes import calls
from support.project import HANDRAIL
from support.trees import meanwhile

STATE = "git log --all --format='%H %D' | sort; git stash list; git status --short --branch; git fsck --no-dangling"


@pytest.fixture(autouse=True)
def _repository(project):
    (project.home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.invalid\n")
    project.write("a", "committed")
    project.commit()
    project.shell(
        "git checkout -qb side; git commit -qm side --allow-empty; git tag v1; git checkout -q main"
    )
    project.git("update-ref", "refs/remotes/origin/main", "side")
    project.shell("for n in 1 2; do echo $n > a; git stash -q; done; echo x > staged; git add staged")


@pytest.mark.parametrize("limit", ["1GB", "200kB"], ids=["copied", "linked"])
@pytest.mark.parametrize(
    "command",
    [
        "rm -rf .git",
        "rm -rf .git; git init -qb main; git add -A; git commit -qm fresh",
        "mv .git .git-old",
        "rm -rf .git/objects/??",
        "echo junk > .git/HEAD",
        "echo junk > .git/refs/heads/side; rm .git/index",
        "git pack-refs --all; echo junk | tee .git/index .git/packed-refs",
        "git update-ref -d refs/remotes/origin/main",
        "git stash drop -q 'stash@{1}'",
        "git branch -D side; git tag -d v1; git stash clear; git reflog expire --expire=now --all; git gc --prune=now",
    ],
)
async def test_what_a_turn_destroyed_comes_back(project, turn, checkpoints, command, limit):
    before = project.shell(STATE)

    result = await turn(command, checkpoint_limit=limit)
    undone = checkpoints.undo()

    assert ".git/" in result.changed_files and not (result.remainders or undone.left)
    assert project.shell(STATE) == before


OVERWRITE_ALL = "chmod -R u+w .; for file in $(find . -type f); do echo junk > $file; done"


async def test_a_repository_that_is_overwritten_in_place_comes_back(project, turn, checkpoints):
    project.write("large", bytes(1_000_000))  # enough for git's objects to stand for the tracked files
    project.commit()
    before = project.shell(STATE)

    await turn(OVERWRITE_ALL, checkpoint_limit="50MB")
    checkpoints.undo()

    assert project.shell(STATE) == before


async def test_linked_objects_that_are_overwritten_are_named_and_the_rest_comes_back(
    project, turn, checkpoints
):
    project.write("untracked", "old")
    project.git("add", "a")

    result = await turn(OVERWRITE_ALL, checkpoint_limit="200kB")
    undone = checkpoints.undo(force=True)

    assert Remainder("uncovered", ".git/") in result.remainders
    assert "a" in undone.left and project.read("untracked") == "old"


async def test_another_tool_s_files_in_the_git_folder_come_back(project, turn, checkpoints):
    project.write(".git/git-crypt/keys/default", "dummy")

    await turn("rm -r .git/git-crypt")
    checkpoints.undo()

    assert project.read(".git/git-crypt/keys/default") == "dummy"


async def test_a_moved_branch_is_named_with_where_it_was(project, turn):
    tip = project.git("rev-parse", "side")[:10]

    assert (await turn("git branch -f side main")).remainders == (Remainder("ref", f"side (was {tip})"),)


@pytest.mark.parametrize(("tracked", "now"), [("build/icon", "old"), ("build/.gitkeep", "new\n")])
async def test_a_folder_with_tracked_files_is_not_disposable(project, turn, checkpoints, tracked, now):
    project.write("package.json", '{"scripts": {"build": "vite build"}}')
    project.write(".gitignore", "build/")
    file = project.write(tracked, "old")
    project.git("add", "-f", tracked)

    await turn(f"echo new > {tracked}")
    checkpoints.undo()

    assert file.read_text() == now


async def test_a_turn_that_only_committed_is_a_turn_and_its_commit_stays(project, turn, checkpoints):
    await turn("touch good")
    result = await turn("git commit -qm mine")

    undone = checkpoints.undo()

    assert result.remainders == undone.remainders == (Remainder("ref", "main"),)
    assert undone.git_moved and (project.dir / "good").exists()
    assert project.git("log", "-1", "--format=%s") == "mine\n"


async def test_staging_is_named_and_looking_or_the_user_s_commit_is_not(project, turn):
    commit = meanwhile(
        lambda: project.git("commit", "-qm", "user"), calls("bash", command="touch a; git status")
    )

    assert (await turn("touch b", commit)).remainders == ()
    assert (await turn("git add b")).remainders == (Remainder("staged", ".git"),)


async def test_a_new_repository_goes_unless_the_user_has_committed_in_it(project, turn, checkpoints):
    await turn("git clone -q . copy")
    checkpoints.undo()
    assert not (project.dir / "copy").exists()

    checkpoints.redo()
    project.commit(cwd=project.dir / "copy")
    assert checkpoints.undo().left == ("copy/.git/",)


async def test_the_repository_above_the_workspace_is_covered(project, turn):
    before = project.shell(STATE)
    (sub := project.dir / "sub").mkdir()

    await turn("git branch -D side; git stash clear", workdir=sub)
    project.shell(f"cd sub && {HANDRAIL} undo")

    assert project.shell(STATE) == before


async def test_the_user_s_git_is_never_written_to_nor_needed(project, turn, checkpoints):
    def files():
        return {path: path.read_bytes() for path in (project.dir / ".git").rglob("*") if path.is_file()}

    before = files()
    await turn("echo changed > a", checkpoint_limit="200kB")

    assert files() == before
    shutil.rmtree(project.dir / ".git")
    checkpoints.undo()
    assert project.read("a") == "committed"
