import pytest

from handrail import Answer, Conversation, Failed, Shown
from handrail.conversation.models import offered_models
from handrail.conversation.updates import Copied, Menu
from handrail.text.lines import joined
from support.fakes import ScriptedUser, calls, only, says, submit
from support.model_server import PROTOCOLS, ModelServer
from support.project import KEY


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_model_menu_has_what_the_provider_lists(project, server, protocol):
    project.connect(server.url(protocol), protocol)
    server.models = ["qwen-max", "text-embedding-3", "two words", "Qwen-Coder"]
    async with Conversation(project.settings(), None) as conversation:
        (menu,) = only(Menu, await submit(conversation, "/model"))

    assert [option.label for option in menu.options] == ["scripted", "Qwen-Coder", "qwen-max"]
    assert [option.command for option in menu.matching("CODER qw")] == ["/model Qwen-Coder"]
    assert [option.command for option in menu.matching("unlisted")] == ["/model unlisted"]


async def test_a_key_goes_only_to_its_own_provider_s_list(project, server):
    with ModelServer() as own:
        own.models = ["mine"]
        settings = project.settings(providers={"lab": {"base_url": own.url()}}, headers={"x-key": KEY})
        async with Conversation(settings) as conversation:
            assert await offered_models(conversation) == ["scripted", "lab/mine"]

    assert KEY in str(server.listings) and KEY not in str(own.listings)


async def test_the_effort_outlasts_a_new_model_a_clear_and_a_resume(project, server):
    async with Conversation(project.settings()) as conversation:
        for line in ("/effort HIGH", "1", "/model other", "2", "/clear", "3"):
            await submit(conversation, line)
    async with Conversation(project.settings(), resume="") as conversation:
        for line in ("4", "/effort default", "5"):
            await submit(conversation, line)

    assert [request.body.get("reasoning_effort") for request in server.requests] == [*["high"] * 4, None]


async def test_a_removed_rule_is_asked_about_again_and_a_file_s_rule_stays(project, converse):
    project.write(".handrail.toml", 'deny = ["read(private/**)"]\n')
    user = ScriptedUser(Answer(True, always=True))
    steps = [step for _ in range(2) for step in (calls("bash", command="touch a"), says("done"))]
    conversation = converse(*steps, user=user, mode="ask")
    await submit(conversation, "Go.")

    shown, menu = await submit(conversation, "/permissions")
    await submit(conversation, menu.options[0].command, "Again.")
    (failed,) = await submit(conversation, "/permissions remove read(private/**)")

    assert joined(shown.lines).split("\n") == [
        "deny   read(private/**)  (.handrail.toml)",
        f"allow  {user.questions[0].always}  (always, in this project)",
    ]
    assert len(user.questions) == 2 and "comes from .handrail.toml" in str(failed.error)
    assert "allow" not in joined(only(Shown, await submit(converse(), "/permissions"))[0].lines)


async def test_copy_gives_the_answer_or_its_last_code_block(converse):
    answer = (
        "With ghp_" + "a1B2c3" * 6 + " run:\n\n```sh\nfirst\n```\n\n1. Then\n   ```\n   make 测试\n   ```"
    )
    conversation = converse(says(answer))
    assert only(Failed, await submit(conversation, "/copy"))
    await submit(conversation, "How?")

    assert await submit(conversation, "/copy", "/copy code") == [Copied(answer), Copied("make 测试")]


async def test_compact_tells_the_summary_what_to_focus_on(converse):
    conversation = converse(says("word " * 5000), says("Short."), says("A summary."))
    await submit(conversation, "First.")

    await submit(conversation, "Second.", "/compact the failing test")

    assert conversation.runtime.agent.llm.system.endswith("concentrate on this: the failing test")


async def test_a_removed_rule_ends_in_every_open_conversation(converse):
    user = ScriptedUser(Answer(True, always=True), False)
    steps = [step for _ in range(3) for step in (calls("bash", command="touch a"), says("done"))]
    conversation, other = converse(*steps, user=user, mode="ask"), converse()
    await submit(conversation, "Go.")
    await submit(conversation, "And again.")
    assert len(user.questions) == 1

    await submit(other, f"/permissions remove {user.questions[0].always}")
    await submit(conversation, "Once more.")

    assert len(user.questions) == 2
