import pytest

from handrail import Answer, Failed, TurnResult
from handrail.conversation.remedies import command_for, is_in_force, remedies_in
from handrail.core.advice import Remedy
from handrail.text.remedies import flags
from support.fakes import calls, only, says, submit
from support.project import SERVE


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
    ],
)
async def test_a_mistake_is_named_and_changes_nothing(converse, line, words):
    conversation = converse()
    before = conversation.settings

    (failure,) = only(Failed, await submit(conversation, line))

    assert words in str(failure.error) and conversation.settings is before


async def test_set_and_trust_change_nothing_after_a_no(project, converse):
    project.write(".handrail.toml", "max_steps = 7\n")
    conversation = converse(calls("bash", command=SERVE), says("Serving."), user=no)
    await submit(conversation, "Serve.")

    await submit(conversation, "/set max_steps 5")
    await submit(conversation, "/trust")

    assert conversation.settings.max_steps == 100 and project.settings().untrusted
    assert conversation.state.jobs[0].exit_code is None


async def test_trust_brings_in_the_projects_settings_and_keeps_what_was_set(project, converse):
    async def yes(question):
        return Answer(True)

    project.write(".handrail.toml", 'max_steps = 7\ncheck_timeout = 3\nmode = "ask"\n')
    conversation = converse(user=yes, mode=None)
    await submit(conversation, "/set check_timeout 9")

    await submit(conversation, "/trust")

    settings = conversation.settings
    assert (settings.max_steps, settings.check_timeout, conversation.state.mode) == (7, 9, "ask")
    assert not settings.untrusted
