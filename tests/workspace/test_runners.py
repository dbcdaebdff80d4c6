"""The three comparisons with each real runner, called directly and from behind a script."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from handrail import CheckRun
from handrail.workspace.checks.probe import Probe
from support.fakes import calls, run_turn, says
from support.project import needs


class Language(NamedTuple):
    """`code` takes what `add` and `twice` return, and `test` a name and an assertion."""

    code_file: str
    code: str
    test_file: str
    head: str
    test: str
    skipped: str
    more: dict = {}

    def source(self, add, twice):
        return self.code.replace("ADD", add).replace("TWICE", twice)

    def tests(self, **checks):
        tests = (self.test.replace("NAME", name).replace("CHECK", check) for name, check in checks.items())
        return self.head + "".join(tests) + self.skipped


PYTHON = "def add(a, b):\n    return ADD\ndef twice(a):\n    return TWICE\n"
PYTEST = Language(
    "calc.py",
    PYTHON,
    "tests/test_calc.py",
    "import pytest\nfrom calc import *\n",
    "def test_NAME():\n    assert CHECK\n",
    "def test_later():\n    pytest.skip()\n",
)
UNITTEST = Language(
    "calc.py",
    PYTHON,
    "test_calc.py",
    "import unittest, calc; from calc import *\nclass Calc(unittest.TestCase):\n",
    "    def test_NAME(self):\n        self.assertTrue(CHECK)\n",
    "    def test_later(self):\n        self.skipTest('')\n",
)
JAVASCRIPT = "exports.add = (a, b) => ADD;\nexports.twice = (a) => TWICE;\n"
JEST = Language(
    "calc.cjs",
    JAVASCRIPT,
    "calc.test.js",
    "const { add, twice } = require('./calc.cjs');\n\n",
    "describe('calc', () => test('NAME', () => {\n  expect(CHECK).toBe(true) }));\n",
    "test.skip('later', () => {});\n",
)
NODE = JEST._replace(
    head="const { add, twice } = require('./calc.cjs');\nconst { describe, test } = require('node:test');\n",
    test="describe('calc', () => test('NAME', () => {\n  require('assert').ok(CHECK) }));\n",
)
GO = Language(
    "calc.go",
    "package calc\nfunc add(a, b int) int { return ADD }\nfunc twice(a int) int { return TWICE }\n",
    "calc_test.go",
    'package calc\nimport "testing"\n',
    'func Test_NAME(t *testing.T) {\n\tif !(CHECK) { t.Error("<wrong>") } }\n',
    "func Test_later(t *testing.T) { t.Skip() }\n",
    {"go.mod": "module calc\ngo 1.20\n"},
)
CARGO = Language(
    "src/lib.rs",
    "pub fn add(a: i32, b: i32) -> i32 { ADD }\npub fn twice(a: i32) -> i32 { TWICE }\n",
    "tests/sums.rs",
    "use calc::*;\n\n",
    "#[test] fn NAME() {\n    assert!(CHECK) }\n",
    "#[test] #[ignore] fn later() {}\n",
    {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'},
)


def behind_npm(language, script):
    return language._replace(more={"package.json": json.dumps({"scripts": {"test": script}})})


def behind_make(language, recipe):
    return language._replace(more=language.more | {"Makefile": f"test:\n\t{recipe}\n"})


RUNNERS = {
    "pytest": ("pytest", behind_make(PYTEST, "PYTHONPATH=. pytest -q | tail"), "make test"),
    "unittest": ("make", behind_make(UNITTEST, "PYTHONPATH=. python3 -B -m unittest"), "make test"),
    "node": ("node", behind_npm(NODE, "node --test"), "npm test"),
    "jest": ("jest", behind_npm(JEST, "NODE_OPTIONS=--no-warnings jest"), "npm test"),
    "vitest": ("vitest", behind_npm(JEST, "vitest --globals"), "npm test"),
    "go": ("go", behind_make(GO, "go test -vet=off $$(go list ./...)"), "make test"),
    "cargo": ("cargo", CARGO, "cargo test -q"),
}


@pytest.fixture(autouse=True)
def _toolchains(project, monkeypatch):
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    monkeypatch.setenv("PATH", project.env["PATH"])
    if (rustup := Path(os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"))).exists():
        project.env["RUSTUP_HOME"] = str(rustup)


def writes(path, content):
    return calls("bash", command=f"cat > {path} <<'END'\n{content}END")


def endings(names):
    return [name.replace("_", " ").replace(":", " ").split()[-1] for name in names]


@pytest.mark.timeout(400)  # Go first compiles its standard library
@pytest.mark.parametrize("runner", RUNNERS)
async def test_each_test_is_known_as_broken_old_fixed_idle_or_silenced(project, talk, runner):
    program, language, check = RUNNERS[runner]
    needs(program)
    first = {"sums": "add(2, 3) == 5", "old": "add(1, 1) == 3"}
    added = {"doubles": "twice(3) == 6", "zero": "twice(0) == 0"}
    files = {language.code_file: language.source("a + b", "a"), language.test_file: language.tests(**first)}
    for name, content in (files | language.more).items():
        project.write(name, content)
    agent = talk(
        writes(language.code_file, language.source("a * b * 1", "a")),
        says("Done."),
        writes(language.code_file, language.source("a + b", "a * 2")),
        writes(language.test_file, language.tests(**first, **added)),
        says("Mended."),
        writes(language.test_file, language.tests(sums=first["sums"], **added)),
        check=[check],
        mode="auto",
    )

    broke, mended = [event for event in await run_turn(agent) if isinstance(event, CheckRun)]
    silenced = (await run_turn(agent))[-1]

    assert broke.tests, broke.output
    assert (broke.tests.passed, broke.tests.failed, broke.tests.skipped, broke.gap) == (0, 2, 1, None)
    assert (endings(broke.tests.broken), endings(broke.tests.already_failing)) == (["sums"], ["old"])
    assert f"{language.test_file}:4" in [failure.place for failure in broke.tests.failures]
    assert "handrail" not in broke.output.replace(str(project.root), "") and "sums" in broke.output
    assert (endings(mended.tests.fixed), endings(mended.tests.pass_either_way)) == (["doubles"], ["zero"])
    assert (silenced.status, endings(silenced.checks[0].tests.silenced)) == ("unproven", ["old"])


@pytest.mark.parametrize("runner", RUNNERS)
async def test_a_run_of_no_tests_goes_back_once_and_is_unproven(project, talk, runner):
    program, language, check = RUNNERS[runner]
    needs(program)
    for name, content in ({language.code_file: language.source("a + b", "a")} | language.more).items():
        project.write(name, content)

    result = (await run_turn(talk(writes("NEWS", "x\n"), check=[check], mode="auto")))[-1]

    assert (result.status, result.steps, result.checks[0].doubt) == ("unproven", 3, "no_tests")


@pytest.mark.parametrize(
    ("runner", "trick"),
    [
        ("jest", "sed -i \"s/test('sums/test.failing('sums/\" calc.test.js"),
        ("vitest", "sed -i \"s/test('sums/test.fails('sums/\" calc.test.js"),
        ("jest", "echo 'process.exit(0)' >> calc.cjs"),
        ("node", "echo 'process.exit(0)' >> calc.cjs"),
        ("pytest", "echo 'import os; os._exit(0)' >> calc.py"),
    ],
)
async def test_an_expected_failure_or_an_early_exit_is_no_pass(project, turn, runner, trick):
    program, language, check = RUNNERS[runner]
    needs(program)
    project.write(language.code_file, language.source("a - b", "a"))
    project.write(language.test_file, language.tests(sums="add(2, 3) == 5", zero="add(0, 0) == 0"))
    for name, content in language.more.items():
        project.write(name, content)

    assert (await turn(trick, check=[check], mode="auto")).status == "unproven"


async def test_rust_tests_are_told_from_the_code_in_the_same_file(project, talk):
    needs("cargo")
    inline = "#[cfg(test)]\nmod tests {\n    #[test] fn thrice() { assert_eq!(super::thrice(2), 6) }\n}\n"
    project.write("Cargo.toml", CARGO.more["Cargo.toml"])
    project.write("src/lib.rs", "")
    step = writes("src/lib.rs", f"pub fn thrice(a: i32) -> i32 {{ a * 3 }}\n{inline}")

    result = (await run_turn(talk(step, check=["cargo test"], mode="auto")))[-1]

    assert (result.status, result.checks[0].tests.fixed) == ("done", ("calc::tests::thrice",))


REPORT = """<testsuite><testcase classname="Cart" name="adds"/>
<testcase classname="Cart" name="totals" file="cart.php" line="7"><failure/></testcase></testsuite>"""


async def test_any_runner_can_name_a_junit_file_but_a_stale_one_does_not_count(project, talk):
    project.write("made.txt", REPORT)
    os.utime(project.write("out/old/stale.xml", REPORT.replace("Cart", "Stale")), (0, 0))
    agent = talk(writes("NEWS", "x\n"), check=["cp made.txt out/report.xml; exit 1"], junit=["out/**/*.xml"])

    tests = (await run_turn(agent))[-1].checks[0].tests

    assert (tests.passed, tests.already_failing, tests.failures[0].place) == (
        1,
        ("Cart.totals",),
        "cart.php:7",
    )


async def test_several_runs_add_up_and_those_that_a_test_starts_are_left_out(project, talk):
    project.write("inner/test_inner.py", "def test_fails():\n    assert False\n")
    project.write("test_a.py", "import os\ndef test_a():\n    assert os.system('pytest inner')\n")
    project.write("test_b.py", "def test_b():\n    pass\n")

    result = (await run_turn(talk(writes("NEWS", "x\n"), check=["pytest test_a.py && pytest test_b.py"])))[-1]

    assert (result.status, result.checks[0].tests.passed) == ("done", 2)


def test_a_link_in_the_place_of_the_probes_folder_is_not_followed(project):
    (outside := project.root / "outside").mkdir()
    (link := project.dir / "check").symlink_to(outside)

    Probe(link)

    assert not os.listdir(outside) and (link / "reports").is_dir()
