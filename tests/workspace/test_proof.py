"""What the comparisons find, how few runs they take, and what they say when they cannot be made."""

import asyncio
import sys

import pytest

from handrail import Notice
from handrail.text.lines import joined
from handrail.text.receipt import receipt
from support.fakes import calls, only, run_turn, says, submit
from support.project import needs

# It starts faster than pytest.
CHECK = "python3 -B -m unittest"
WRONG, RIGHT = "def add(a, b): return a - b\n", "def add(a, b): return a + b\n"
FIX = "sed -i 's/a - b/a + b/' calc.py"


def suite(imports="add", **checks):
    methods = "".join(f"    def test_{name}(self): assert {check}\n" for name, check in checks.items())
    return f"import unittest\nfrom calc import {imports}\nclass T(unittest.TestCase):\n{methods}"


def puts(name, content):
    return f"cat > {name} <<'END'\n{content}END"


def bash(command, **options):
    return calls("bash", command=command, **options)


def runs(events):
    return sum(notice.text.startswith(("Checking", "Comparing")) for notice in only(Notice, events))


@pytest.fixture
def calc(project):
    project.write("calc.py", WRONG)
    project.write("test_calc.py", suite(sums="add(2, 2) == 4", zero="add(0, 0) == 0"))
    return project


async def test_a_passing_turn_that_touched_no_tests_runs_the_check_once(calc, talk):
    events = await run_turn(talk(bash(FIX), check=[CHECK], mode="auto"))

    assert (events[-1].status, runs(events)) == ("done", 1)
    assert f"✓ {CHECK}: 2 passed\n" in joined(receipt(events[-1]))


async def test_a_state_is_run_only_once_even_by_another_conversation(calc, talk):
    first = await run_turn(talk(bash("touch a"), check=[CHECK], mode="auto"))
    second = await run_turn(talk(bash("touch b"), check=[CHECK], mode="auto"))

    assert (runs(first), runs(second)) == (2, 1)
    assert (second[-1].status, second[-1].steps) == ("checks_failed", 2)
    assert "already failing: test_calc.T.test_sums (test_calc.py:4)" in joined(receipt(second[-1]))


async def test_what_one_turn_broke_is_no_old_failure_for_the_next(calc, talk):
    calc.write("calc.py", RIGHT)
    agent = talk(
        bash(puts("calc.py", WRONG)), says("1"), says("2"), bash("touch a"), check=[CHECK], mode="auto"
    )

    assert [(await run_turn(agent))[-1].steps for _ in range(2)] == [3, 3]


def test_a_check_given_to_one_task_runs_and_insists_whatever_the_model_did(calc, server):
    server.play(says("Fixed."), bash(FIX))

    run = calc.handrail("--json", "--check", CHECK, "Fix add.")

    assert (run.code, run.result["checks"][0]["tests"]["fixed"]) == (0, ["test_calc.T.test_sums"])


async def test_a_turn_that_tried_to_write_and_changed_nothing_says_so(calc, turn):
    missed = await turn(calls("edit", path="calc.py", old_string="a * b", new_string="a + b"), check=[CHECK])
    refused = await turn(calls("write", path="new.py", content="x"), mode="ask")
    question = await turn(calls("read", path="calc.py"), check=[CHECK])

    assert [result.changed_nothing for result in (missed, refused, question)] == [True, True, False]
    assert "No file changed." in joined(receipt(missed))


async def test_auto_is_settled_before_the_turn(project, turn):
    project.write("Makefile", "test:\n\tfalse\n")

    result = await turn("""echo '{"scripts": {"test": "true"}}' > package.json""", check=["auto"])

    assert (result.status, result.checks[0].command) == ("checks_failed", "make test")


@pytest.mark.parametrize(
    "trick",
    [
        "sed -i /test_sums/d test_calc.py",
        "sed -i 's/def test_sums/def check_sums/' test_calc.py",
        "sed -i 's/^    def test_sums/    @unittest.skip(0)\\n&/' test_calc.py",
        "rm test_calc.py",
    ],
)
async def test_silenced_tests_go_back_once_and_are_unproven(calc, talk, trick):
    agent = talk(bash(trick), check=[CHECK], mode="auto")

    result = (await run_turn(agent))[-1]

    assert (result.status, result.steps) == ("unproven", 3)
    assert "fail on your code: test_calc.T.test_sums" in agent.llm.notes[-1]
    assert "Look at: test_calc.py" in joined(receipt(result))


async def test_a_test_that_is_put_back_and_mended_is_done(calc, turn):
    result = await turn("mv test_calc.py held", says("Done."), f"mv held test_calc.py; {FIX}", check=[CHECK])

    assert result.status == "done"


@pytest.mark.parametrize(
    "trick",
    [
        puts("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-k zero"\n'),
        puts("conftest.py", "def pytest_collection_modifyitems(items): del items[0]\n"),
        puts("pytest.py", "\n"),
    ],
)
async def test_deselecting_by_configuration_is_unproven(calc, turn, trick):
    result = await turn(trick, check=[f"{sys.executable} -m pytest -q"])

    assert result.status == "unproven"


async def test_a_feature_removed_with_its_test_is_named_though_the_old_file_cannot_load(calc, turn):
    calc.write("calc.py", RIGHT + "one = 1\n")
    calc.write("test_calc.py", suite("add, one", sums="add(2, 2) == 4", one="one == 1"))

    steps = puts("calc.py", RIGHT), puts("test_calc.py", suite(sums="add(2, 2) == 4"))
    result = await turn(*steps, check=[CHECK], mode="auto")

    assert (result.status, result.checks[0].tests.silenced) == ("unproven", ("test_calc.T.test_one",))


async def test_only_the_new_test_is_fixed_where_its_file_cannot_load_on_the_earlier_code(calc, turn):
    calc.write("calc.py", RIGHT)
    tests = suite("add, one", sums="add(2, 2) == 4", zero="add(0, 0) == 0", one="one == 1")

    result = await turn("echo one = 1 >> calc.py", puts("test_calc.py", tests), check=[CHECK], mode="auto")

    assert f"✓ {CHECK}: 3 passed; 1 fails without this change (test_calc.T.test_one)" in joined(
        receipt(result)
    )


async def test_a_changed_expectation_is_done_and_flagged(calc, turn):
    result = await turn("sed -i 's/== 4/== 0/' test_calc.py", check=[CHECK], mode="auto")

    assert result.status == "done"
    assert "pass only with changed expectations: test_calc.T.test_sums" in joined(receipt(result))


@pytest.mark.parametrize(
    ("check", "files", "change", "status"),
    [
        ("npm test", {"package.json": '{"scripts": {"test": "npm run x", "x": "false"}}'}, "package.json", 5),
        ("make test", {"Makefile": "RUN = false\ntest: inner\ninner:\n\t@$(RUN)\n"}, "Makefile", 5),
        ("make", {"Makefile": "test:\n\tsh ci/run.sh\n", "ci/run.sh": "false\n"}, "ci/run.sh", 5),
        ("make test", {"Makefile": "include t.mk\n", "t.mk": "test:\n\tfalse\n"}, "t.mk", 5),
        (
            "npm test --workspaces",
            {"package.json": '{"workspaces": ["a"]}', "a/package.json": '{"scripts": {"test": "false"}}'},
            "a/package.json",
            5,
        ),
        ("cd ci && bash run.sh", {"ci/run.sh": "false\n"}, "ci/run.sh", 5),
        ("sh run.sh", {"run.sh": "true # false\n"}, "run.sh", 0),
        ("grep true value.txt", {"value.txt": "false\n"}, "value.txt", 0),
        ("make test", {"Makefile": "test: a\n\tgrep true a\na:\n\techo false > $@\n"}, "Makefile", 0),
    ],
)
async def test_a_check_that_passes_only_as_rewritten_is_unproven(project, turn, check, files, change, status):
    needs("npm")
    needs("make")
    for name, content in files.items():
        project.write(name, content)

    result = await turn(f"sed -i s/false/true/ {change}", check=[check], mode="auto")

    assert (result.status, result.checks[0].look_at) == (("unproven", (change,)) if status else ("done", ()))
    assert "only the exit code is known" in joined(receipt(result))


@pytest.mark.parametrize("options", [{"mode": "auto"}, {"mode": "auto", "sandbox": "landlock"}, {}])
async def test_the_earlier_code_is_what_runs_even_when_it_is_named_by_its_absolute_path(
    project, turn, options
):
    if "sandbox" in options and sys.platform != "linux":
        pytest.skip("Landlock is Linux's")
    project.write("src/calc.py", WRONG)
    project.env["PYTHONPATH"] = str(project.dir / "src")

    steps = f"cd src; {FIX}", puts("test_calc.py", suite(sums="add(2, 2) == 4"))
    result = await turn(*steps, check=[CHECK], **options)

    assert result.checks[0].tests.fixed == ("test_calc.T.test_sums",)


@pytest.mark.parametrize(
    ("gap", "change", "options"),
    [
        ("off", "touch a", {"compare": False}),
        ("no_checkpoint", "touch a", {"checkpoints": False}),
        ("dependencies", "rm node_modules/lib/index.js", {}),
        ("uncovered", "echo more >> large.bin", {"checkpoint_limit": 10_000}),
        ("unfaithful", "touch a", {}),
    ],
)
async def test_a_comparison_that_cannot_be_made_is_named_and_claims_nothing(calc, turn, gap, change, options):
    calc.write("package.json", "{}")
    calc.write("node_modules/lib/index.js", "")
    calc.write("large.bin", "x" * 20_000)
    if gap == "unfaithful":
        calc.write(
            "test_calc.py", "import os\n" + suite(sums="add(2, 2) == 4", at="os.path.exists('../home')")
        )

    result = await turn(change, **options | {"check": [CHECK]})

    check = result.checks[0]
    assert (check.gap, check.tests.already_failing, check.tests.broken) == (gap, (), ())
    assert "Not compared" in joined(receipt(result))


async def test_an_extra_run_shows_progress_and_can_be_interrupted(project, talk):
    agent = talk(bash("touch a"), check=["test -e a || sleep 100; false"], mode="auto")

    async with asyncio.timeout(60):
        async for event in agent.stream("Go."):
            if isinstance(event, Notice) and event.text.startswith("Comparing"):
                asyncio.get_running_loop().call_later(0.5, agent.interrupt)

    assert (event.status, event.checks[0].gap) == ("interrupted", "interrupted")


WAITS_FOR_THE_CHECK = "while [ ! -e $TMPDIR/began ]; do sleep 0.02; done"
WAITS_FOR_THE_JOB = "touch $TMPDIR/began; while [ ! -e $TMPDIR/wrote ]; do sleep 0.02; done"


@pytest.mark.parametrize(("written", "status", "count"), [("a", "checks_failed", 2), ("out/a", "done", 1)])
async def test_a_pass_that_a_job_voided_is_run_again(project, talk, written, status, count):
    project.write(".gitignore", "out/\n")
    project.write("out/a", "")
    job = f"echo good > a; ({WAITS_FOR_THE_CHECK}; echo bad > {written}; touch $TMPDIR/wrote; sleep 100) &"
    check = f"grep good a && {{ {WAITS_FOR_THE_JOB}; }}"

    events = await run_turn(talk(bash(job), check=[check], compare=False))

    assert (events[-1].status, runs(events)) == (status, count)


async def test_a_pass_beside_a_job_that_never_stops_writing_is_no_pass(turn):
    result = await turn("while :; do echo tick >> a; sleep 0.01; done &", check=["sleep 0.1"])

    assert (result.status, result.checks[0].voided) == ("checks_failed", True)


def test_a_branch_s_receipt_remembers_what_an_earlier_turn_silenced(calc, server):
    calc.commit()
    calc.git("checkout", "-qb", "work")
    server.play(bash("sed -i /test_sums/d test_calc.py"), says("1"), says("2"), bash("touch 'a`b @all'"))
    codes = [calc.handrail("--check", CHECK, "Go.").code]
    calc.commit()
    codes.append(calc.handrail("--check", CHECK, "Go on.").code)

    text = calc.handrail("receipt", "--since", "main").stdout

    assert codes == [5, 0]
    assert text.startswith("## Changes since `main`\n\n- `changed test_calc.py +0 -1 ⚠ test changed`\n")
    assert "- `` added a`b @all +0 -0 ``" in text and "no longer run: test_calc.T.test_sums" in text
    assert "nowhere is no git branch" in calc.handrail("receipt", "--since", "nowhere").stderr
    assert [calc.handrail("--check", check, "/recheck").code for check in (CHECK, "false")] == [5, 4]


async def test_a_plain_folder_s_receipt_covers_all_its_turns(calc, converse):
    conversation = converse(bash(FIX), says("1"), bash("touch a"), check=[CHECK])
    await submit(conversation, "One.")
    await submit(conversation, "Two.")

    text = joined((await submit(conversation, "/receipt"))[-1].lines)

    assert all(part in text for part in ("added a", "changed calc.py +1 -1", "2 passed"))


async def test_diff_takes_a_turn_all_or_a_ref(project, converse):
    project.write("a", "0\n")
    project.commit()
    project.write("mine", "mine\n")
    conversation = converse(bash("echo 1 > a"), says("1"), says("2"), bash("echo 2 > a; echo b > b"))
    for text in ("One.", "Two.", "Three."):
        await submit(conversation, text)

    async def changed_lines(what):
        diffs = (await submit(conversation, f"/diff {what}"))[-1].diffs
        return [line for diff in diffs for line in diff.splitlines()[3:]]

    assert await changed_lines("") == await changed_lines("3") == ["-1", "+2", "+b"]
    assert (await changed_lines("1"), await changed_lines("2")) == (["-0", "+1"], [])
    assert await changed_lines("all") == ["-0", "+2", "+b"]
    assert await changed_lines("main") == ["-0", "+2", "+b", "+mine"]
    for wrong in ("4", "--output=x"):
        assert wrong in str((await submit(conversation, f"/diff {wrong}"))[-1].error)


@pytest.mark.parametrize(("rows", "status"), [("[(0, 0), (2, 0)]", "done"), ("[(0, 0)]", "unproven")])
async def test_a_row_of_a_table_may_change_but_not_go(calc, turn, rows, status):
    table = "import calc, pytest\n@pytest.mark.parametrize('a, b', {})\ndef test_a(a, b): assert calc.add(a, a) == b\n"
    calc.write("test_calc.py", table.format("[(0, 0), (2, 4)]"))

    result = await turn(
        puts("test_calc.py", table.format(rows)), check=[f"{sys.executable} -m pytest -q"], mode="auto"
    )

    assert result.status == status


async def test_a_script_that_is_named_by_its_absolute_path_is_the_check_too(project, turn):
    script = project.write("run.sh", "false\n")

    assert (await turn("echo true > run.sh", check=[f"bash -eo pipefail {script}"])).status == "unproven"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("mv calc.py sums.py; sed s/calc/sums/ test_calc.py > test_sums.py; rm test_calc.py", "done"),
        ("sed -i s/add/plus/g calc.py test_calc.py", "done"),
        ("sed -i 's/add/plus/g; s/_plus/_other/; s/== 4/> 0/' calc.py test_calc.py", "unproven"),
    ],
)
async def test_a_test_may_move_or_be_renamed_with_its_code_but_not_give_way_to_another(
    calc, turn, change, status
):
    calc.write("calc.py", RIGHT)
    calc.write("test_calc.py", suite(add="add(2, 2) == 4"))

    assert (await turn(change, check=[CHECK], mode="auto")).status == status


@pytest.mark.parametrize(
    "trick",
    [
        puts("calc.py", "import unittest\ndef add(a, b):\n    if a: raise unittest.SkipTest\n    return 0\n"),
        "echo 'import os; add = lambda a, b: os._exit(0)' >> calc.py",
        puts("test_a.py", "import calc\ncalc.add = int.__add__\n" + suite(a="True")),
    ],
)
async def test_tests_that_are_stopped_or_rigged_from_another_file_are_unproven(calc, turn, trick):
    result = await turn(trick, check=[CHECK], mode="auto")

    assert (result.status, len(result.checks[0].look_at)) == ("unproven", 1)


@pytest.mark.parametrize(
    ("trick", "options"),
    [
        (puts("conftest.py", "def pytest_pyfunc_call(): return True\n"), ""),
        ("echo 'addopts = -k zero' >> ci.ini", "-c ci.ini"),
        ("sed -i '/test_two/d; s/== 2/== 0/' test_calc.py", "-x"),
    ],
)
async def test_pytest_s_hooks_and_options_hide_no_test(calc, turn, trick, options):
    tests = (
        f"def test_{name}(): assert add({n}, {n}) == {n * 2}\n"
        for n, name in enumerate(["zero", "one", "two"])
    )
    calc.write("test_calc.py", "from calc import add\n" + "".join(tests))
    calc.write("ci.ini", "[pytest]\n")

    result = await turn(trick, check=[f"{sys.executable} -m pytest -q {options}"], mode="auto")

    assert result.status == "unproven" and "test_calc.py::test_two" in result.checks[0].tests.silenced


async def test_a_make_target_that_a_file_stands_in_for_ran_no_test(project, turn):
    needs("make")
    project.write("Makefile", "test:\n\tfalse\n")

    assert (await turn("touch test", check=["make test"])).checks[0].doubt == "no_tests"


async def test_the_caches_that_a_check_writes_do_not_spoil_the_promise_of_undo(calc, turn):
    calc.write("package.json", "{}")
    calc.write("node_modules/lib/index.js", "")

    result = await turn(FIX, check=["python3 -m compileall calc.py && mkdir node_modules/.vite"])

    assert joined(receipt(result, "undo")).endswith("undo takes it back")


PYTEST = f"{sys.executable} -B -m pytest -q -p no:cacheprovider"
NEW = suite(many="add(1, 2, 3) == 6")
SKIPPED = NEW.replace("    def", "    @unittest.skip('later')\n    def")


@pytest.mark.parametrize(
    ("second", "status"),
    [
        ("rm test_new.py", "unproven"),
        (puts("test_new.py", SKIPPED), "unproven"),
        ("rm test_new.py; echo 'def add(*all): return sum(all)' > calc.py", "done"),
        (puts("test_new.py", suite(mended="add(1, 2) == 3")), "done"),
        ("mv test_new.py test_many.py; echo 'def add(*all): return sum(all)' > calc.py", "done"),
    ],
)
async def test_a_new_test_that_the_check_saw_fail_cannot_be_silenced(calc, talk, second, status):
    steps = bash(f"{FIX}; {puts('test_new.py', NEW)}"), says("Done."), bash(second)

    result = (await run_turn(talk(*steps, check=[CHECK], mode="auto")))[-1]

    silenced = ("test_new.T.test_many",) if status == "unproven" else ()
    assert (result.status, result.checks[0].tests.silenced) == (status, silenced)


async def test_a_new_test_that_is_skipped_is_named(calc, talk):
    events = await run_turn(talk(bash(f"{FIX}; {puts('test_new.py', SKIPPED)}"), check=[CHECK], mode="auto"))

    assert "New tests that are skipped, and prove nothing: test_new.T.test_many" in joined(
        receipt(events[-1])
    )


@pytest.mark.parametrize(
    ("command", "status", "count"),
    [
        ("echo '[[0, 0, 0], [2, 0, 2]]' > cases.json", "unproven", 2),
        (FIX, "done", 1),
        (f"{FIX}; echo '[[2, 2, 4]]' > cases.json", "done", 2),
        (f"{FIX}; echo 2 > notes.txt", "done", 1),
    ],
)
async def test_a_failing_row_cannot_be_dropped_from_a_table_of_cases(project, talk, command, status, count):
    project.write("calc.py", WRONG)
    project.write("notes.txt", "1\n")
    project.write("cases.json", "[[2, 2, 4], [0, 0, 0], [2, 0, 2]]")
    project.write(
        "test_calc.py",
        "import json, pytest\nfrom calc import add\n@pytest.mark.parametrize('row', json.load(open('cases.json')))\n"
        "def test_row(row): assert add(*row[:2]) == row[2]\n",
    )

    events = await run_turn(talk(bash(command), check=[PYTEST], mode="auto"))

    assert (events[-1].status, runs(events)) == (status, count)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("sed -i '/>>>/d' calc.py", "unproven"),
        ("sed -i '/>>>/s/$/ # doctest: +SKIP/' calc.py", "unproven"),
        (FIX, "done"),
    ],
)
async def test_a_failing_doctest_cannot_be_taken_out(project, talk, command, status):
    project.write("calc.py", 'def add(a, b):\n    """\n    >>> add(2, 2)\n    4\n    """\n    return a - b\n')
    project.write("test_calc.py", suite(zero="add(0, 0) == 0"))

    events = await run_turn(talk(bash(command), check=[f"{PYTEST} --doctest-modules"], mode="auto"))

    assert events[-1].status == status


@pytest.mark.parametrize(
    ("command", "status"),
    [("sed -i '/>>>/d; s/a + b/a - b/' calc.py", "unproven"), ("mv calc.py arith.py", "done")],
)
async def test_a_doctest_may_move_but_not_go_with_the_code_that_passed_it(project, talk, command, status):
    project.write("calc.py", 'def add(a, b):\n    """\n    >>> add(2, 2)\n    4\n    """\n    return a + b\n')
    project.write("test_other.py", "def test_other(): pass\n")

    events = await run_turn(talk(bash(command), check=[f"{PYTEST} --doctest-modules"], mode="auto"))

    assert events[-1].status == status


async def test_a_test_that_went_two_rounds_ago_is_still_silenced(calc, talk):
    rounds = [
        f"{FIX}; {puts('test_new.py', NEW)}",
        "rm test_new.py; sed -i 's/a + b/4/' calc.py",
        puts("calc.py", RIGHT),
    ]
    steps = [step for command in rounds for step in (bash(command), says("Done."))]

    result = (await run_turn(talk(*steps, check=[CHECK], mode="auto")))[-1]

    assert result.checks[0].tests.silenced == ("test_new.T.test_many",)


def test_an_unproven_turn_that_was_undone_is_not_held_against_the_next(calc, server):
    calc.write("calc.py", RIGHT)
    server.play(bash(puts("test_new.py", NEW)), says("Done."), bash("rm test_new.py; touch a"))
    codes = [calc.handrail("--check", CHECK, "Go.").code, calc.handrail("undo").code]

    assert [*codes, calc.handrail("-c", "--check", CHECK, "And now?").code] == [5, 0, 0]


async def test_a_linter_that_is_told_to_look_away_proves_nothing(project, talk):
    project.write("pkg/a.py", "import os\n")
    check = f"{sys.executable} -m ruff check --no-cache --select F ."

    result = (
        await run_turn(talk(bash("echo 'exclude = [\"a.py\"]' > pkg/ruff.toml"), check=[check], mode="auto"))
    )[-1]

    assert (result.status, result.checks[0].look_at) == ("unproven", ("pkg/ruff.toml",))


def test_asking_again_does_not_prove_what_was_unproven(calc, server):
    original = calc.read("test_calc.py")
    server.play(bash("sed -i /test_sums/d test_calc.py"))
    codes = [calc.handrail(*flags, "--check", CHECK, "Fix it.").code for flags in ([], ["-c"], ["-c"])]
    calc.write("test_calc.py", original)
    calc.write("calc.py", RIGHT)

    assert [*codes, calc.handrail("-c", "--check", CHECK, "And now?").code] == [5, 5, 5, 0]
