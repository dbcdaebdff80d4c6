import pytest

from handrail.automation.bot.remarks import find_remarks
from handrail.workspace.worktrees.origin import Origin

NAME = "源 码/[a].py"


@pytest.fixture
def remarks(project):
    """Finds remarks on a change to line 10 of 20."""
    for word in ("old", "new"):
        project.write(NAME, "same\n" * 9 + f"{word}\n" + "same\n" * 10)
        project.commit()
    origin = Origin(project.dir / ".git", project.env)
    return lambda text: [
        (each.line, each.old_line, each.body) for each in find_remarks(text, origin, "@~...@")
    ]


@pytest.mark.parametrize(
    "start",
    [
        "{}:10: ",
        "- `{}:10`: ",
        "1. **{}:10** — ",
        "**`{}:10-12`:** ",
        "{}:10：",
        "### ./{}:L10\n\n",
        "`{}:10:` ",
    ],
)
def test_a_citation_is_read_as_models_write_it(remarks, start):
    assert remarks(start.format(NAME) + "Wrong.") == [(10, None, "Wrong.")]


def test_a_finding_keeps_its_code_and_ends_with_its_paragraph(remarks):
    code = f"```\na\n\n{NAME}:9: quoted\n```"

    assert remarks(f"Two things.\n\n{NAME}:13: Try\n\n{code}\n\nThat is all.") == [(13, 13, f"Try\n\n{code}")]


def test_lines_that_the_diff_does_not_show_get_no_remark(remarks):
    assert remarks(f"{NAME}:14: Far.\nother.py:10: Unchanged.\n{NAME}:7: Near.") == [(7, 7, "Near.")]
