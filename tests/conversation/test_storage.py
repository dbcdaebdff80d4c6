import os
import shutil
import time

import pytest

from handrail.project.holdings import FREED
from support.fakes import calls, run_turn


@pytest.fixture
def used(project, server):
    """A project with one conversation, whose turn made a.txt."""
    server.play(calls("write", path="a.txt", content="a\n"))
    assert project.handrail("Write it.").code == 0
    (project.state / "models").mkdir()
    (project.state / "models/SmolLM3-3B.gguf").write_bytes(os.urandom(2_000_000))
    return project


def test_it_shows_each_kind_and_project(used):
    lines = [line.split() for line in used.handrail("storage").stdout.splitlines()]

    assert ["models", "2.0", "MB"] in lines
    assert [line[-1] for line in lines if line[:1] == [used.settings().project_dir.name]] == [str(used.dir)]


def test_files_that_were_moved_aside_are_shown_and_never_freed(used):
    (kept := used.settings().project_dir / "denied/x/notes.jsonl").parent.mkdir(parents=True)
    kept.write_bytes(os.urandom(3_000_000))

    used.handrail("storage", "free", "caches", "models", "checkpoints", "conversations", "--all", "--yes")

    heading, row = used.handrail("storage").stdout.split("\n\n")[2].splitlines()
    assert row[heading.index("moved aside") :].startswith("3.0 MB") and kept.exists()


def test_what_comes_back_by_itself_is_freed_unasked_and_nothing_else_is(used):
    assert used.handrail("storage", "free", "models", "caches").stdout.startswith("Freed 2.")

    assert not list(used.state.glob("models/*")) and "Write it." in used.handrail("log").stdout
    assert used.handrail("undo").code == 0 and not (used.dir / "a.txt").exists()


@pytest.mark.parametrize("kind", ["conversations", "checkpoints"])
def test_nothing_is_lost_without_a_yes(used, kind):
    run = used.handrail("storage", "free", kind)

    assert run.code == 2 and "--yes" in run.stderr
    assert "Write it." in used.handrail("log").stdout and used.handrail("undo").code == 0


def test_only_the_chosen_projects_and_ages_go(used):
    (other := used.root / "other").mkdir()
    used.handrail("-C", other, "Elsewhere.")
    used.handrail("Old.")
    old = max(used.settings().project_dir.glob("conversations/*"), key=os.path.getmtime)
    for journal in (old, *used.settings(workdir=other).project_dir.glob("conversations/*")):
        os.utime(journal, (0, time.time() - 40 * 86_400))
    free = ("storage", "free", "conversations", "--older-than", "30", "--yes")

    used.handrail(*free)

    assert [line.split(maxsplit=1)[1] for line in used.handrail("log").stdout.splitlines()] == ["Write it."]
    assert "Elsewhere." in used.handrail("-C", other, "log").stdout
    used.handrail(*free, "--all")
    assert "Elsewhere." not in used.handrail("-C", other, "log").stdout


async def test_an_open_conversation_keeps_its_journal_and_checkpoints(project, talk):
    await run_turn(talk(calls("write", path="a.txt", content="a\n")))

    run = project.handrail("storage", "free", "conversations", "checkpoints", "--yes")

    assert run.code == 1 and run.stdout.count("stays") == 2
    assert project.handrail("undo").code == 0 and not (project.dir / "a.txt").exists()


def test_turns_can_be_undone_again_after_the_checkpoints_were_freed(used, server):
    assert used.handrail("storage", "free", "checkpoints", "--yes").code == 0
    assert used.handrail("undo").code == 1
    server.play(calls("write", path="b.txt", content="b\n"))
    used.handrail("-c", "Another.")

    assert used.handrail("undo").code == 0 and os.listdir(used.dir) == ["a.txt"]


def test_models_of_the_users_own_stay_beside_the_download(used):
    (shelf := used.root / "shelf").mkdir()
    for name in ("mine.gguf", "notes.txt", "SmolLM3-3B.gguf"):
        (shelf / name).write_text("weights")
    shutil.rmtree(used.state / "models")
    (used.state / "models").symlink_to(shelf)

    assert used.handrail("storage", "free", "models").code == 0

    assert sorted(os.listdir(shelf)) == ["mine.gguf", "notes.txt"]


def test_what_a_killed_removal_left_goes_with_the_caches(used):
    (left := used.settings().project_dir / f"1{FREED}").mkdir()

    used.handrail("storage", "free", "caches")

    assert not left.exists()


def test_a_git_worktree_frees_its_own_checkpoints_alone(used):
    used.commit()
    used.git("worktree", "add", "-q", side := used.root / "side")

    used.handrail("-C", side, "storage", "free", "checkpoints", "--yes")

    assert "+a" in used.handrail("diff").stdout


def test_worktrees_are_freed_only_once_their_project_is_gone_and_with_a_yes(used):
    used.handrail("--worktree", "side", "Look.")
    [worktree] = used.state.glob("projects/*/worktrees/side")
    free = ("-C", used.home.parent / "other", "storage", "free", "worktrees", "--all")
    free[1].mkdir()

    used.handrail(*free, "--yes")
    used.dir.rename(used.root / "gone")
    used.dir = free[1]
    question = used.handrail(*free)

    assert worktree.exists() and str(worktree) in question.stderr
    assert used.handrail(*free, "--yes").code == 0 and not worktree.exists()


@pytest.mark.parametrize("what", ["1", "all"])
def test_a_diff_names_the_turns_whose_checkpoints_were_freed(used, what):
    used.handrail("storage", "free", "checkpoints", "--yes")

    for run in (used.handrail("diff", what), used.handrail("-c", f"/diff {what}")):
        assert "“Write it.” cannot be shown" in run.stdout + run.stderr


@pytest.mark.parametrize("options", [(), ("--atif",)])
def test_a_log_masks_what_has_become_a_secret_since(project, server, options):
    project.handrail("Is dummy-5c1f8e2a7b9d4036 valid?")
    project.write(".env", "STRIPE_KEY=dummy-5c1f8e2a7b9d4036\n")

    shown = project.handrail("log", project.handrail("log").stdout.split()[0], *options).stdout

    assert "Is [masked:STRIPE_KEY] valid?" in shown and "dummy-5c1f" not in shown


def test_the_worktrees_of_a_project_that_was_only_renamed_are_not_freed(project, server):
    server.play(calls("write", path="a.txt", content="a\n"))
    project.handrail("-w", "feature", "Write it.")
    project.dir = project.dir.rename(project.dir.with_name("renamed"))

    project.handrail("storage", "free", "worktrees", "--all", "--yes")

    assert project.handrail("storage").stdout.count(f"{project.dir}\n") == 1
    assert "feature" in project.handrail("worktree", "list").stdout


def test_a_project_is_not_named_after_its_linked_git_worktree(used):
    used.commit()
    used.git("worktree", "add", "../linked")
    used.handrail("-C", "../linked", "Hello.")
    used.git("worktree", "remove", "../linked")

    shown = used.handrail("storage", "-C", str(used.home)).stdout

    assert f"{used.dir}\n" in shown and "linked" not in shown
