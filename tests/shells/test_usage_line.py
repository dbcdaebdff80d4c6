import pytest


@pytest.mark.parametrize("arguments", [["-p", "--help"], ["--no-such-flag"]])
def test_the_usage_line_of_a_task_names_no_command(project, arguments):
    run = project.handrail(*arguments)

    assert (run.stdout + run.stderr).startswith("Usage: handrail [OPTIONS] TASK...\n")
