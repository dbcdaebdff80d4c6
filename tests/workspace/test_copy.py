import os
import shlex
import sys

import pytest

from handrail.workspace.checkpoints.spans import Spans
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.checks.running import Runner
from handrail.workspace.copy import Copy, State
from handrail.workspace.workspace import Workspace
from support.trees import tree

BACK_ENDS = ["auto", "landlock", "none"] if sys.platform == "linux" else ["auto", "none"]


def state_now(settings):
    return State.of(Store(settings).objects, Spans(settings).since_turns([]).now)


async def test_a_copy_holds_any_checkpoint_exactly(project, turn, checkpoints):
    project.write("src/中文 名.txt", "字".encode("gbk"))
    project.write("run.sh", "echo\r\n").chmod(0o755)
    project.write(".env", "PORT=1\n").chmod(0o600)
    os.utime(project.write("same", "same"), (1000, 1000))
    (project.dir / "link").symlink_to("run.sh")
    (project.dir / "empty").mkdir()
    before = tree(project.dir)
    await turn("rm -r src link empty; echo new > run.sh; touch added")
    store = Store(project.settings())
    state = State.of(store.objects, store.record(checkpoints.turns()[0].id).before)

    copy = Copy(project.dir, project.root / "copy")
    copy.fill(store.objects, state, can_mount=False, can_layer=False, heartbeat=lambda: None)

    assert tree(copy.path) == before
    assert (copy.path / "same").stat().st_mtime == 1000


@pytest.mark.parametrize("sandbox", BACK_ENDS)
async def test_dependencies_and_git_work_in_a_copy_and_nothing_reaches_the_original(project, sandbox):
    project.write("package.json", "{}")
    project.write("a", "original\n")
    project.write("private/key", "dummy-secret")
    project.write(".gitignore", "node_modules\nlarge.bin\nprivate\n")
    project.commit()
    project.write("node_modules/lib/index.js", "library\n")
    project.write("large.bin", "x" * 2_000_000)
    (project.dir / "absolute").symlink_to(project.dir / "a")
    settings = project.settings(sandbox=sandbox, checkpoint_limit=1_000_000, deny=["read(private/**)"])
    workspace, state, before = Workspace(settings), state_now(settings), tree(project.dir)
    runner = Runner(settings, workspace)
    script = f"""set -e; cat node_modules/lib/index.js; test -s large.bin; echo changed > absolute; cat a
        echo patched >> node_modules/lib/index.js; touch node_modules/new {shlex.quote(str(project.dir))}/new
        git -c user.name=t -c user.email=t@example.invalid commit -qam copy; echo $PWD; cat private/key"""

    run = await runner.in_copy(script, state)
    await workspace.jobs.aclose()

    library, changed, folder, secret = run.output.splitlines()
    assert (library, changed, folder == str(project.dir)) == ("library", "changed", runner.copies_stand_in)
    assert ("dummy-secret" in secret) == (workspace.sandbox.name == "none")
    assert tree(project.dir) == before and project.git("log", "--format=%s") == "work\n"


async def test_a_large_project_s_unchanged_folders_are_layered_and_the_rest_is_as_it_was(project):
    for number in range(2100):
        project.write(f"src/{'abcd'[number % 4]}/{number}", "old\n")
    settings = project.settings()
    workspace, state = Workspace(settings), state_now(settings)
    project.write("src/a/0", "new\n")
    project.write("src/b/added", "new\n")
    (project.dir / "src/c/2").unlink()
    runner, copy = Runner(settings, workspace), Copy(project.dir, project.root / "copy")

    stand_in = copy.fill(runner.objects, state, can_mount=True, can_layer=True, heartbeat=lambda: None)
    run = await runner.in_copy("cat src/*/* | uniq -c; echo new > src/d/3", state)
    await workspace.jobs.aclose()

    assert stand_in.layered == ("src/d",)
    assert (run.passed, run.output.split(), project.read("src/d/3")) == (True, ["2100", "old"], "old\n")
