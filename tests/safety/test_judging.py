"""Commands are only judged here, never run."""

from pathlib import Path

import pytest

from handrail.core.access import Bash
from handrail.safety.boundary import Boundary
from handrail.safety.judge import Judge
from handrail.safety.rules import Rules
from handrail.safety.sandbox import Sandbox


class Confining(Sandbox):
    name = "confining"


def judge_for(project, allow=()):
    settings = project.settings()
    boundary = Boundary(settings)
    return Judge(
        settings, boundary, Confining(settings, boundary), Rules(allow, settings), Rules((), settings)
    )


def test_every_command_in_the_table_counts_as_what_it_is(project):
    for name in ("app.py", "src/a.py", ".env", "data/rows.csv", "dist/a.js"):
        project.write(name, "x")
    project.write(".gitignore", "data/\ndist/\n")
    project.commit()
    project.write("app.py", "the user's work")
    judge = judge_for(project)
    _, *sections = Path(__file__).with_name("commands.txt").read_text().strip().split("\n\n")
    expected = {line: kind.strip("[]") for kind, *lines in map(str.splitlines, sections) for line in lines}

    def kind_of(command):
        ask, auto = (judge.verdict(mode, Bash(command, project.dir)) for mode in ("ask", "auto"))
        return "risky" if auto.concern else "writes" if ask.concern else "reads"

    assert len(expected) >= 150
    assert {command: kind_of(command) for command in expected} == expected


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("make test", True),
        ("cd src && make test | tail", True),
        ("make test; rm app.py", False),
        ("make $(touch a)", False),
        ("make test > app.py", False),
        ("maker", False),
    ],
)
def test_an_allow_rule_must_name_every_part_that_acts(project, command, allowed):
    verdict = judge_for(project, allow=["bash(make *)"]).verdict("ask", Bash(command, project.dir))

    assert bool(verdict.rule) == allowed


@pytest.mark.parametrize(
    "command",
    ["git push", "ls; git -C . push origin", "bash -c 'git push'", "cat secrets/a", "wc < secrets/a"],
)
def test_a_deny_rule_finds_what_it_names_in_any_part(project, command):
    judge, deny = judge_for(project), Rules(["bash(git push *)", "read(secrets/**)"], project.settings())

    assert judge.naming_rule(deny, Bash(command, project.dir))
    assert not judge.naming_rule(deny, Bash("git status", project.dir))
