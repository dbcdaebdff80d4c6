"""Git in the sandbox: what works, what is asked, and what does not stay."""

import asyncio

import pytest

from handrail.core.approval import Answer
from support.fakes import ScriptedUser, calls, run_turn, says
from support.project import needs

HOOK = "#!/bin/sh\n# {}\n"


@pytest.fixture(autouse=True)
def _identity(project):
    (project.home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.invalid\n")


def two_branches(project, *names):
    """The files differ between main, which is checked out, and next."""
    for branch in ("main", "next"):
        if branch == "next":
            project.git("switch", "-qc", "next")
        for name in names:
            project.write(name, f'{{"{branch}": 1}}' if name.endswith("json") else HOOK.format(branch))
        project.commit()
    project.git("switch", "-q", "main")


@pytest.mark.parametrize("name", [".mcp.json", ".handrail.toml", ".githooks/pre-push"])
async def test_a_switch_is_whole(project, tools_with, backend, name):
    two_branches(project, name)
    project.git("config", "core.hooksPath", ".githooks")
    call = tools_with(sandbox=backend)

    for branch in ("next", "main"):
        assert "sandbox" not in (await call("bash", command=f"git switch {branch}")).output
        assert project.git("status", "--porcelain", "--branch") == f"## {branch}\n"


async def test_a_hook_that_no_commit_of_the_user_s_holds_does_not_stay(project, tools_with, backend):
    two_branches(project, ".githooks/pre-push")
    project.git("config", "core.hooksPath", ".githooks")

    await tools_with(sandbox=backend)(
        "bash", command="git switch next; echo x > .githooks/pre-push; git commit -qam x"
    )

    assert project.read(".githooks/pre-push").startswith("#!/bin/sh")


async def test_beside_git_the_project_s_settings_change_only_to_what_was_the_user_s(
    project, tools_with, backend
):
    two_branches(project, ".handrail.toml")
    project.write(".handrail.toml", rules := 'deny = ["bash(rm *)"]')
    call = tools_with(sandbox=backend)

    for command in ("git stash", "git stash pop", "git branch a; echo > .handrail.toml"):
        assert (await call("bash", command=command)).ok

    assert project.read(".handrail.toml") == rules


async def test_from_a_subfolder_a_switch_is_whole_or_does_not_start(project, tools_with):
    two_branches(project, "web/a", "api/a")
    top, project.dir = project.dir, project.dir / "web"
    call = tools_with(user := ScriptedUser(False, True))

    assert (await call("bash", command="git switch -c topic && git stash && git switch main")).ok
    assert (await call("bash", command="git switch next")).denied
    assert project.git("status", "--porcelain", "--branch") == "## main\n"
    assert (await call("bash", command="git switch next")).ok
    assert project.git("status", "--porcelain", "--branch") == "## next\n"
    assert [question.always for question in user.questions] == [f"write({top})"] * 2


@pytest.mark.parametrize(
    "command",
    [
        "git fetch . next:refs/remotes/origin/main && git merge origin/main",
        "git checkout next --",
        "git switch -- next",
        "git switch -m next",
        "git stash -u",
    ],
)
async def test_no_spelling_starts_what_would_stop_half_way(project, tools_with, command):
    two_branches(project, "web/a", "api/a")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.write("api/untracked", "")
    project.dir /= "web"

    assert "outside the workspace" in (await tools_with()("bash", command=command)).output


async def test_a_pull_is_not_asked_about_where_git_checks_out_only_the_workspace(
    project, tools_with, backend
):
    two_branches(project, "web/a", "api/a")
    project.git("sparse-checkout", "set", "--no-cone", "/web/")
    project.dir /= "web"

    assert (await tools_with(sandbox=backend)("bash", command="git pull . next")).ok

    assert project.read("a") == HOOK.format("next") and not project.git("status", "--porcelain")


@pytest.mark.parametrize("url", ["git@localhost:app.git", "ssh://localhost/app.git"])
async def test_a_pull_over_ssh_asks_for_the_user_s_keys_at_once(project, tools_with, url):
    project.commit()
    project.git("remote", "add", "origin", url)
    project.git("config", "core.sshCommand", "false")

    await tools_with(user := ScriptedUser(False))("bash", command="git pull origin main")

    assert [question.always for question in user.questions] == ["unsandboxed(git pull *)"]


async def test_a_switch_that_a_rule_would_cut_short_does_not_start(project, tools_with):
    two_branches(project, "a", "migrations/a")

    result = await tools_with(deny=["write(migrations/**)"])("bash", command="git switch next")

    assert result.denied and project.git("status", "--porcelain", "--branch") == "## main\n"


async def test_harmless_settings_are_saved_and_no_others(project, tools_with, backend):
    project.commit()
    harmless = "git remote add up ../up.git; git config user.name Ann; git branch -q --track topic main"
    harmless += "; git config rebase.autoStash true"
    risky = "git config alias.x '!x'; git config core.worktree /; git config remote.a.url ext::x"

    await tools_with(sandbox=backend)("bash", command=f"{harmless}; git branch -m topic new; {risky}")

    saved = {line for line in project.git("config", "--local", "--list").splitlines() if "core." not in line}
    assert saved == {
        "remote.up.url=../up.git",
        "remote.up.fetch=+refs/heads/*:refs/remotes/up/*",
        "user.name=Ann",
        "rebase.autostash=true",
        "branch.new.remote=.",
        "branch.new.merge=refs/heads/main",
    }
    assert "worktree" not in project.read(".git/config")


async def test_a_job_cannot_plant_a_setting_after_its_turn(project, talk):
    project.commit()
    late = "git remote add a b; until [ -e go ]; do sleep .05; done; git config core.pager x; touch done; sleep 60"
    agent = talk(calls("bash", command=late, timeout=0.5), mode="auto")
    await run_turn(agent)

    project.write("go", "")

    await eventually(lambda: (project.dir / "done").exists() and "pager" not in project.read(".git/config"))


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("arguments", [{}, {"access": ["host(localhost:1)"]}, {"unsandboxed": True}])
async def test_a_push_takes_one_approval_and_the_system_s_git(project, tools_with, arguments):
    project.commit()
    project.git("init", "-q", "--bare", str(project.home / "up.git"))
    project.git("remote", "add", "origin", str(project.home / "up.git"))
    project.write(".venv/bin/git", "#!/bin/sh\nexit 9\n").chmod(0o755)
    call = tools_with(user := ScriptedUser(True))

    assert (await call("bash", command="git push -u origin main 2>&1 | tail -3", **arguments)).ok
    assert "[origin/main]" in project.git("branch", "-vv")
    assert ["outside the sandbox" in question.reason for question in user.questions] == [True]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("touch ../out; git push ../up.git", {}),
        ("git -c core.sshCommand=x push ../up.git", {}),
        ("git push inner.git", {}),
        ("git push ../up.git", {"deny": ["unsandboxed"]}),
    ],
)
async def test_other_pushes_stay_in_the_sandbox(project, tools_with, command, options):
    project.commit()
    project.git("init", "-q", "--bare", "inner.git")

    await tools_with(user := ScriptedUser(False), **options)("bash", command=command)

    assert [question.reason for question in user.questions] == ["it pushes to a remote"]


async def test_no_rule_pushes_to_a_remote_that_was_pointed_elsewhere(project, tools_with):
    project.commit()
    project.git("init", "-q", "--bare", str(project.home / "up.git"))
    project.git("remote", "add", "origin", str(project.home / "up.git"))
    call = tools_with(allow=["unsandboxed(git push origin main)"])

    assert (await call("bash", command="git push origin main")).ok
    await call("bash", command="git remote set-url origin ../other.git")
    assert (await call("bash", command="git push origin main")).denied
    later = tools_with(allow=["unsandboxed(git push origin main)"])
    assert "address has changed" in (await later("bash", command="git push origin main")).output


@pytest.mark.parametrize(
    "commands",
    [
        ["git config branch.main.pushRemote ../other.git", "git push"],
        ["git remote set-url origin ../x && git push"],
    ],
)
async def test_no_rule_follows_a_push_that_was_redirected_another_way(project, tools_with, commands):
    project.commit()
    project.git("init", "-q", "--bare", str(project.home / "up.git"))
    project.git("remote", "add", "origin", str(project.home / "up.git"))
    call = tools_with(allow=["unsandboxed(git *)"])

    assert [await call("bash", command=command) for command in commands][-1].denied


async def test_signed_commits_and_pull_requests_take_one_always(project, tools_with):
    project.shell(f"mkdir ~/.ssh; {needs('ssh-keygen')} -q -t ed25519 -N '' -f ~/.ssh/key")
    project.commit()
    for setting in ("user.signingkey ~/.ssh/key.pub", "gpg.format ssh", "commit.gpgsign true"):
        project.shell(f"git config --global {setting}")
    project.write("../home/.config/gh/hosts.yml", "logged in")
    project.write("../bin/gh", "#!/bin/sh\ncat ~/.config/gh/hosts.yml\n").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    call = tools_with(user := ScriptedUser(*[Answer(True, always=True)] * 2))

    for text in ("one", "$(cat <<'EOF'\ntwo\n\n* more\nEOF\n)"):
        assert (await call("bash", command=f'git commit --allow-empty -m "{text}"')).ok
        assert "logged in" in (await call("bash", command=f'gh pr create --title "{text}" --body b')).output

    assert "gpgsig" in project.git("cat-file", "commit", "HEAD")
    assert [question.always for question in user.questions] == [
        "unsandboxed(git commit --allow-empty *)",
        "unsandboxed(gh pr create *)",
    ]


@pytest.mark.parametrize(
    ("command", "is_asked"),
    [
        ("git checkout own", False),
        ("git restore own", False),
        ("git checkout HEAD -- own clean", False),
        ("git restore --staged --worktree own", False),
        ("git checkout both", True),
        ("git restore users", True),
        ("git checkout -- .", True),
    ],
)
async def test_only_the_user_s_work_is_worth_a_question(project, talk, command, is_asked):
    for name in ("own", "both", "users", "clean"):
        project.write(name, "a\n")
    project.commit()
    project.shell("echo user >> both; echo user >> users")
    steps = [
        calls("bash", command="echo 1 >> own"),
        says("Done."),
        calls("bash", command="echo 2 | tee -a own both"),
    ]
    agent = talk(*steps, calls("bash", command=command), user=(user := ScriptedUser(False)), mode="auto")

    await run_turn(agent)
    await run_turn(agent)

    assert bool(user.questions) == is_asked
    assert (project.read("own") == "a\n") != is_asked and "user" in project.read("both")


@pytest.mark.parametrize("is_users_too", [False, True])
async def test_an_edit_after_its_own_commit_is_taken_back_unasked(project, talk, is_users_too):
    project.write("a", "a\n")
    project.commit()
    if is_users_too:
        project.shell("echo staged >> a; git add a; echo user >> a")
    first = "git commit -qm own" if is_users_too else "echo 1 >> a; git commit -qam own"
    steps = [calls("bash", command=each) for each in (first, "echo 2 >> a", "git restore a")]

    await run_turn(talk(*steps, user=(user := ScriptedUser(False)), mode="auto"))

    assert bool(user.questions) == is_users_too == ("2" in project.read("a"))


async def test_only_its_own_unpushed_commit_is_amended_unasked(project, tools_with):
    project.commit()
    call, amend = tools_with(), "git commit --allow-empty --amend -m again"

    assert (await call("bash", command=amend)).denied
    await call("bash", command="git commit --allow-empty -m own")
    assert (await call("bash", command=amend)).ok and (await call("bash", command=amend)).ok
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert (await call("bash", command=amend)).denied
