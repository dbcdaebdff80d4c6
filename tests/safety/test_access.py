"""`bash`'s argument `access`."""

import pytest

from support.fakes import ScriptedUser
from support.project import needs


@pytest.fixture
def outside(project):
    needs("bwrap")
    (folder := project.root / "outside").mkdir()
    return folder


async def test_an_approved_folder_is_writable_for_that_call_alone(tools_with, outside):
    user = ScriptedUser(True)
    call = tools_with(user)

    assert (await call("bash", command=f"echo 1 > {outside}/a", access=[f"write({outside}/)"])).ok
    assert not (await call("bash", command=f"echo 2 > {outside}/a")).ok
    assert (outside / "a").read_text() == "1\n"
    assert [question.always for question in user.questions] == [f"write({outside})"]


async def test_a_command_whose_access_is_refused_does_not_run(project, tools_with):
    result = await tools_with()("bash", command="touch ran", access=[f"read({project.home})"])

    assert result.denied and not (project.dir / "ran").exists()


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("write", "access takes"),
        ("bash(ls)", "access takes"),
        ("write(nowhere)", "does not exist"),
        ("write(~)", "protected"),
    ],
)
async def test_access_that_cannot_be_given_is_explained(tools_with, rule, said):
    result = await tools_with(ScriptedUser(True))("bash", command="touch a", access=[rule])

    assert not result.ok and said in result.output
