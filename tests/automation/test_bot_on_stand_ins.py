import json

import pytest

from support.fakes import calls, says
from support.forges import TOKEN, Cnb, GitHub, GitLab


def ci_variables(forge, project):
    """What each forge's CI gives a job that a comment started."""
    event = (
        {"issue": {"number": 1}}
        if isinstance(forge, GitHub)
        else {"object_kind": "note", "issue": {"iid": 1}}
    )
    path = str(project.write("../event.json", json.dumps(event)))
    return {
        GitHub: {"GITHUB_API_URL": forge.address, "GITHUB_REPOSITORY": "team/app", "GITHUB_EVENT_PATH": path},
        GitLab: {"CI_API_V4_URL": forge.address, "CI_PROJECT_PATH": "team/app", "TRIGGER_PAYLOAD": path},
        Cnb: {"CNB_API_ENDPOINT": forge.address, "CNB_REPO_SLUG": "team/app", "CNB_ISSUE_IID": "1"},
    }[type(forge)]


@pytest.mark.parametrize("kind", [GitHub, GitLab, Cnb])
def test_a_writer_s_mention_on_a_late_page_makes_one_pull_request(project, server, kind):
    project.commit()
    with kind(project.dir.as_uri()) as forge:
        project.env |= ci_variables(forge, project) | {"HANDRAIL_FORGE_TOKEN": TOKEN}
        for author in ("outsider", "broken", "bot"):
            forge.add_comment(author, "@handrail fix it")
        assert (project.handrail("bot", "watch", "--every", "0").code, server.requests) == (0, [])

        server.play(calls("write", path="fix.txt", content="fixed"))
        forge.add_comment("writer", "@handrail please")
        assert [project.handrail("bot", "event").code for _ in range(2)] == [0, 0]

    assert (len(forge.pulls), len(forge.comments), len(server.requests)) == (1, 5, 2)
    assert "added fix.txt" in forge.comments[-1]["body"]
    assert project.git("show", "handrail/issue-1:fix.txt") == "fixed"


def test_a_failed_pipeline_is_explained_without_its_token(project, server):
    project.env["GITHUB_TOKEN"] = TOKEN
    project.write("ci.log", f"\x1b[31mAssertionError\x1b[0m with {TOKEN}\n")
    server.play(says("A test failed."))

    assert project.handrail("bot", "explain", "ci.log").stdout == "A test failed.\n"
    assert "AssertionError with" in server.requests[0].text and TOKEN not in server.requests[0].text
