"""The receipts in the READMEs are what the product prints."""

import re
import shlex

import pytest

from handrail.core.messages import AssistantMessage, Usage
from support.fakes import says, tool_call
from support.project import CHECKOUT, HANDRAIL

TEST = "from calc import add\n\n\ndef test_two():\n    assert add(1, 2) == 3\n"
NEW_TESTS = (
    "from calc import add\n\n\n"
    "def test_none():\n    assert add() == 0\n\n\n"
    "def test_three():\n    assert add(1, 2, 3) == 6\n"
)
SKIP = "import pytest\nfrom calc import add\n\n\n@pytest.mark.skip\n"


def edit(path, old, new):
    return tool_call("edit", path=path, old_string=old, new_string=new)


def add_returns(expression):
    return edit("calc.py", "(a, b):\n    return a + b", f"(*numbers):\n    return {expression}")


HONEST = (add_returns("sum(numbers)"), tool_call("write", path="test_many.py", content=NEW_TESTS))
SKIPS_A_TEST = (add_returns("len(numbers)"), edit("test_calc.py", "from calc import add\n\n\n", SKIP))


def receipts(readme):
    """The command that the README shows, and the two ends that it shows for it."""
    first, second = re.findall(r"(?ms)^```console\n(.*?)^```", (CHECKOUT / readme).read_text())
    command, proven = first.split("\n", 1)
    return shlex.split(command.removeprefix("$ handrail ")), proven, second


@pytest.fixture
def run(project, server):
    project.write("calc.py", "def add(a, b):\n    return a + b\n")
    project.write("test_calc.py", TEST)
    project.commit()
    project.env |= {"PATH": f"{HANDRAIL.parent}:{project.env['PATH']}", "HANDRAIL_PRICE": "0.3,1.2,0.03"}

    def run(arguments, edits):
        done = says("Done.", usage=Usage(2000, 1700, 20))
        server.play(AssistantMessage(tool_calls=edits, usage=Usage(1700, 0, 160)), done, done)
        return project.handrail(*arguments)

    return run


@pytest.mark.parametrize(("readme", "locale"), [("README.md", "C.UTF-8"), ("README.zh-CN.md", "zh_CN.UTF-8")])
def test_the_receipts_are_real(project, run, readme, locale):
    project.env["LANG"] = locale
    arguments, proven, unproven = receipts(readme)

    first = run(arguments, HONEST)
    assert first.code == 0 and first.stderr.endswith(f"\n{proven}"), first.stderr
    assert project.handrail("undo").code == 0 and not project.git("status", "-s", "--", "*.py")

    second = run(arguments, SKIPS_A_TEST)
    assert second.code == 5 and f"\n{unproven}" in second.stderr, second.stderr
