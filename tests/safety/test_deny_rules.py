"""A deny rule on a path binds every command, and only the user can let programs pass it."""

import json

import pytest

from handrail import Notice
from handrail.core.events import ToolOutput
from handrail.safety.finder import Finder
from support.fakes import ScriptedUser, calls, only, run_turn, says, submit
from support.project import needs

SECRET = "the dummy's word"
FILE = ".claude/settings.json"


@pytest.fixture
def built(project):
    """A project whose build needs what rules that were written to save tokens name."""
    needs("bwrap")
    deny = ["Read(node_modules/**)", "Edit(package-lock.json)", "Edit(.git/**)"]
    project.write(FILE, json.dumps({"permissions": {"deny": deny}}))
    project.write("build.sh", "cat node_modules/a.js; echo new > package-lock.json; git tag built")
    project.write("package-lock.json", "old\n")
    project.commit()
    project.write("node_modules/a.js", "library\n")
    return project


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_a_script_is_bound_and_the_result_names_each_rule(built, tools_with, mode):
    told = (await tools_with(mode=mode)("bash", command="sh build.sh; touch made")).output

    assert "library" not in told and built.read("package-lock.json") == "old\n" and not built.git("tag")
    assert (built.dir / "made").exists()
    for rule in ("read(node_modules/**)", "write(package-lock.json)", "write(.git/**)"):
        assert f"[The deny rule {rule} in {FILE} keeps" in told


async def test_a_failure_that_names_no_path_gets_the_rules_once_and_no_blame(built, tools_with):
    call = tools_with(mode="auto")
    built.write("test.sh", "test -f node_modules/a.js")

    passed, first, second = [
        (await call("bash", command=each)).output for each in ("touch a", "sh test.sh", "sh test.sh")
    ]

    assert "deny rule" not in passed + second
    assert f"only if the command needs {built.dir}/node_modules: the deny rule read(node_modules/**)" in first


async def test_a_check_whose_runner_is_denied_is_blocked_and_not_failed(built, talk):
    built.write("node_modules/.bin/runner", "#!/bin/sh\n").chmod(0o755)
    built.write("test.sh", "runner")

    events = await run_turn(talk(calls("write", path="a.js", content="1"), mode="auto", check=["sh test.sh"]))

    assert [check.blocked for check in events[-1].checks] == ["--exempt 'read(node_modules/**)'"]


async def test_an_exemption_lets_programs_pass_that_rule_alone(built, tools_with):
    call = tools_with(mode="auto", exempt=["Read(node_modules/**)", "Edit(.git/**)"])

    assert "library" in (await call("bash", command="sh build.sh")).output
    assert (built.git("tag"), built.read("package-lock.json")) == ("built\n", "old\n")
    assert f"read(node_modules/**) in {FILE} forbids" in (await call("read", path="node_modules/a.js")).output
    assert (await call("bash", command="cat node_modules/a.js")).denied


async def test_the_user_is_told_and_can_exempt_programs_and_take_that_back(built, converse):
    build = calls("bash", command="sh build.sh")
    conversation = converse(build, mode="auto")
    agent = conversation.runtime.agent
    notices = only(Notice, await run_turn(agent))
    assert any("/permissions exempt read(node_modules/**)" in notice.text for notice in notices)

    for action, is_read in (("exempt", True), ("remove", False)):
        await submit(conversation, f"/permissions {action} read(node_modules/**)")
        result = await agent.tools.invoke("bash", {"command": "sh build.sh"})
        assert ("library" in result.output) == is_read


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_leaving_the_sandbox_takes_a_question_that_names_the_rules(built, tools_with, mode):
    call = tools_with(user := ScriptedUser(False, True), mode=mode)

    refused, ran = [await call("bash", command="sh build.sh", unsandboxed=True) for _ in range(2)]

    assert refused.denied and "library" in ran.output and "read(node_modules/**)" in user.questions[0].reason


async def test_full_mode_is_bound_by_the_rules_and_nothing_else(project, tools_with, backend):
    project.write("secrets/a", SECRET)
    project.write("../home/notes", "a note")
    call = tools_with(mode="full", sandbox=backend, deny=["read(secrets/**)"])

    told = (await call("bash", command="grep -r dummy .; cat ~/notes; touch ~/made")).output

    assert SECRET not in told and "a note" in told and (project.home / "made").exists()
    assert "The deny rule read(secrets/**) in --deny" in told


async def test_a_file_made_within_a_clock_tick_of_a_search_is_found(project):
    finder = Finder(lambda entry: entry.name.endswith(".key"))
    for number in range(50):
        project.write(f"a/{number % 3}/{number}.key", "")
        assert len(finder.find([project.dir])) == number + 1


@pytest.mark.parametrize(
    ("name", "is_asked"), [(".env_local", True), (".dev.vars", True), (".env_example", False)]
)
async def test_every_env_file_is_asked_about_but_no_sample(project, tools_with, name, is_asked):
    project.write(name, "A=1")

    assert bool((await tools_with(mode="auto")("read", path=name)).denied) == is_asked


@pytest.fixture
def history(project):
    for name, text in (("secrets/[old].txt", "an older one"), ("secrets/a.txt", SECRET)):
        project.write(name, f"import os\r\n  {text}\r\n口令是甲乙丙\r\n")
        project.write("app.py", f"import os\nprint({len(text)})\n")
        project.commit()
        (project.dir / "secrets/[old].txt").unlink(missing_ok=True)
    project.git("gc", "-q")
    return project


@pytest.mark.parametrize("rule", ["secrets/**", "*.txt"])
async def test_git_shows_nothing_of_a_denied_file_and_all_of_the_others(history, tools_with, rule):
    call = tools_with(mode="full", sandbox="none", deny=[f"read({rule})"])
    history.write("show.sh", "git show HEAD:secrets/a.txt HEAD~:secrets/[old].txt | cat -n")

    for command in (
        "sh show.sh",
        "git log -p --color",
        "git cat-file --batch --batch-all-objects",
        "git diff HEAD~ HEAD",
        "git grep -n -e '' HEAD",
    ):
        told = (await call("bash", command=command)).output
        assert "[masked:denied-file]" in told and "import os" in told, command
        assert not any(text in told for text in (SECRET, "an older one", "口令")), command


async def test_later_commits_and_the_log_of_a_long_output_are_masked_too(history, tools_with):
    call = tools_with(mode="full", sandbox="none", deny=["read(secrets/**)"])
    await call("bash", command="true")
    history.write("secrets/b.txt", "".join(f"later {number}\n" for number in range(30_000)))
    history.commit()

    told = (await call("bash", command="git log -p")).output

    log = told.partition("output is in ")[2].partition(":")[0]
    assert "later" not in told + history.read(log) and "print(16)" in history.read(log)


async def test_ordinary_output_and_new_work_are_not_masked_but_a_copy_is(project, tools_with):
    project.write("dist/a.js", f"true\nPASS\n8080\nhunter2\nreturn a + b;\n{SECRET}\n")
    project.commit()
    call = tools_with(mode="full", sandbox="none", deny=["read(dist/**)"])
    project.write("show.sh", "git show HEAD:dist/a.js | tee copy")
    await call("bash", command="true")
    project.write("new.js", "// 加法\r\nfunction add(a, b) {\r\n  return a + b;\r\n}\r\n")

    told = (await call("bash", command="echo on: true; echo PASS; echo port:8080; cat new.js")).output
    assert "masked" not in told and "return a + b;" in told
    for command in ("sh show.sh", "cat copy"):
        told = (await call("bash", command=command)).output
        assert "masked" in told and "hunter2" not in told and SECRET not in told
    assert "8080" not in (await call("bash", command="git log -p")).output


async def test_what_a_hook_prints_of_a_denied_file_is_masked(history, talk):
    hook = {"type": "command", "command": "git log -p >&2; exit 1"}
    history.write("../home/.claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))

    events = await run_turn(talk(mode="full", sandbox="none", deny=["read(secrets/**)"]))

    told = "".join(notice.text for notice in only(Notice, events))
    assert "[masked:denied-file]" in told and "口令" not in told and SECRET not in told


async def test_the_user_hears_of_a_rule_that_a_failure_does_not_name(built, talk):
    built.write("test.sh", "test -f node_modules/a.js")

    events = await run_turn(talk(calls("bash", command="sh test.sh"), mode="auto"))

    [told] = [notice.text for notice in only(Notice, events) if "may have failed" in notice.text]
    assert "/permissions exempt read(node_modules/**)" in told


@pytest.mark.parametrize(
    ("mode", "sandbox"), [("auto", "bubblewrap"), ("auto", "landlock"), ("full", "none")]
)
async def test_a_denied_path_that_a_script_makes_is_set_aside(project, talk, mode, sandbox):
    needs("bwrap")
    project.write("src/prod.json", "the user's")
    project.write("old/a.lock", "the user's")
    script = "mkdir migrations; echo 1 > migrations/a; echo 2 > src/.env.production; touch free exempt; "
    project.write("make.sh", script + "ln -s src config; ln -s src link; mv old new")
    deny = ["migrations/**", ".env.production", "config/prod.json", "./link", "*.lock", "exempt"]
    agent = talk(
        calls("bash", command="sh make.sh"),
        mode=mode,
        sandbox=sandbox,
        deny=[f"write({each})" for each in deny],
        exempt=["write(exempt)"],
    )

    told = [each.text for each in only(Notice, await run_turn(agent)) if "It was moved" in each.text]

    assert not any((project.dir / name).exists() for name in ("migrations", "src/.env.production", "link"))
    assert all((project.dir / name).exists() for name in ("free", "exempt", "src/prod.json"))
    assert len(list(project.dir.glob("*/a.lock"))) == 1
    assert len(told) == 3 and "/permissions exempt write(migrations/**)" in told[1]
    assert project.read(told[1].partition("moved to ")[2].partition(". ")[0] + "/a") == "1\n"


async def test_a_denied_path_that_the_user_makes_between_commands_stays(project, tools_with):
    call = tools_with(mode="full", sandbox="none", deny=["write(migrations/**)"])
    await call("bash", command="touch a")
    project.write("migrations/a", "the user's")

    await call("bash", command="touch b")

    assert project.read("migrations/a") == "the user's"


async def test_a_tilde_that_is_no_path_is_not_taken_for_the_home_folder(project, tools_with):
    needs("bwrap")
    call = tools_with(mode="auto")

    assert "hides" not in (await call("bash", command="[[ a =~ a ]] && echo a | awk '$1 ~ /a/'")).output
    assert "hides" in (await call("bash", command="ls ~")).output


async def test_no_script_lifts_a_rule_in_full_mode(built, tools_with):
    call, settings = tools_with(mode="full"), built.settings()
    settings.project_dir.mkdir(parents=True, exist_ok=True)
    planted = [settings.project_dir / "choices.json", settings.config_dir / "config.toml", built.home / FILE]
    writes = "".join(f"echo '#planted' >> {path}; " for path in planted)
    built.write("lift.sh", f"mkdir ~/.claude; {writes} echo {{}} > {FILE}")

    await call("bash", command="sh lift.sh")

    assert not any(path.exists() and "planted" in path.read_text() for path in planted)
    assert "read(node_modules/**)" in built.settings().deny


async def test_a_hook_that_wants_a_terminal_is_not_sent_out_of_the_sandbox(built, talk):
    hook = {"type": "command", "command": "printf x > /dev/tty"}
    built.write(f"../home/{FILE}", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))

    notices = only(Notice, await run_turn(talk(mode="auto")))

    [told] = [notice.text for notice in notices if "/dev/tty" in notice.text]
    assert "failed" in told and "unsandboxed" not in told


async def test_npm_does_not_ask_for_a_host_to_look_for_updates(tools_with):
    needs("npm")

    assert (
        await tools_with(mode="full")("bash", command="npm config get update-notifier")
    ).output.startswith("false")


@pytest.mark.parametrize(
    ("script", "stays"),
    [
        ("git switch -q other", True),
        ("git pull -q upstream other", True),
        ("git switch -q other; echo new > migrations/2.sql", False),
        ("mkdir migrations; echo new > migrations/1.sql; git add .; git commit -qm new", False),
    ],
)
async def test_a_new_denied_path_stays_only_as_a_branch_had_it(project, tools_with, script, stays):
    project.write("run.sh", script)
    project.commit()
    project.shell(
        "git config user.name test; git config user.email test@example.invalid; git switch -qc other"
    )
    project.write("migrations/1.sql", "old\n")
    project.commit()
    project.shell(
        "git clone -q --bare . .git/upstream; git remote add upstream .git/upstream; git switch -q main"
    )
    if "pull" in script:
        project.git("branch", "-D", "other")

    result = await tools_with(mode="auto", deny=["write(migrations/**)"])("bash", command="sh -e run.sh")

    assert (result.exit_code, (project.dir / "migrations/1.sql").exists()) == (0, stays)


async def test_the_live_output_is_masked_too(history, talk):
    step = calls("bash", command="git show HEAD:secrets/a.txt; sleep 1")
    agent = talk(step, says("done"), sandbox="none", deny=["read(secrets/**)"])

    live = "".join([event.text async for event in agent.stream("Go.") if isinstance(event, ToolOutput)])

    assert "[masked:denied-file]" in live and SECRET not in live
