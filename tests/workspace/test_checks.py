import pytest

from handrail.conversation.resuming import LATEST
from handrail.text.lines import joined
from handrail.text.receipt import receipt
from handrail.workspace.checks.finding import find_check
from handrail.workspace.textfile import start_of
from support.fakes import ScriptedUser, calls, run_turn, says


def writes(name, content="x\n"):
    return calls("write", path=name, content=content)


async def test_a_failure_goes_back_to_the_model_until_it_is_fixed(talk):
    agent = talk(writes("a"), says("Done."), writes("b"), check=["cat b"])

    result = (await run_turn(agent))[-1]

    assert (result.status, [check.passed for check in result.checks]) == ("done", [True])
    assert any("No such file" in note and "leave it alone" in note for note in agent.llm.notes)


async def test_after_three_rounds_the_model_s_word_does_not_count(talk):
    agent = talk(*(step for n in range(9) for step in (writes(str(n)), says("All pass!"))), check=["false"])

    result = (await run_turn(agent))[-1]

    assert (result.status, len(result.changed_files)) == ("checks_failed", 4)


async def test_a_round_that_changes_nothing_is_the_last(talk):
    result = (await run_turn(talk(writes("a"), check=["false"])))[-1]

    assert (result.status, result.steps) == ("checks_failed", 3)


async def test_a_later_edit_voids_an_earlier_pass(talk):
    agent = talk(writes("a"), says("Done."), writes("b"), check=["test ! -e b", "test -e b"])

    assert [check.passed for check in (await run_turn(agent))[-1].checks] == [False, True]


async def test_a_turn_that_changed_nothing_is_not_checked(talk):
    result = (await run_turn(talk(calls("bash", command="python3 -V"), check=["false"])))[-1]

    assert (result.status, result.checks) == ("done", ())


async def test_a_check_has_a_time_limit(talk):
    result = (await run_turn(talk(writes("a"), check=["sleep 300"], check_timeout=0.2)))[-1]

    assert "--check-timeout" in result.checks[0].output


async def test_a_check_that_the_sandbox_stopped_is_reported_as_blocked(talk):
    result = (await run_turn(talk(writes("a"), check=["touch ~/outside"], mode="auto")))[-1]

    assert "blocked by the sandbox; --add-dir" in result.error


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"tests/test_a.py": ""}, "pytest -q"),
        ({"package.json": '\ufeff{"scripts": {"build": "tsc"}}', "pnpm-lock.yaml": ""}, "pnpm run build"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, ""),
        ({"package.json": "[", "Cargo.toml": ""}, "cargo test"),
        ({"go.mod": ""}, "go test ./..."),
        ({"Makefile": "all:\r\ntest: all\r\n"}, "make test"),
    ],
)
def test_the_obvious_check_is_found(project, files, check):
    for name, content in files.items():
        project.write(name, content)

    assert find_check(project.dir) == check


def test_a_manifest_that_cannot_be_read_is_passed_over(project):
    (project.dir / "package.json").symlink_to("x" * 300)  # even root cannot follow it

    assert start_of(project.dir / "package.json") is None


async def test_the_obvious_check_is_named_when_alone_and_offered_once_to_a_user(project, talk):
    project.write("Makefile", "test:\n\ttrue\n")
    user = ScriptedUser(True)

    alone = (await run_turn(talk(writes("a"))))[-1]
    results = [(await run_turn(talk(writes(name), user=user)))[-1] for name in "bc"]

    assert "not checked (--check auto would run `make test`)" in joined(receipt(alone))
    assert [result.checks[0].command for result in results] == ["make test"] * 2
    assert len(user.questions) == 1


def test_the_receipt_counts_lines_and_flags_tests(project, server):
    project.write("app.py", "a\nb\n")
    project.write("tests/test_app.py", "x\n")
    server.play(calls("bash", command="rm tests/test_app.py; echo c > app.py"))

    run = project.handrail("--check", "false", "Fix it.")

    assert run.code == 4
    for line in ("deleted tests/test_app.py +0 -1  ⚠", "changed app.py +1 -2", "✗ false", "`handrail undo`"):
        assert line in run.stderr


@pytest.mark.parametrize("first", [{}, {"max_steps": 1}])
async def test_changes_that_have_not_passed_are_checked_by_the_next_turn(project, talk, first):
    async with talk(writes("a"), check=["test -e b"], **first) as agent:
        await run_turn(agent)
    agent = talk(resume=LATEST, check=["test -e b"])

    results = [(await run_turn(agent))[-1] for _ in range(2)]
    project.write("b", "")
    results += [(await run_turn(agent))[-1] for _ in range(2)]

    assert [(result.status, len(result.checks), result.steps) for result in results] == [
        ("checks_failed", 1, 1),
        ("checks_failed", 1, 1),
        ("done", 1, 1),
        ("done", 0, 1),
    ]


@pytest.mark.parametrize("name", ["generated/a", "../added/a"])
async def test_changes_that_undo_does_not_cover_are_checked_too(project, talk, name):
    project.write(".gitignore", "generated/\n")
    (project.root / "added").mkdir()

    result = (await run_turn(talk(writes(name), check=["false"], add_dirs=[project.root / "added"])))[-1]

    assert result.status == "checks_failed"


async def test_a_check_that_changes_files_voids_those_before_it(talk):
    result = (await run_turn(talk(writes("a", "good"), check=["grep good a", "echo spoilt > a"])))[-1]

    assert [check.passed for check in result.checks] == [False, True]
