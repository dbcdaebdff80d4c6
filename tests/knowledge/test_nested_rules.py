import pytest

from handrail.core.events import Loaded
from support.fakes import calls, only, run_turn


@pytest.mark.parametrize(
    "command",
    [
        "cd app && sed -i s/x/y/ 'my pages/x'",
        'cat "app/my pages/x"',
        r"cat app/my\ pages/x",
        "cd app; echo y > 'my pages/new'",
        "cat $PWD/app/'my pages'/x",
    ],
)
async def test_a_command_that_works_in_a_folder_brings_its_rules(project, talk, command):
    project.write("app/my pages/x", "x\n")
    project.write("app/my pages/AGENTS.md", "Use tabs.\n")
    project.write("other/AGENTS.md", "Use spaces.\n")

    events = await run_turn(talk(calls("bash", command=command)))

    assert [each.name for each in only(Loaded, events)] == ["app/my pages/AGENTS.md"]
