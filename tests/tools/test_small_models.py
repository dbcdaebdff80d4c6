import json

from handrail.tools.small_models import DO_IT
from support.fakes import calls, run_turn, says


async def test_the_prompt_and_tools_are_small_and_the_folder_is_listed(project, talk):
    project.write("calc.py", "")
    project.write("secrets/a", "")
    agent = talk(prompt_size="compact", deny=["read(secrets)"])

    await run_turn(agent)

    assert len(agent.llm.system + json.dumps(agent.llm.tools)) < 2500
    assert agent.llm.notes[0].endswith("It holds: calc.py")


async def test_a_blind_or_broken_edit_changes_nothing_and_is_asked_for_again(project, talk):
    project.write("a.py", "x = 1\n")
    broken = calls("edit", path="a.py", old_string="x", new_string="2")
    agent = talk(broken, broken, says("You must fix it."), prompt_size="compact")

    result = (await run_turn(agent))[-1]

    blind, refused = (result.output for result in agent.llm.results)
    assert "It holds:\nx = 1" in blind and "syntax error" in refused
    assert (result.status, agent.llm.notes.count(DO_IT), project.read("a.py")) == ("done", 2, "x = 1\n")


async def test_a_promise_is_nudged_but_a_denial_is_left_to_stand(talk):
    promising = talk(says("I will edit it."), prompt_size="compact")
    denied = talk(calls("write", path="a", content=""), prompt_size="compact", mode="read-only")

    assert [(await run_turn(agent))[-1].steps for agent in (promising, denied)] == [2, 2]
    assert DO_IT in promising.llm.notes and DO_IT not in denied.llm.notes


async def test_an_answer_after_a_search_that_found_nothing_is_left_to_stand(talk):
    agent = talk(calls("bash", command="grep -r x ."), says("There is none."), prompt_size="compact")

    assert (await run_turn(agent))[-1].answer == "There is none."
