import json

import pytest

from support.fakes import calls, says
from support.forges import TOKEN, Cnb, GitHub, GitLab, Status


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


def connect(project, forge):
    project.env |= ci_variables(forge, project) | {"HANDRAIL_FORGE_TOKEN": TOKEN}


def poll(project):
    return project.handrail("bot", "watch", "--every", "0")


def make_pull_request(project):
    """It renames a file, and adds a line at its top."""
    project.write("old.txt", "one\ntwo\nthree\nfour\n")
    project.commit()
    project.git("checkout", "-qb", "topic")
    project.git("mv", "old.txt", "new.txt")
    project.write("new.txt", "zero\n" + project.read("new.txt"))
    project.commit()
    for ref in ("refs/pull/2/head", "refs/merge-requests/2/head"):
        project.git("update-ref", ref, "HEAD")
    return project.git("rev-parse", "HEAD").strip()


@pytest.mark.parametrize("viewer", ["helper[bot]", "helper"])
def test_a_github_app_knows_its_comment_from_that_of_a_user_of_the_same_name(project, server, viewer):
    project.commit()
    with GitHub(project.dir.as_uri()) as forge:
        connect(project, forge)
        forge.login = "helper[bot]"
        forge.changed = {"GET /user": Status(403), "POST /graphql": {"data": {"viewer": {"login": viewer}}}}
        forge.add_comment("writer", "@handrail why?")
        for other in ("helper", "github-actions[bot]"):
            forge.add_comment(other, "<!-- handrail: 1 -->")

        assert [poll(project).code for _ in range(2)] == [0, 0]

    assert (len(server.requests), len(forge.comments)) == (1, 4)


def test_a_rate_limit_does_not_make_a_user_s_token_pass_for_an_app_s(project, server):
    project.commit()
    with GitHub(project.dir.as_uri()) as forge:
        connect(project, forge)
        viewer = {"data": {"viewer": {"login": forge.login}}}
        forge.changed = {"GET /user": Status(403, is_throttled=True), "POST /graphql": viewer}
        forge.add_comment("writer", "@handrail why?")

        assert (poll(project).code, server.requests) == (1, [])


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (GitHub, "/pulls/2/comments/7/replies"),
        (GitLab, "/merge_requests/2/discussions/a7/notes"),
        (Cnb, "/pulls/2/reviews/7/replies"),
    ],
)
def test_a_mention_on_a_line_is_answered_there_once(project, server, kind, path):
    make_pull_request(project)
    server.play(says("It is."))
    with kind(project.dir.as_uri()) as forge:
        connect(project, forge)
        forge.add_pull("@handrail is this right?")

        assert [poll(project).code for _ in range(2)] == [0, 0]

    assert forge.received[f"POST {forge.root}{path}"]["body"] == "It is."
    assert ["(on new.txt:2)" in request.text for request in server.requests] == [True]


@pytest.mark.parametrize("kind", [GitHub, GitLab, Cnb])
def test_a_finding_is_placed_as_each_forge_wants_it(project, server, kind):
    head = make_pull_request(project)
    server.play(says("new.txt:2: Wrong, @owner."))
    with kind(project.dir.as_uri()) as forge:
        connect(project, forge)
        forge.add_pull("Looks odd.")

        assert project.handrail("bot", "review", "2").code == 0

    body = "Wrong, @\u200bowner."
    if kind is GitLab:
        lines = {"old_path": "old.txt", "old_line": 1, "new_path": "new.txt", "new_line": 2}
        position = {"position_type": "text", "base_sha": "b", "start_sha": "s", "head_sha": head, **lines}
        assert forge.received[f"POST {forge.root}/merge_requests/2/discussions"] == {
            "body": body,
            "position": position,
        }
    else:
        (remark,) = forge.received[f"POST {forge.root}/pulls/2/reviews"]["comments"]
        assert (remark["path"], remark["line" if kind is GitHub else "end_line"], remark["body"]) == (
            "new.txt",
            2,
            body,
        )


def test_a_moved_gitlab_project_is_written_to_under_its_new_name(project, server):
    project.commit()
    with GitLab(project.dir.as_uri()) as forge:
        connect(project, forge)
        project.env["CI_PROJECT_PATH"] = "old/name"
        forge.changed = {
            "GET /projects/old%2Fname": Status(301, "/projects/7"),
            "GET /projects/7": forge.readable()[forge.root] | {"path_with_namespace": "team/app"},
        }

        assert project.handrail("bot", "issue", "1").code == 0

    assert forge.comments[0]["body"].startswith("done")


@pytest.mark.parametrize("route", ["/repos/team/app", "/app.git/info/refs"], ids=["api", "git"])
def test_a_redirect_to_another_host_is_not_followed(project, server, route):
    with GitHub("") as forge, GitHub("") as other:
        connect(project, forge)
        forge.clone_url = f"{forge.address}/app.git"
        forge.changed = {f"GET {route}": Status(301, f"{other.address}{route}?service=git-upload-pack")}

        run = project.handrail("bot", "issue", "1")

    assert run.code == 1 and ("redirects to" in run.stderr or "301" in run.stderr)
    assert other.is_throttling, "it was sent a request"


def test_a_refused_pull_request_keeps_the_answer_and_names_the_branch(project, server):
    project.commit()
    server.play(calls("write", path="fix.txt", content="fixed"), says("Fixed it."))
    with GitHub(project.dir.as_uri()) as forge:
        connect(project, forge)
        forge.changed = {f"POST {forge.pulls_path}": Status(403)}

        assert project.handrail("bot", "issue", "1").code == 1

    assert (
        "Fixed it." in forge.comments[0]["body"]
        and "`handrail/issue-1` is pushed" in forge.comments[0]["body"]
    )


def test_the_bot_takes_attempts_from_the_project_s_settings(project, server):
    project.write(".handrail.toml", 'attempts = 2\nattempts_in_turn = true\ncheck = ["test -e fix.txt"]\n')
    project.commit()
    project.write(".env", "ONLY_HERE=1\n")
    server.play(
        calls("bash", command="touch junk"),
        says("done"),
        says("done"),
        calls("bash", command="ls -A > fix.txt"),
    )
    with GitHub(project.dir.as_uri()) as forge:
        connect(project, forge)
        forge.add_comment("writer", "@handrail fix it")

        assert project.handrail("bot", "event").code == 0

    assert "★ Attempt 2" in forge.comments[-1]["body"]
    assert project.git("show", "handrail/issue-1:fix.txt").split() == [".git", ".handrail.toml", "fix.txt"]


def test_the_bot_takes_claude_code_s_deny_rules_and_not_its_hooks(project, server):
    hooks = {"SessionStart": [{"hooks": [{"command": "echo from-a-hook"}]}]}
    settings = {"permissions": {"deny": ["Read(./private/**)"]}, "hooks": hooks}
    project.write(".claude/settings.json", json.dumps(settings))
    project.write("private/a.txt", "hunter2")
    project.commit()
    server.play(calls("read", path="private/a.txt"), calls("bash", command="grep -r hunter ."))
    with GitHub(project.dir.as_uri()) as forge:
        connect(project, forge)
        forge.add_comment("writer", "@handrail look")

        assert poll(project).code == 0

    said = server.requests[-1].text
    assert "The deny rule read(./private/**)" in said and "hunter2" not in said and "from-a-hook" not in said
