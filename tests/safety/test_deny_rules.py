"""A deny rule on a path binds every command, and only the user can let programs pass it."""

import json

import pytest

from handrail import Notice
from handrail.safety.finder import Finder
from support.fakes import ScriptedUser, calls, only, run_turn, submit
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
