import hashlib
import shutil

from handrail import Memory
from handrail.settings.trust import trust


def settle_in(project, folder):
    """Trust the folder's settings, and keep a fact about it."""
    settings = project.settings(workdir=folder)
    trust(folder, settings.project_dir)
    Memory(settings=settings).add("Use tabs")


def knows(project, folder):
    settings = project.settings(workdir=folder)
    return not settings.untrusted, bool(Memory(settings=settings).list())


def test_state_follows_a_renamed_folder_and_a_new_one_at_its_path_inherits_nothing(project):
    project.write(".handrail.toml", 'mode = "full"')
    settle_in(project, project.dir)

    renamed = project.dir.rename(project.root / "renamed")
    shutil.copytree(renamed, project.dir)

    assert (knows(project, renamed), knows(project, project.dir)) == ((True, True), (False, False))


def test_a_folder_that_is_made_again_inherits_nothing(project):
    project.write(".handrail.toml", 'mode = "full"')
    settle_in(project, project.dir)

    shutil.rmtree(project.dir)
    project.write(".handrail.toml", 'mode = "full"')

    assert knows(project, project.dir) == (False, False)


def test_state_that_is_named_after_a_path_is_claimed_by_the_folder_there(project):
    stored = project.state / "projects" / f"project-{hashlib.sha256(bytes(project.dir)).hexdigest()[:12]}"
    stored.mkdir(parents=True)
    assert project.settings().project_dir == stored

    renamed = project.dir.rename(project.root / "renamed")
    project.dir.mkdir()

    assert project.settings(workdir=renamed).project_dir == stored
    assert project.settings().project_dir != stored


def test_a_git_worktree_shares_its_project_but_not_its_checkpoints(project):
    project.write(".handrail.toml", 'mode = "full"')
    project.commit()
    settle_in(project, project.dir)

    project.git("worktree", "add", "-q", str(linked := project.root / "linked"))

    assert knows(project, linked) == (True, True)
    assert project.settings(workdir=linked).workspace_dir != project.settings().workspace_dir


def test_a_folder_cannot_make_itself_a_worktree(project):
    project.write(".handrail.toml", 'mode = "full"')
    project.commit()
    settle_in(project, project.dir)
    project.git("worktree", "add", "-q", str(linked := project.root / "linked"))

    shutil.copytree(linked, stranger := project.root / "stranger")

    assert knows(project, stranger) == (False, False)


def test_naming_a_conversation_elsewhere_does_not_take_it_from_its_renamed_folder(project, server):
    project.handrail("First.")
    id = project.handrail("log").stdout.split()[0]
    renamed = project.dir.rename(project.root / "renamed")
    project.dir = project.root / "other"
    project.dir.mkdir()

    assert "First." in project.handrail("log", id).stdout
    assert id in project.handrail("log", "-C", str(renamed)).stdout
