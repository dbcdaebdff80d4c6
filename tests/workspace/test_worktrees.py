"""What a copy holds, and that nothing done in it reaches the original."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest

from handrail.conversation.conversation import Conversation
from handrail.core.errors import SettingsError
from handrail.workspace.checkpoints.history import Checkpoints
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.worktrees import places
from handrail.workspace.worktrees.merge import apply_work
from handrail.workspace.worktrees.origin import Origin
from handrail.workspace.worktrees.source import Source
from handrail.workspace.worktrees.work import Work
from handrail.workspace.worktrees.worktree import Worktree
from support.fakes import ScriptedModel, ScriptedUser, calls, says, submit
from support.project import NOBODY, needs, wait_until
from support.trees import tree

SANDBOXES = ["auto", "landlock", "none"] if sys.platform == "linux" else ["auto", "none"]
KINDS = [("temporary", "auto"), *(("lasting", sandbox) for sandbox in SANDBOXES)]
GIT = "git -c user.name=t -c user.email=t@example.invalid"


def make(project, kind, **options):
    source = Source(project.settings(**options))
    return source.lasting("side") if kind == "lasting" else source.temporary(1)[0]


async def play(copy, *steps):
    """Runs a turn in the copy, and returns its tool results and its result. A step in words is a command."""
    model = ScriptedModel(*(calls("bash", command=step) if isinstance(step, str) else step for step in steps))
    user = ScriptedUser(*[True] * 20)
    async with Conversation(copy.settings, user, llm=model) as conversation:
        updates = await submit(conversation, "Go.")
    return model.results, updates[-1]


def words(result):
    return result.output.removesuffix("[exit code 0]").split()


@pytest.fixture
def shop(project):
    project.write("package.json", "{}")
    project.write(".gitignore", "node_modules/\n.env\ndata/\nprivate/\n")
    project.write("a.txt", "committed\n")
    project.commit()
    project.write("a.txt", "uncommitted\n").chmod(0o664)
    project.write(".env", "API_TOKEN=dummy-9f8e7d6c5b4a3210\n")
    project.write("node_modules/lib/index.js", "library\n")
    project.write("private/key", "dummy-private\n")
    project.write("data/large.bin", "x" * 2_000_000)
    return project


@pytest.mark.parametrize(("kind", "sandbox"), KINDS)
async def test_a_copy_has_all_that_the_project_has_and_nothing_reaches_the_original(shop, kind, sandbox):
    copy, before = make(shop, kind, sandbox=sandbox, checkpoint_limit=1_000_000), tree(shop.dir)
    refs = shop.git("for-each-ref")

    results, _ = await play(
        copy,
        "cat a.txt node_modules/lib/index.js .env; wc -c < data/large.bin; git status --short",
        f"echo patched >> node_modules/lib/index.js; echo new > b.txt; git add -A; {GIT} commit -qm copy",
        "git tag mine; git log --format=%s",
        calls("read", path="node_modules/lib/index.js"),
        calls("read", path="a.txt"),
        calls("edit", path=str(shop.dir / "a.txt"), old_string="uncommitted", new_string="edited"),
        calls("write", path="data/large.bin", content="gone"),
    )

    seen = words(results[0])
    assert seen[:2] == ["uncommitted", "library"] and seen[-3:] == ["2000000", "M", "a.txt"]
    assert "API_TOKEN=" in results[0].output and "9f8e7d6c" not in results[0].output
    assert words(results[2])[:2] == ["copy", "work"] and "patched" in results[3].output
    assert [result.ok for result in results] == [True] * 6 + [False]
    assert tree(shop.dir) == before and shop.git("for-each-ref") == refs
    assert [(change.path, change.added) for change in copy.work().changes] == [("a.txt", 1), ("b.txt", 1)]
    assert Checkpoints(shop.settings()).turns() == []
    Checkpoints(copy.settings).undo()
    assert copy.work().changes == [] and (copy.path / "a.txt").read_text() == "uncommitted\n"
    copy.remove()
    wait_until(lambda: not copy.path.exists())
    assert tree(shop.dir) == before


@pytest.mark.parametrize(
    ("kind", "sandbox", "rule"),
    [
        ("lasting", "auto", "private/**"),
        ("temporary", "auto", "{project}/private/key"),
        ("lasting", SANDBOXES[-2], "{root}/*/private/k*"),
    ],
)
async def test_deny_rules_hold_in_a_copy_by_either_path(shop, kind, sandbox, rule):
    shop.write("node_modules/lib/token", "dummy-private\n")
    rules = [f"read({rule.format(project=shop.dir, root=shop.root)})", "read(node_modules/lib/token)"]
    copy = make(shop, kind, sandbox=sandbox, deny=rules)
    paths = [
        f"{top}/{name}" for top in (copy.path, shop.dir) for name in ("private/key", "node_modules/lib/token")
    ]
    (copy.path / "peek.sh").write_text(f"cat {shlex.join(paths)} a.txt")

    results, _ = await play(copy, "sh peek.sh", *(calls("read", path=path) for path in paths))

    assert "uncommitted" in results[0].output and not any(result.ok for result in results[1:])
    assert [result.output for result in results if "dummy-private" in result.output] == []


@pytest.mark.parametrize(("kind", "sandbox"), KINDS)
async def test_a_check_tests_the_copy_s_code_despite_an_editable_install(project, kind, sandbox):
    project.write("src/shop.py", "PRICE = 1\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.dir / ".venv"], check=True)
    (next(project.dir.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{project.dir}/src\n")
    script = (
        f"#!{project.dir}/.venv/bin/python\nimport shop\nprint('price', shop.PRICE)\nexit(shop.PRICE != 2)\n"
    )
    project.write(".venv/bin/verify", script).chmod(0o755)
    project.env |= {
        "HANDRAIL_HOME": str(project.home / "Application Support"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    copy = make(project, kind, sandbox=sandbox, check=["verify"])

    _, result = await play(copy, "echo 'PRICE = 2' > src/shop.py; mkdir tests; touch tests/test_shop.py")

    (check,) = result.checks
    assert check.gap is None
    assert (check.passed, check.output.split(), check.fails_without_change) == (True, ["price", "2"], True)
    assert project.read("src/shop.py") == "PRICE = 1\n"


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_so_does_a_check_whose_environment_lies_outside_the_project(project, sandbox):
    project.write("src/shop.py", "PRICE = 1\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := project.root / "venv"], check=True)
    (next(venv.glob("lib/*/site-packages")) / "shop.pth").write_text(f"{project.dir}/src\n")
    check = f"{venv}/bin/python -B -c 'import shop; exit(shop.PRICE != 2)'"

    _, result = await play(
        make(project, "lasting", sandbox=sandbox, check=[check]), "echo PRICE = 2 > src/shop.py"
    )

    assert [each.passed for each in result.checks] == [True]


async def test_a_command_outside_the_sandbox_does_not_reach_shared_dependencies(shop):
    command = "echo patched >> node_modules/lib/index.js; cat node_modules/lib/index.js"

    results, _ = await play(make(shop, "temporary"), calls("bash", command=command, unsandboxed=True))

    assert words(results[0])[:2] == ["library", "patched"]
    assert shop.read("node_modules/lib/index.js") == "library\n"


@pytest.mark.parametrize("sandbox", SANDBOXES[:-1])
async def test_a_commit_s_worktree_has_that_alone_and_cannot_touch_the_repository_that_pushes(shop, sandbox):
    origin, folder = Origin(shop.root / "origin", shop.env), shop.root / "work"
    origin.take_folder(shop.dir, "HEAD", "main")
    origin.check_out("main", folder)
    copy = SimpleNamespace(settings=origin.enter(shop.settings(sandbox=sandbox), folder))
    before = tree(origin.folder)

    results, _ = await play(
        copy,
        f"ls -A; cat a.txt; git status --short; {GIT} commit -q --allow-empty -m mine; git log --format=%s",
        f"echo x >> {origin.folder}/config; for each in $(find {folder}/borrowed -type f); do echo x >> $each; done",
        calls("write", path=str(origin.folder / "packed-refs"), content="x"),
    )

    assert sorted(words(results[0])) == [
        ".git",
        ".gitignore",
        "a.txt",
        "committed",
        "mine",
        "package.json",
        "work",
    ]
    assert tree(origin.folder) == before


def test_copies_made_together_hold_the_snapshot_and_share_no_file(project):
    for number in range(400):  # enough for more than one process
        project.write(f"{number % 7}/名 {number}", f"{number}\n").chmod(0o666 if number % 2 else 0o500)
    project.write(os.fsdecode(b"\xff/large"), os.urandom(2_500_000))
    (project.dir / "empty").mkdir()
    (project.dir / "link").symlink_to("1")
    before, source = tree(project.dir), Source(project.settings())
    project.shell("rm -r 0; echo later > '1/名 1'")

    copies = source.temporary(3)

    assert [tree(copy.path) for copy in copies] == [before] * 3
    assert [copy.work().changes for copy in copies] == [[]] * 3
    assert {file.stat().st_nlink for copy in copies for file in copy.path.glob("[0-9]/*")} == {1}
    for copy in copies:
        copy.remove()


def test_copying_that_is_stopped_leaves_nothing(project):
    project.write("a", "a\n")

    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Source(project.settings()).temporary(2, stop)

    assert wait_until(lambda: not any((project.state / "copies").iterdir()))


def test_the_origin_runs_no_git_that_the_agent_wrote(shop):
    origin = Origin(shop.root / "origin", shop.env | {"PATH": f".:{shop.env['PATH']}"})
    shop.write("git", "#!/bin/sh\ntouch ran\n").chmod(0o755)

    assert len(origin.tree_of(shop.dir)) == 40 and not (shop.dir / "ran").exists()


async def test_a_worktree_outlives_the_project_s_repository_and_checkpoints(shop):
    for number in range(600):  # so many that checkpoints borrow them from git
        shop.write(f"src/{number}", f"{number}\n")
    shop.commit()
    copy = make(shop, "lasting")
    shop.shell(f"rm -rf .git src {shop.settings().workspace_dir}/checkpoints")

    results, _ = await play(copy, "git branch --show-current; git show HEAD:src/7; echo 8 > src/7")

    assert words(results[0])[:2] == ["worktree-side", "7"]
    assert "-7\n+8" in copy.work().diffs()["src/7"]


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_a_worktree_fetches_the_project_s_later_commits_and_cannot_push_to_it(shop, sandbox):
    copy = make(shop, "lasting", sandbox=sandbox)
    shop.write("later.txt", "later\n")
    shop.git("add", "later.txt")
    shop.git("commit", "-qm", "later")
    shop.git("gc", "-q")
    refs = shop.git("for-each-ref")
    steps = ["git fetch -q && git merge -q main && cat later.txt", "git push project HEAD:new"]
    if sandbox != "none":
        steps.append('touch "$(git remote get-url project)/new"')

    results, _ = await play(copy, *steps)

    assert not (shop.dir / ".git/new").exists()
    assert words(results[0]) == ["later"] and "worktree-apply" in results[1].output
    assert shop.git("for-each-ref") == refs and not copy.has_own_commits()
    assert copy.apply("apply") == ((), [], ("", []))


@pytest.mark.parametrize("place", ["linked", "project/packages/app"])
async def test_git_works_in_a_copy_of_a_linked_worktree_or_of_one_folder_of_a_repository(project, place):
    project.write("packages/app/a.txt", "a\n")
    project.write("lib/b.txt", "shared\n")
    project.write("AGENTS.md", "Rules.\n")
    project.commit()
    project.git("worktree", "add", "-q", "../linked")
    refs, copy = project.git("for-each-ref"), make(project, "lasting", workdir=project.root / place)

    results, _ = await play(
        copy,
        f"cat $(git rev-parse --show-toplevel)/lib/b.txt; touch new; git add -A; {GIT} commit -qm new"
        "; git show --format= --name-only; git status --short",
    )

    assert words(results[0]) == ["shared", "new" if place == "linked" else "packages/app/new"]
    assert project.git("for-each-ref") == refs and [each.path for each in copy.work().changes] == ["new"]
    assert copy.has_own_commits()
    assert copy.apply("apply").commits.branch == "worktree-side" and not copy.has_own_commits()
    assert project.git("log", "--format=%s", "worktree-side") == "new\nwork\n"


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_a_copy_of_one_folder_pulls_commits_that_change_the_others(project, sandbox):
    names = ["web/a", "api/a", ".gitignore"]
    for name in names:
        project.write(name, "1\n")
    project.commit()
    copy = make(project, "lasting", workdir=project.dir / "web", sandbox=sandbox)
    for name in (*names, "new/a"):
        project.write(name, "2\n")
    project.commit()

    results, _ = await play(copy, "git pull -q && git status --short && cat a ../api/a ../.gitignore")

    assert words(results[0]) == ["2", "2", "1"] and not project.git("status", "--short")


@pytest.mark.parametrize("kind", ["submodule", "nested", "in a plain folder"])
def test_commits_in_an_inner_repository_are_not_lost(project, kind):
    project.write("lib/a", "a\n")
    project.commit(project.dir / "lib")
    if kind != "in a plain folder":
        project.git("init", "-q")
    if kind == "submodule":
        project.git("submodule", "add", "./lib", "lib")
        project.git("submodule", "absorbgitdirs")
    copy = make(project, "lasting")
    assert not copy.has_own_commits()

    project.git("commit", "--allow-empty", "-qm", "inner", cwd=copy.path / "lib")

    assert copy.has_own_commits()
    assert copy.apply("apply").commits.branch == "worktree-side (lib)" and not copy.has_own_commits()
    assert project.git("log", "--format=%s", "worktree-side", cwd=project.dir / "lib") == "inner\nwork\n"


async def test_a_patched_package_is_named_and_a_cache_is_not(shop):
    copy = make(shop, "lasting")

    await play(copy, "mkdir node_modules/.vite; touch node_modules/.vite/deps")
    assert copy.work().left == []
    await play(copy, "echo patched >> node_modules/lib/index.js")
    assert copy.work().left == ["node_modules"]


@pytest.mark.parametrize("sandbox", SANDBOXES[:-1])
async def test_an_added_folder_that_holds_the_original_does_not_open_it(project, sandbox):
    project.write("app/a.txt", "old\n")
    project.write("lib/b.txt", "old\n")
    copy = make(project, "lasting", sandbox=sandbox, workdir=project.dir / "app", add_dirs=[project.dir])

    results, _ = await play(copy, f"echo new > {project.dir}/lib/b.txt; echo new > {project.dir}/app/a.txt")

    assert (project.read("app/a.txt"), project.read("lib/b.txt")) == ("old\n", "new\n")
    assert results[0].ok or "no access opens it" in results[0].output
    scope = Store(copy.settings).scope
    assert scope.outside == [project.dir] and project.dir / "app" in scope.skipped


@pytest.mark.parametrize("has_git", [True, False])
def test_worktreeinclude_narrows_the_ignored_files(shop, has_git):
    shop.write("data/种子.txt", "seed")
    shop.write(".worktreeinclude", "\ufeff.env\r\n\r\ndata/种子.txt\r\n")
    if not has_git:
        shop.shell("rm -rf .git")

    copy = make(shop, "lasting")

    left_out = tree(shop.dir).keys() - tree(copy.path).keys()
    assert left_out == {"private", "private/key", "data/large.bin"} and copy.work().changes == []


def test_links_lead_where_they_did_and_are_no_change(project):
    project.write("a", "inside")
    (project.root / "outside").write_text("outside")
    (project.dir / "absolute").symlink_to(project.dir / "a")
    (project.dir / "upward").symlink_to("../outside")

    copy = make(project, "lasting")

    assert (copy.path / "absolute").resolve() == copy.path / "a"
    assert (copy.path / "upward").read_text() == "outside" and copy.work().changes == []


@pytest.mark.parametrize("link", ["link", "node_modules/link"])
def test_a_link_that_reaches_the_project_by_a_detour_leads_to_the_copy(project, link):
    project.write("package.json", "{}")
    project.write("node_modules/lib/index.js", "")
    project.write("a", "inside")
    (project.root / "alias").symlink_to(project.dir)
    up = "../" * (link.count("/") + 1)
    goals = [project.root / "alias/a", f"{up}alias/a", f"{up}../{project.root.name}/{project.dir.name}/a"]
    for number, goal in enumerate(goals):
        (project.dir / f"{link}{number}").symlink_to(goal)

    copy = make(project, "lasting")

    assert [(copy.path / f"{link}{number}").resolve() for number in range(3)] == [copy.path / "a"] * 3
    assert copy.work().changes == []


def test_a_link_to_the_rest_of_the_repository_stays_as_git_has_it(project):
    project.write("lib/b.txt", "shared\n")
    (project.dir / "app").mkdir()
    (project.dir / "app/link").symlink_to("../lib/b.txt")
    project.commit()

    copy = make(project, "lasting", workdir=project.dir / "app")

    assert os.readlink(copy.path / "link") == "../lib/b.txt"
    assert (copy.path / "link").read_text() == "shared\n"


def test_packages_that_the_user_cannot_read_are_passed_over(project):
    project.write("packages/open", "")
    project.write("packages/closed", "").chmod(0)
    (project.dir / "packages/shut").mkdir(0)
    project.dir.chmod(0o777)
    script = f"""
import os, pathlib
from handrail.workspace.copying import copy_folder
os.setuid(os.getuid() or {NOBODY})
copy_folder(pathlib.Path("packages"), pathlib.Path("copy"), lambda: None, pathlib.Path())
"""

    subprocess.run([sys.executable, "-c", script], cwd=project.dir, check=True)

    (project.dir / "packages/shut").rmdir()
    assert sorted(os.listdir(project.dir / "copy")) == ["open", "shut"]


def test_folders_with_chinese_names_are_copied_under_a_gbk_locale(project, server):
    subprocess.run([needs("localedef"), "-f", "GBK", "-i", "zh_CN", project.root / "zh_CN.GBK"], check=True)
    project.write("资料/说明.txt", "你好\n")
    server.play(says("Done."))
    project.env |= {"LOCPATH": str(project.root), "LC_ALL": "zh_CN.GBK"}

    run = project.handrail("-p", "-w", "side", "Go.")

    assert run.code == 0 and tree(Worktree.named(project.settings(), "side").path) == tree(project.dir)


async def test_copies_of_a_worktree_come_back_to_it_even_after_they_are_gone(shop):
    side = make(shop, "lasting")
    first, second = Source(side.settings).temporary(2)
    results, _ = await play(first, "git log --format=%s; cat node_modules/lib/index.js; echo one > a.txt")
    first.work().save(shop.root / "kept")
    assert second.work().changes == [] and words(results[0]) == ["work", "library"]
    first.remove()
    second.remove()

    changes = apply_work(side.settings, Work.load(side.settings, shop.root / "kept"), "the winner")

    assert [change.path for change in changes] == ["a.txt"] and shop.read("a.txt") == "uncommitted\n"
    assert (side.path / "a.txt").read_text() == "one\n"
    wait_until(lambda: os.listdir(shop.state / "copies") == [])


@pytest.mark.parametrize(
    "name", ["..", "../up", "/top", "a b", "-x", "a..b", "x.lock", "a/", "list", "x" * 61]
)
def test_a_name_that_no_branch_could_have_is_refused(project, name):
    with pytest.raises(SettingsError, match="cannot name a worktree"):
        Source(project.settings()).lasting(name)


def test_only_a_making_that_takes_long_tells_its_progress(project):
    lines = []
    heartbeat = places._progress("side", lines.append)
    heartbeat()
    assert lines == []

    wait_until(lambda: heartbeat() or lines)
    heartbeat()

    assert len(lines) == 1 and lines[0].startswith("Copying the workspace into the worktree side: ")


async def test_commits_that_delete_the_other_folders_get_no_branch(project):
    for name in ("web/a", "api/a"):
        project.write(name, "1\n")
    project.commit()
    copy = make(project, "lasting", workdir=project.dir / "web")
    await play(copy, f"git sparse-checkout disable; echo 2 > a; {GIT} commit -qam all")

    applied = copy.apply("Apply.")

    assert applied.commits == ("", ["api/a"]) and project.read("web/a") == "2\n"
    assert not project.git("branch", "--list", "worktree-*")


async def test_a_copy_of_one_folder_leaves_out_what_is_staged_in_the_others(project):
    for name in ("[id]/a", "api/a"):
        project.write(name, "1\n")
    project.commit()
    project.write("api/a", "2\n")
    project.git("add", "api")
    copy = make(project, "lasting", workdir=project.dir / "[id]")
    project.commit()

    results, _ = await play(
        copy, f"echo 3 > a; {GIT} stash -q", "git pull -q", "git stash pop -q; git status -s"
    )

    assert [each.exit_code for each in results] == [0, 0, 0] and words(results[2]) == ["M", "a"]


async def test_a_stash_that_holds_another_folder_is_not_half_applied(project):
    for text, save in (("1\n", project.commit), ("2\n", lambda: project.git("stash"))):
        project.write("web/a", text)
        project.write("api/a", text)
        save()
    copy = make(project, "lasting", workdir=project.dir / "web")
    model = ScriptedModel(calls("bash", command="git stash pop"))

    async with Conversation(copy.settings, llm=model) as conversation:
        await submit(conversation, "Go.")

    assert model.results[0].denied and (copy.path / "a").read_text() == "1\n"
