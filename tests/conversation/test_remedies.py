import pytest

from handrail import Answer, Conversation, Failed, ToolResult, TurnResult
from handrail.conversation.remedies import command_for, is_in_force, remedies_in
from handrail.conversation.updates import Shown
from handrail.core.advice import Remedy
from handrail.settings.temporary import move_contents
from handrail.text.remedies import flags
from support.fakes import calls, only, says, submit
from support.project import SERVE, needs


async def yes(question):
    return Answer(True)


async def no(question):
    return Answer(False)


async def test_each_remedy_of_a_denial_is_a_command_that_lets_the_call_through(project, converse):
    project.write(".env", "A=1\n")
    step = calls("read", path=".env")
    conversation = converse(step, says("No."), step, says("Yes."), mode="auto")
    (denial,) = only(TurnResult, await submit(conversation, "Read."))[0].denied
    (remedy,) = remedies_in(denial)
    assert denial.remedy == f"--allow 'read({project.dir}/.env)'"
    assert not is_in_force(remedy, conversation.settings, "auto")

    await submit(conversation, command_for(remedy))

    assert is_in_force(remedy, conversation.settings, "auto")
    assert not only(TurnResult, await submit(conversation, "Again."))[0].denied


@pytest.mark.parametrize(
    ("remedy", "flag"),
    [
        (Remedy("host_ports", "5432"), "--host-port 5432"),
        (Remedy("network", "true"), "--network"),
        (Remedy("read_dirs", "~"), "--read-dir ~"),
        (Remedy("max_steps", "200"), "--max-steps 200"),
        (Remedy("check_timeout", "1200"), "--check-timeout 1200"),
        (Remedy("protocol", "text"), "--protocol text"),
        (Remedy("check", "make Test"), "--check 'make Test'"),
    ],
)
async def test_set_puts_a_remedy_in_force_and_keeps_the_conversation(converse, remedy, flag):
    conversation = converse(says("One."), mode="auto")
    await submit(conversation, "/mode ask")
    await submit(conversation, "Hello.")
    assert flags([remedy]) == flag and not is_in_force(remedy, conversation.settings, "ask")

    assert not only(Failed, await submit(conversation, command_for(remedy)))

    assert is_in_force(remedy, conversation.settings, "ask")
    assert conversation.state.mode == "ask" and conversation.runtime.agent.messages[-1].text == "One."


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("/set", "Write /set NAME VALUE"),
        ("/set sandbox none", "Write /set NAME VALUE"),
        ("/set max_steps many", "max_steps is wrong"),
        ("/set add_dirs missing", "is not a folder"),
        ("/permissions allow host(a b)", "not a rule"),
        ("/permissions allow npm", "write bash(npm *)"),
        ("/permissions allow bash()", "the brackets are empty"),
        ("/permissions allow write(*.{js,ts})", "one rule for each pattern"),
        ("/permissions allow fetch(domain:a.invalid)", "write the host alone"),
    ],
)
async def test_a_mistake_is_named_and_changes_nothing(converse, line, words):
    conversation = converse()
    before = conversation.settings

    (failure,) = only(Failed, await submit(conversation, line))

    assert words in str(failure.error) and conversation.settings is before
    assert not conversation.runtime.workspace.gate.decider.allow


@pytest.mark.parametrize("rule", ["Bash", "list_*", "network", "mcp__db__query", "read({dir}/a，b\\*)"])
async def test_a_rule_that_can_match_is_allowed(project, converse, rule):
    project.write("a，b*", "")
    conversation, rule = converse(), rule.format(dir=project.dir)

    await submit(conversation, f"/permissions allow {rule}")

    assert conversation.runtime.workspace.gate.decider.allow.texts == [rule]


async def test_set_and_trust_change_nothing_after_a_no(project, converse):
    project.write(".handrail.toml", "max_steps = 7\n")
    conversation = converse(calls("bash", command=SERVE), says("Serving."), user=no)
    await submit(conversation, "Serve.")

    await submit(conversation, "/set network on")
    await submit(conversation, "/trust")

    assert not conversation.settings.network and project.settings().untrusted
    assert conversation.state.jobs[0].exit_code is None


async def test_trust_brings_in_the_projects_settings_and_keeps_what_was_set(project, converse):
    project.write(".handrail.toml", 'max_steps = 7\ncheck_timeout = 3\nmode = "ask"\n')
    conversation = converse(user=yes, mode=None)
    await submit(conversation, "/set check_timeout 9")

    await submit(conversation, "/trust")

    settings = conversation.settings
    assert (settings.max_steps, settings.check_timeout, conversation.state.mode) == (7, 9, "ask")
    assert not settings.untrusted


@pytest.mark.parametrize("name", [" ", "a\n", "it's", '"b"', "my \u3000"])
async def test_a_folders_remedy_opens_that_folder_and_no_other(project, converse, name):
    (folder := project.root / "out" / name).mkdir(parents=True)
    conversation = converse()

    await submit(conversation, command_for(Remedy("add_dirs", str(folder))))

    assert conversation.settings.add_dirs == (folder,)


@pytest.mark.parametrize(
    ("argument", "name", "value"),
    [
        ("max_steps=5", "max_steps", 5),
        ("Max_Steps = 5", "max_steps", 5),
        ("--host-port 5432", "host_ports", (5432,)),
        ('check "npm test"', "check", ("npm test",)),
        ('check "a" && "b"', "check", ('"a" && "b"',)),
        ("check off", "check", ()),
    ],
)
async def test_set_takes_a_setting_as_it_is_written_in_a_file_or_as_a_flag(converse, argument, name, value):
    conversation = converse(check="true")

    await submit(conversation, f"/set {argument}")

    assert getattr(conversation.settings, name) == value


async def test_set_keeps_the_temporary_files_and_the_hosts_that_were_allowed(converse):
    needs("bwrap")
    steps = calls("bash", command="echo kept > /tmp/a"), says("Saved."), calls("bash", command="cat /tmp/a")
    conversation = converse(*steps, says("Read."), mode="auto")
    await submit(conversation, "Save.")
    conversation.runtime.workspace.gate.decider.allow.add(["host(pkg.invalid)"])

    await submit(conversation, "/set max_steps 200")

    assert only(ToolResult, await submit(conversation, "Read."))[0].output.startswith("kept")
    assert conversation.runtime.workspace.gate.decider.allow.texts == ["host(pkg.invalid)"]


def test_a_link_in_the_place_of_the_temporary_folder_is_not_followed(project):
    project.write("mine", "x")
    (link := project.root / "tmp").symlink_to(project.dir)

    move_contents(link, project.home)

    assert project.read("mine") == "x"


@pytest.mark.parametrize("line", ["/clear", "/fork", "/resume {first}"])
async def test_what_was_set_does_not_follow_into_another_conversation(converse, line):
    conversation = converse(says("One."), says("Two."), mode="auto")
    await submit(conversation, "One.")
    first = conversation.id
    await submit(conversation, "/clear")
    await submit(conversation, "Two.")
    await submit(conversation, "/set network on")

    assert not only(Failed, await submit(conversation, line.format(first=first)))

    assert not conversation.settings.network and not conversation.picks.changed


@pytest.mark.parametrize(
    ("flags", "max_steps", "max_tokens", "lapsed"),
    [
        ({}, 7, 900, "network, add_dirs, check"),
        ({"max_steps": 50, "model": "other"}, 50, None, "max_tokens, network, add_dirs, check"),
    ],
)
async def test_a_new_run_keeps_what_was_set_but_for_widenings_and_names_those_once(
    project, server, converse, flags, max_steps, max_tokens, lapsed
):
    project.env["HANDRAIL_CHECK"] = "true"
    async with Conversation(project.settings()) as first:
        lines = ("max_steps 7", "max_tokens 900", "network on", f"add_dirs {project.home}", "check off")
        await submit(first, "Hello.", *(f"/set {line}" for line in lines))
        assert first.settings.network

    async with Conversation(project.settings(**flags), resume="") as second:
        settings = second.settings
    async with Conversation(project.settings(**flags), resume="") as third:
        assert not any("/set" in warning.text for warning in third.warnings)

    assert (settings.max_steps, settings.max_tokens) == (max_steps, max_tokens)
    assert (settings.network, settings.add_dirs, settings.check) == (False, (), ("true",))
    assert second.warnings[-1].text == f"What /set changed no longer holds for: {lapsed}."


async def test_a_raised_limit_lapses_and_a_limit_on_cost_keeps_its_price(project, server):
    async with Conversation(project.settings()) as first:
        await submit(first, "Hello.", "/set max_steps 500", "/set price 1,2", "/set max_cost 3", "/fork")

    async with Conversation(project.settings(), resume=first.id, fork=True) as second:
        settings = second.settings

    assert (settings.max_steps, settings.max_cost, settings.price.output) == (100, 3, 2)


async def test_a_refused_setting_leaves_the_picked_model_and_the_limits_alone(project, server):
    async with Conversation(project.settings(price="1,1")) as conversation:
        await submit(conversation, "/model unpriced")

        (failure,) = only(Failed, await submit(conversation, "/set max_cost 3"))

        assert "needs the price" in str(failure.error)
        assert (conversation.state.model, conversation.settings.max_cost) == ("unpriced", None)


async def test_a_setting_of_the_model_stops_no_job(project, server):
    server.play(calls("bash", command=SERVE), says("Serving."))
    async with Conversation(project.settings(mode="full")) as conversation:
        await submit(conversation, "Serve.")

        await submit(conversation, "/set max_tokens 900", "Again.")

        assert conversation.state.jobs[0].exit_code is None and not conversation.started.picked_model
    assert 900 in server.requests[-1].body.values()


async def test_a_limit_and_a_check_hold_beside_a_running_job(project, server):
    write = calls("write", path="a", content="a")
    server.play(calls("bash", command=SERVE), says("Serving."), write, says("Written."), write)
    async with Conversation(project.settings(mode="full", check="true")) as conversation:
        await submit(conversation, "Serve.")

        updates = await submit(conversation, "/set check test -e a", "Write.", "/set max_steps 1", "Again.")

        checked, stopped = only(TurnResult, updates)
        assert [check.command for check in checked.checks] == ["test -e a"] and stopped.status == "limit"
        assert conversation.state.jobs[0].exit_code is None


async def test_a_check_that_was_set_follows_into_a_worktree_and_back(project, converse):
    conversation = converse()
    await submit(conversation, "/worktree side", f"/set check {project.dir}/test")
    assert conversation.settings.check == (f"{conversation.settings.workdir}/test",)

    await submit(conversation, "/worktree leave")

    assert conversation.settings.check == (f"{project.dir}/test",)


async def test_what_was_set_outlasts_a_change_of_model_but_for_the_price(project, server, converse):
    conversation = converse()
    for line in ("/set max_steps 7", "/set price 1,2", "/set max_cost 3"):
        await submit(conversation, line)
    (failure,) = only(Failed, await submit(conversation, "/model other"))
    assert not remedies_in(failure)

    conversation = converse()
    for line in ("/set max_steps 7", "/model other", "/set price 1,2", "/model scripted"):
        await submit(conversation, line)

    assert (conversation.settings.max_steps, conversation.settings.price) == (7, None)


async def test_trust_shows_the_commands_that_it_would_accept_and_asks_only_if_there_are_any(
    project, converse
):
    asked = []

    async def user(question):
        asked.append(question.detail)
        return Answer(True)

    project.write(".claude/commands/ship.md", "State: !`git status`\n")
    conversation = converse(user=user)

    await submit(conversation, "/trust")
    await submit(conversation, "/trust")

    assert asked == ["/ship: !git status"]


def test_trust_with_nobody_to_ask_fails_and_says_how(project, server):
    project.write(".handrail.toml", "max_steps = 7\n")

    run = project.handrail("/trust")

    assert run.code == 2 and "nobody is here" in run.stderr and project.settings().untrusted


async def test_recheck_runs_a_check_whose_result_is_remembered(project, converse):
    conversation = converse(check=f"test -e {project.root}/is-up")
    assert not only(Shown, await submit(conversation, "/recheck"))[0].checks[0].passed
    (project.root / "is-up").touch()

    assert only(Shown, await submit(conversation, "/recheck"))[0].checks[0].passed


def test_recheck_exits_as_a_turn_with_that_check_would(project, server):
    assert [project.handrail("--check", check, "/recheck").code for check in ("true", "false")] == [0, 4]


async def test_a_rule_is_removed_as_it_was_allowed_in_quotes(converse):
    conversation = converse()
    await submit(conversation, "/permissions allow 'bash(ls)'")

    assert not only(Failed, await submit(conversation, "/permissions remove 'bash(ls)'"))


def test_a_run_in_full_mode_does_not_erase_a_careful_one(project, server):
    project.handrail("--mode", "read-only", "Look.")
    project.handrail("-c", "--mode", "full", "Go.")

    assert project.handrail("-c", "--json", "Go on.").events("start")[-1]["mode"] == "read-only"


@pytest.mark.parametrize("setting", ["price 0,0", "check true"])
def test_what_would_void_a_limit_or_the_chosen_check_lapses(project, server, setting):
    project.env |= {"HANDRAIL_MAX_COST": "0.5", "HANDRAIL_PRICE": "1,1"}
    project.handrail("Look.")
    project.handrail("-c", "/check false")
    project.handrail("-c", f"/set {setting}")

    assert f"no longer holds for: {setting.split()[0]}" in project.handrail("-c", "Go on.").stderr


async def test_a_limit_that_a_flag_overrules_comes_back_at_the_next_resume(project, server):
    async with Conversation(project.settings(price="1,1")) as first:
        await submit(first, "Hello.", "/set max_cost 1")
    async with Conversation(project.settings(price="1,1", max_cost=5), resume=first.id) as second:
        await submit(second, "/set check_timeout 9", "/effort high", "More.")
    async with Conversation(project.settings(price="1,1"), resume=first.id) as third:
        limits = second.settings.max_cost, third.settings.max_cost

    assert (limits, second.warnings, third.warnings) == ((5, 1), [], [])


async def test_a_limit_on_cost_can_be_turned_off_until_the_conversation_is_resumed(project, server):
    server.play(calls("glob", pattern="*"), says("Done."))
    settings = project.settings(price="1000000,1000000", max_cost=0.01)
    async with Conversation(settings) as first:
        updates = await submit(first, "/set max_cost OFF", "Look.")
    async with Conversation(settings, resume=first.id) as second:
        limit = second.settings.max_cost

    assert (only(TurnResult, updates)[0].status, limit) == ("done", 0.01)


async def test_a_check_that_holds_a_password_lapses_and_is_never_run_with_the_mask(project, server):
    async with Conversation(project.settings()) as first:
        await submit(first, "Hello.", "/set check DB=postgres://app:Hunter2x9@localhost/t true")

    async with Conversation(project.settings(), resume=first.id) as second:
        assert (second.settings.check, second.warnings[-1].text) == (
            (),
            "What /set changed no longer holds for: check.",
        )
