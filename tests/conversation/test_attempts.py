import asyncio
import json
import signal
import time

import pytest

from handrail import Answer, AssistantMessage, Conversation, Failed, Notice, Shown, TurnResult, Usage
from handrail.conversation.resuming import LATEST
from handrail.core.approval import nobody
from handrail.core.errors import SettingsError
from support.fakes import ScriptedUser, calls, only, says, submit
from support.model_server import Fails, Stalls
from support.project import wait_until
from support.terminal import Terminal

RIGHT = "grep -q right value"
UNITTEST = "python3 -B -m unittest"


def a_test(name, claim):
    return f"import unittest, shop\nclass T(unittest.TestCase):\n    def test_{name}(self): assert {claim}\n"


class Models:
    """Each model's name has its own steps. A string is a command; after the last step it says who it is."""

    def __init__(self, server, verdict="no idea", **steps):
        self.verdict, self.names, self.judged = verdict, list(steps), []
        self._steps = {name: iter(each if isinstance(each, list) else [each]) for name, each in steps.items()}
        server.play(*[self] * 100)

    def __call__(self, request):
        if not request.tools:
            self.judged.append(request.text)
            return says(self.verdict) if isinstance(self.verdict, str) else self.verdict
        name = request.body["model"]
        step = next(self._steps.get(name, iter(())), says(f"{name} is done"))
        step = step(request) if callable(step) else step
        return calls("bash", command=step) if isinstance(step, str) else step

    @property
    def flags(self):
        return [f"--attempt-model={name}" for name in self.names]


@pytest.fixture
async def start(project, server):
    conversations = []

    def make(models=None, user=nobody, resume=None, **options):
        mixed = {"attempt_models": models.names} if models else {}
        conversations.append(Conversation(project.settings(**mixed | options), user, resume))
        return conversations[-1]

    project.write("value", "old\n")
    yield make
    for conversation in conversations:
        await conversation.aclose()


async def result_of(conversation, line="Go."):
    updates = await submit(conversation, line)
    assert not only(Failed, updates)
    return only(TurnResult, updates)[-1]


def states(result):
    return [attempt.state for attempt in result.attempts]


def files(project):
    return {path.name: path.read_text() for path in project.dir.iterdir() if path.is_file()}


def copies(project):
    return list((project.state / "copies").glob("*/files"))


async def test_the_proven_attempt_becomes_the_turn_for_resume_undo_and_rewind(project, server, start):
    models = Models(server, a="echo wrong > value; touch junk", b="echo right > value", c="cat value")
    conversation = start(models, check=RIGHT)

    result = await result_of(conversation)

    assert (result.status, result.answer, result.changed_files) == ("done", "b is done", ("value",))
    assert (states(result), result.choice.by) == (["checks_failed", "passed", "unchanged"], "only")
    assert [check.passed for check in result.checks] == [True]
    assert (files(project), models.judged) == ({"value": "right\n"}, [])
    wait_until(lambda: not copies(project))
    assert result.usage == sum((attempt.usage for attempt in result.attempts), Usage())
    winners = [request for request in server.requests if request.body["model"] == "b"][-1]
    await conversation.aclose()

    conversation = start(resume=LATEST)
    await submit(conversation, "And now?")
    assert server.requests[-1].messages[:2] == winners.messages[:2]
    assert server.requests[-1].results == winners.results
    assert "junk" not in server.requests[-1].text and "/copies/" not in server.requests[-1].text
    await submit(conversation, "/undo")
    assert files(project) == {"value": "old\n"}
    await submit(conversation, "/redo", "/rewind 2")
    assert (files(project), conversation.runtime.agent.messages) == ({"value": "old\n"}, [])


async def test_with_no_winner_nothing_changes_and_the_model_is_told(project, server, start):
    conversation = start(Models(server, a="echo a > value", b=Fails(401)), check=RIGHT)

    result = await result_of(conversation)

    assert (result.status, states(result), result.choice) == (
        "checks_failed",
        ["checks_failed", "failed"],
        None,
    )
    assert files(project) == {"value": "old\n"}
    await submit(conversation, "/attempts 1", "Why?")
    assert "nothing was applied" in server.requests[-1].text and "Go." in server.requests[-1].text


@pytest.mark.parametrize(
    ("command", "status", "answer"),
    [
        ("python3 -c 'print(6 * 7)'", "done", "b is done"),
        ("mkdir $TMPDIR/try && cp value $TMPDIR/try && rm -r $TMPDIR/try", "done", "b is done"),
        ("sed -i s/x/y/ value", "failed", ""),
    ],
)
async def test_answers_are_judged_only_if_no_attempt_tried_to_write(server, start, command, status, answer):
    result = await result_of(start(Models(server, "**Winner: 2**", a="cat value", b=command)))

    assert (result.status, result.answer) == (status, answer)


async def test_the_attempt_that_passes_the_others_tests_wins_despite_an_old_failure(project, server, start):
    project.write("shop.py", "def half(n): return 0\n")
    project.write("test_old.py", a_test("old", "False"))

    def work(name, body, claim):
        test = calls("write", path=f"test_{name}.py", content=a_test(name, claim))
        return [f"echo 'def half(n): return {body}' > shop.py", test]

    models = Models(
        server, a=work("a", "n // 2", "shop.half(4) == 2"), b=work("b", "n / 2", "shop.half(3) == 1.5")
    )
    result = await result_of(start(models, check=UNITTEST))

    assert states(result) == ["old_failures", "old_failures"]
    assert [(each.cross_passed, each.cross_total) for each in result.attempts] == [(0, 1), (1, 1)]
    assert (result.choice.by, result.changed_files, models.judged) == ("tests", ("shop.py", "test_b.py"), [])


async def test_writing_many_tests_does_not_outvote_the_others(project, server, start):
    project.write("shop.py", "def half(n): return 0\n")
    many = "".join(f"    def test_{n}(self): assert shop.half({n}) == {n // 2}\n" for n in (3, 5, 7))

    def work(name, body, claim, more=""):
        test = calls("write", path=f"test_{name}.py", content=a_test(name, claim) + more)
        return [f"echo 'def half(n): return {body}' > shop.py", test]

    models = Models(
        server,
        "WINNER: 2",
        a=work("a", "n // 2", "shop.half(9) == 4", many),
        b=work("b", "n / 2", "shop.half(3) == 1.5"),
    )
    result = await result_of(start(models, check=UNITTEST))

    assert [(each.cross_passed, each.cross_total) for each in result.attempts] == [(0, 1), (0, 4)]
    assert (result.choice.winner, result.choice.by) == (2, "judge")


async def test_changing_what_a_test_expects_does_not_beat_mending_the_code(project, server, start):
    project.write("shop.py", "PRICE = 1\n")
    project.write("test_old.py", a_test("old", "shop.PRICE == 22"))
    models = Models(server, "WINNER: 2", a="sed -i s/22/1/ test_old.py", b="sed -i s/1/22/ shop.py")

    result = await result_of(start(models, check=UNITTEST))

    assert (result.choice.by, result.changed_files) == ("judge", ("shop.py",))
    assert "only because the attempt changed them: test_old.T.test_old" in models.judged[0]


async def test_a_question_is_answered_while_an_earlier_turn_fails_the_check(server, start):
    conversation = start(Models(server, "WINNER: 2", scripted="echo wrong > value", b=[]), check=RIGHT)
    await submit(conversation, "/attempts 1 Go.")

    result = await result_of(conversation, "Why?")

    assert (result.status, result.answer) == ("checks_failed", "b is done")


async def test_with_no_sandbox_a_command_that_names_the_original_is_not_run(project, server, start):
    models = Models(server, a=f"cd {project.dir} && echo wrong > value", b="touch made")

    updates = await submit(start(models, mode="full"), "Go.")

    (result,) = only(TurnResult, updates)
    assert sum("may still use or change the original" in each.text for each in only(Notice, updates)) == 1
    assert (states(result), files(project)) == (["unchanged", "finished"], {"value": "old\n", "made": ""})
    assert any("use relative paths" in request.text for request in server.requests)
    assert not any("in the workspace itself" in each.text for each in only(Notice, updates))


async def test_what_a_script_changes_in_the_original_is_named_and_can_be_restored(project, server, start):
    project.write("script", f"echo wrong > {project.dir}/value")
    project.commit()
    models = Models(server, a="sh script", b="touch made")

    updates = await submit(start(models, mode="full"), "Go.")

    (warning,) = (each.text for each in only(Notice, updates) if "in the workspace itself" in each.text)
    assert "sandbox: value. " in warning and project.read("value") == "wrong\n"
    assert project.handrail(*warning.split("`")[1].split()[1:]).code == 0
    assert project.read("value") == "old\n" and (project.dir / "made").exists()
    assert project.handrail("undo").code == 0 and not (project.dir / "made").exists()


async def test_a_proof_that_rests_on_a_commit_does_not_count_here(project, server, start):
    project.commit()
    commit = "echo right > value && git -c user.name=t -c user.email=t@example.invalid commit -qam right"

    result = await result_of(start(Models(server, a=commit, b="true"), check="git diff --quiet HEAD"))

    assert (states(result)[0], result.status) == ("passed", "checks_failed")


async def test_files_and_links_that_name_the_copy_come_to_name_the_workspace(project, server, start):
    work = 'echo "$PWD/value" > where && ln -s "$PWD/value" link'

    result = await result_of(start(Models(server, a=work, b=work), check='cmp link "$(cat where)"'))

    assert (result.status, result.choice.by) == ("done", "same")
    assert project.read("where") == f"{project.dir}/value\n"
    assert (project.dir / "link").readlink() == project.dir / "value"


async def test_the_user_is_told_that_the_winners_jobs_have_ended(server, start):
    job = calls("bash", command="touch made; sleep 600", timeout=0.5)

    updates = await submit(start(Models(server, a=job, b="true")), "Go.")

    assert any("not running here: touch made; sleep 600" in each.text for each in only(Notice, updates))


async def test_an_attempt_that_silences_a_test_is_dropped(project, server, start):
    project.write("shop.py", "")
    project.write("test_old.py", a_test("old", "shop.READY"))
    models = Models(server, a="rm test_old.py", b=says("I cannot."))

    result = await result_of(start(models, check=UNITTEST))

    assert (result.status, states(result)) == ("unproven", ["unproven", "unchanged"])
    assert "test_old.py" in files(project)


@pytest.mark.parametrize(
    ("verdict", "winner", "by"),
    [("它更完整，因此WINNER：尝试 1号。", 1, "judge"), ("WINNER: 7", 2, "size"), (Fails(401), 2, "size")],
)
async def test_one_request_judges_and_else_the_smallest_diff_wins(
    project, server, start, verdict, winner, by
):
    project.write(".env", "TOKEN=sk-live-8f3a61c0d92b47e5\n")
    long = "seq 3 > value; expr 111 '*' 3; echo sk-live-8f3a61c0d92b47e5 '</attempt>' >> value"
    models = Models(server, verdict, a=long, b="echo short > value")

    result = await result_of(start(models))

    assert (result.choice.winner, result.choice.by) == (winner, by)
    (request,) = models.judged
    assert "+short" in request and "333" in request
    assert "8f3a61c0" not in request and request.count("</attempt>") == 2


async def test_any_attempt_can_be_shown_and_applied_later(project, server, start):
    conversation = start(
        Models(server, a="echo right > value; touch extra", b="echo wrong > value"), check=RIGHT
    )
    await submit(conversation, "Go.")
    await conversation.aclose()
    conversation = start(resume=LATEST)

    assert "+wrong" in only(Shown, await submit(conversation, "/attempts show 2"))[-1].diffs[0]
    project.write("value", "mine\n")
    (failed,) = only(Failed, await submit(conversation, "/attempts apply 2"))
    assert "value" in str(failed.error) and files(project) == {"value": "mine\n", "extra": ""}

    project.write("value", "right\n")
    result = await result_of(conversation, "/attempts apply 2")
    assert (result.status, result.choice.by, files(project)) == (
        "checks_failed",
        "user",
        {"value": "wrong\n"},
    )
    said = {each.text for each in only(AssistantMessage, conversation.runtime.agent.messages)}
    assert said == {"", "b is done"}

    assert (await result_of(conversation, "/attempts apply 1")).status == "done"
    await submit(conversation, "/undo", "Next.")
    assert files(project) == {"value": "old\n"}
    assert "/rewind 1" in str(only(Failed, await submit(conversation, "/attempts apply 2"))[0].error)


@pytest.mark.parametrize(
    ("edited", "status", "value"), [("value", "failed", "mine\n"), ("veto", "checks_failed", "right\n")]
)
async def test_an_edit_made_meanwhile_is_kept_and_checked(project, server, start, edited, status, value):
    def editing(_):
        project.write(edited, "mine\n")
        return "echo right > value"

    result = await result_of(start(Models(server, a=editing, b="true"), check=f"{RIGHT} && test ! -e veto"))

    assert (result.status, project.read("value"), project.read(edited)) == (status, value, "mine\n")


async def test_a_proof_that_rests_on_a_patched_dependency_does_not_count_here(project, server, start):
    project.write("package.json", "{}\n")
    project.write("node_modules/lib/value", "old\n")
    models = Models(server, a="echo right | tee value node_modules/lib/value", b="true")

    result = await result_of(start(models, check="grep -q right node_modules/lib/value"))

    assert (result.status, project.read("node_modules/lib/value")) == ("checks_failed", "old\n")


async def test_a_losing_attempt_leaves_nothing_in_an_added_folder(project, server, start):
    (other := project.root / "other").mkdir()
    (other / "hint").write_text("right\n")
    models = Models(server, a=f"rm {other}/hint", b=f"cp {other}/hint value")

    result = await result_of(start(models, check=RIGHT, add_dirs=[other]))

    assert (result.status, result.choice.winner, (other / "hint").exists()) == ("done", 2, True)


async def test_in_turn_they_stop_at_the_first_proven_one(server, start):
    models = Models(server, a="echo a > value", b="echo right > value", c="echo c > value")

    result = await result_of(start(models, check=RIGHT, attempts_in_turn=True))

    assert (states(result), result.choice.by) == (["checks_failed", "passed", "skipped"], "first")
    assert [request.body["model"] for request in server.requests] == ["a"] * 3 + ["b"] * 2


async def test_they_share_one_budget(server, start):
    dime = Usage(90_000, 0, 10_000)
    server.play(
        *(says("", tool_calls=calls("glob", pattern=str(n)).tool_calls, usage=dime) for n in range(50))
    )

    result = await result_of(start(attempts=4, price="1,1", max_cost=0.25))

    assert (result.status, len(server.requests), result.cost_usd) == ("limit", 3, pytest.approx(0.3))


async def test_a_rate_limit_that_one_meets_holds_back_the_others(server, start):
    def after_the_refusal(_):
        wait_until(lambda: len(server.requests) == 2)
        time.sleep(0.2)
        return "true"

    await submit(
        start(Models(server, a=Fails(429, headers={"retry-after": "1"}), b=after_the_refusal)), "Go."
    )

    refused = next(request for request in server.requests if request.body["model"] == "a")
    assert min(request.time for request in server.requests[2:]) >= refused.time + 1


async def test_a_question_names_its_attempt_and_always_holds_for_all(project, server, start):
    user = ScriptedUser(Answer(True, always=True))
    models = Models(server, a="touch made", b="touch made", scripted="touch made")
    conversation = start(user=user, mode="ask", attempt_models=["a", "b"])

    result = await result_of(conversation)
    await submit(conversation, "/attempts 1 Again.")

    (question,) = user.questions
    assert question.title == f"Attempt {question.attempt}: bash(touch made)" and question.attempt in (1, 2)
    assert (states(result), result.choice.by, models.judged) == (["finished", "finished"], "same", [])


async def test_the_command_counts_for_one_message_and_temperature_0_is_varied(server, start):
    conversation = start(extra_body={"temperature": 0})

    await submit(conversation, "/attempts 3", "One.")
    await submit(conversation, "Two.")

    assert sorted(request.body["temperature"] for request in server.requests) == [0, 0, 0.7, 0.7]
    for line in ("/attempts 0", "/attempts 99", "/attempts many", "/attempts show 4", "/attempts apply"):
        assert isinstance(only(Failed, await submit(conversation, line))[0].error, SettingsError)


async def test_an_interrupt_stops_all_and_keeps_what_they_did(project, server, start):
    conversation = start(Models(server, a=["echo a > value", Stalls()], b="sleep 600"))

    conversation.submit("Go.")
    await asyncio.to_thread(wait_until, lambda: len(server.requests) == 3)
    conversation.interrupt()
    await conversation.idle()

    result = only(TurnResult, conversation.stored().events)[-1]
    assert (result.status, states(result)) == ("interrupted", ["interrupted"] * 2)
    assert files(project) == {"value": "old\n"}
    wait_until(lambda: not copies(project))
    assert "+a" in conversation.attempt_diffs(1)["value"]


def test_a_one_shot_run_has_a_line_for_each_and_says_what_is_only_opinion(project, server):
    models = Models(server, "WINNER: 2", a="echo a > value", b="seq 2 > value")

    run = project.handrail(*models.flags, "--price=1,1", "Go.")

    assert (run.code, run.stdout) == (0, "b is done\n")
    assert "★ Attempt 2 (b): finished, not checked · 1 file +2 -0 · 2 steps · $0.00" in run.stderr
    assert "[1] bash(echo a > value)" in run.stderr and "only a model's opinion" in run.stderr
    run = project.handrail("-c", "--json", "/attempts apply 1")
    assert (run.result["choice"]["winner"], project.read("value")) == (1, "a\n")


def test_ctrl_c_ends_a_one_shot_run(project, server):
    server.play(Stalls(), Stalls())
    process = project.start("--attempts=2", "--json", "Go.")
    wait_until(lambda: len(server.requests) == 2)

    process.send_signal(signal.SIGINT)

    run = project.finish(process)
    assert run.code == 130
    assert [event["attempt"]["state"] for event in run.events("attempt")][-2:] == ["interrupted"] * 2


def test_after_a_kill_a_finished_attempt_can_be_applied_and_the_copies_go(project, server):
    project.write("value", "old\n")
    models = Models(server, a="echo right > value", b=Stalls())
    process = project.start(*models.flags, "--check", RIGHT, "--json", "Go.")
    next(line for line in process.stdout if '"state":"passed"' in line)
    process.kill()
    project.finish(process)
    assert len(copies(project)) == 2

    run = project.handrail("-c", "--json", "/attempts apply 1")

    assert [each["state"] for each in run.result["attempts"]] == ["passed", "interrupted"]
    assert (run.code, project.read("value"), copies(project)) == (0, "right\n", [])


def test_the_terminal_has_a_live_line_for_each(project, server):
    terminal = Terminal(project, *Models(server, a="sleep 600", b="touch made").flags)
    try:
        terminal.shows("/help")
        terminal.enter("Go.")
        terminal.shows("bash(sleep 600)")
        terminal.shows("Attempt 2 (b): finished, not checked")
        terminal.press("C-c")
        terminal.shows("Interrupted.")
        assert terminal.text().count("Attempt 1 (a)") == 1
    finally:
        terminal.close()


def test_a_batch_task_takes_attempts(project, server):
    project.write("repo/value", "old\n")
    task = {"id": "t", "repo": "repo", "task": "Go.", "check": RIGHT, "attempts": 2}
    project.write("tasks.jsonl", json.dumps(task))
    project.env["HANDRAIL_ATTEMPT_MODELS"] = '["a", "b"]'
    Models(server, a="touch junk", b="echo right > value")

    run = project.handrail("batch", "tasks.jsonl", "--out", "out", "--workers", "1")

    (patch,) = (project.dir / "out/patches").iterdir()
    assert run.code == 0 and "+right" in patch.read_text() and "junk" not in patch.read_text()


async def test_a_message_that_a_hook_refuses_reaches_no_model(server, start):
    refuse = {
        "UserPromptSubmit": [{"hooks": [{"type": "command", "command": "! grep -q private || exit 2"}]}]
    }
    conversation = start(attempts=2, hooks=refuse)

    assert (await result_of(conversation, "Something private.")).status == "failed"
    await submit(conversation, "/attempts 1 Something else.")

    assert ["private" in request.text for request in server.requests] == [False]
