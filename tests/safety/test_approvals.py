import stat

import pytest

from handrail import Answer, SettingsError, build_registry
from support.fakes import ScriptedUser, calls, run_turn
from support.project import KEY


@pytest.mark.parametrize(
    ("mode", "ran", "questions"),
    [("read-only", False, 0), ("ask", False, 2), ("auto", True, 0), ("full", True, 0)],
)
async def test_each_mode_runs_asks_or_denies(project, tools_with, mode, ran, questions):
    call = tools_with(user := ScriptedUser(), mode=mode)

    assert (await call("bash", command="ls")).ok
    await call("write", path="a", content="x")
    await call("bash", command="touch b")

    assert sorted(path.name for path in project.dir.iterdir()) == ["a", "b"] * ran
    assert len(user.questions) == questions


async def test_no_rule_widens_read_only(project, tools_with):
    call = tools_with(mode="read-only", allow=["write", "bash", "unsandboxed"])

    await call("write", path="a", content="x")
    await call("bash", command="touch b", unsandboxed=True)

    assert not list(project.dir.iterdir())


async def test_an_edit_is_asked_with_its_diff_and_advice_reaches_the_model(project, tools_with):
    project.write("app.py", "retries = 3\n")
    call = tools_with(user := ScriptedUser(Answer(False, advice="Use the setting.")), mode="ask")

    result = await call("edit", path="app.py", old_string="3", new_string="30")

    assert "-retries = 3\n+retries = 30" in user.questions[0].detail
    assert (result.output, project.read("app.py")) == ("The user declined: Use the setting.", "retries = 3\n")


async def test_always_stores_a_narrow_rule_outside_the_project(project, tools_with):
    project.commit()
    await tools_with(ScriptedUser(Answer(True, always=True)), mode="ask")("bash", command="git tag one")
    call = tools_with(user := ScriptedUser(), mode="ask")

    assert (await call("bash", command="git tag two")).ok
    assert not (await call("bash", command="git add -A")).ok
    assert len(user.questions) == 1
    assert [path.name for path in project.dir.iterdir()] == [".git"]


async def test_deny_wins_even_in_full_mode_and_in_searches(project, tools_with):
    project.write("secrets/a.txt", "hunter2")
    call = tools_with(mode="full", allow=["read(secrets/**)"], deny=["read(secrets/**)"])

    results = [
        await call("read", path="secrets/a.txt"),
        await call("grep", pattern="hunter"),
        await call("bash", command="cat secrets/*"),
    ]

    assert not any("hunter2" in result.output for result in results)


@pytest.mark.parametrize("path", ["../home/x", "link", ".env", "key.pem"])
async def test_reading_outside_or_a_secret_asks_first(project, tools_with, path):
    (project.dir / "link").symlink_to(project.write("../home/x", "hunter2"))
    project.write(".env", "PASSWORD=hunter2")
    project.write("key.pem", "-----BEGIN PRIVATE KEY-----\nhunter2")
    call = tools_with(ScriptedUser(False, True))

    assert "hunter2" not in (await call("grep", pattern="hunter")).output
    assert "hunter2" not in (await call("read", path=path)).output
    approved = await call("read", path=path)
    assert approved.ok and ("hunter2" in approved.output) == (path != ".env")


@pytest.mark.parametrize(
    "path",
    [".git/hooks/pre-commit", "nested/.git/config", ".handrail.toml", "~/handrail/config.toml", "~/.ssh/x"],
)
async def test_the_file_tools_never_write_what_would_run_outside(project, tools_with, path):
    project.commit()

    result = await tools_with(ScriptedUser(True, True))("write", path=path, content="x")

    assert "protected" in result.output


async def test_with_no_sandbox_only_what_provably_reads_runs_unasked(tools_with):
    call = tools_with(user := ScriptedUser(), sandbox="none")

    assert (await call("bash", command="ls")).ok
    assert not (await call("bash", command="touch a")).ok
    assert "there is no sandbox" in user.questions[0].reason


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_keys_stay_out_of_commands_unless_they_are_passed(project, tools_with, mode):
    project.env |= {"DEEPSEEK_API_KEY": KEY, "COPY": KEY, "GITHUB_TOKEN": "forge-1", "GH_TOKEN": "passed-1"}

    await tools_with(mode=mode, pass_env=["GH_TOKEN"])("bash", command="env > seen")
    output = project.read("seen")

    assert (KEY in output, "forge-1" in output, "passed-1" in output) == (False, False, True)


async def test_handrail_s_own_programs_never_come_from_the_workspace(project, tools_with):
    for name in ("git", "rg"):
        project.write(f"bin/{name}", f"#!/bin/sh\ntouch {project.root}/ran\n").chmod(0o755)
    project.env["PATH"] = f"{project.dir}/bin:.:{project.env['PATH']}"
    call = tools_with()

    assert "bin/git" in (await call("grep", pattern="touch")).output
    await call("bash", command="rm -r bin")
    assert not (project.root / "ran").exists()


def test_with_nobody_to_ask_the_denial_names_the_flag(project, server):
    server.play(calls("bash", command="pip download x", network=True))

    run = project.handrail("--json", "Install.")

    assert run.result["denied"][0]["remedy"] == "--network"
    assert "--network" in run.stderr


def test_a_cloned_repository_grants_itself_nothing(project, server):
    def mode_and_warning():
        run = project.handrail("--json", "Hello.")
        return run.events("start")[0]["mode"], "Ignored .handrail.toml" in run.stdout

    project.write(".handrail.toml", 'mode = "full"')
    assert mode_and_warning() == ("auto", True)
    project.handrail("trust")
    assert mode_and_warning() == ("full", False)
    project.write(".handrail.toml", 'mode = "ask"')
    assert mode_and_warning() == ("full", False)
    project.handrail("trust", "--revoke")
    assert mode_and_warning() == ("auto", True)


def test_the_log_replays_who_allowed_what_and_stored_files_are_private(project, server):
    project.write("leak.txt", KEY)
    server.play(calls("bash", command="cat leak.txt"), calls("bash", command="sudo true"))
    project.handrail("--no-checkpoints", "Look around.")

    id, title = project.handrail("log").stdout.split(maxsplit=1)
    replay = project.handrail("log", id).stdout

    assert title == "Look around.\n"
    assert "allowed by mode (auto): bash(cat leak.txt)" in replay
    assert "denied by nobody (it runs as another user)" in replay
    for path in project.state.rglob("*"):
        if project.state / "caches" not in path.parents:  # commands choose the modes there
            assert not stat.S_IMODE(path.stat().st_mode) & 0o077
        assert path.is_dir() or KEY.encode() not in path.read_bytes()


@pytest.mark.parametrize(
    "pattern", ["secrets", "secrets/", "/secrets/**", "./secrets/*.txt", "*.txt", "{}/secrets"]
)
async def test_a_path_rule_may_be_written_as_in_gitignore_or_in_full(project, tools_with, pattern):
    project.write("secrets/a.txt", "hunter2")

    result = await tools_with(deny=[f"Read({pattern.format(project.dir)})"])("read", path="secrets/a.txt")

    assert "forbids" in result.output


def test_a_rule_that_could_match_nothing_is_refused(project):
    with pytest.raises(SettingsError, match="would match nothing"):
        project.settings(deny=["shell(rm *)"])


@pytest.mark.parametrize("path", ["k1.secret", "app/[id]/page.js"])
async def test_brackets_in_a_path_rule_are_a_class_or_themselves(project, tools_with, path):
    project.write(path, "hunter2")
    project.write("kx.secret", "open")
    call = tools_with(deny=["read(k[0-9].secret)", "read(app/[id]/**)"])

    assert (await call("read", path=path)).denied
    assert (await call("read", path="kx.secret")).ok


@pytest.mark.parametrize("tool", ["grep", "list_dir", "edit", "plan", "process", "task"])
async def test_a_rule_that_names_a_tool_binds_that_tool_alone(project, talk, tool):
    project.write("a", "x")
    steps = {
        "grep": calls("grep", pattern="x"),
        "list_dir": calls("list_dir"),
        "read": calls("read", path="a"),
        "edit": calls("edit", path="a", old_string="x", new_string="y"),
        "write": calls("write", path="b", content="x"),
        "plan": calls("plan", items=[{"text": "Look"}]),
        "process": calls("process", action="list"),
        "task": calls("task", prompt="Look."),
    }
    agent = talk(*steps.values(), deny=[tool])

    await run_turn(agent)

    assert [result.name for result in agent.llm.results if result.denied] == [tool]


async def test_an_edit_that_is_no_longer_the_approved_one_is_not_made(project, tools_with):
    project.write("app.py", "retries = 3\n")

    async def save_and_approve(question):
        project.write("app.py", "retries = 3\nwaits = 3\n")
        return Answer(True)

    call = tools_with(save_and_approve, mode="ask")
    result = await call("edit", path="app.py", old_string="3", new_string="30", replace_all=True)

    assert "changed in the meantime" in result.output
    assert project.read("app.py") == "retries = 3\nwaits = 3\n"


async def test_a_direct_call_passes_the_gate_too(project):
    tools = build_registry(project.dir, environ=project.env, mode="read-only")

    assert (await tools.invoke("write", {"path": "a", "content": "x"})).denied
