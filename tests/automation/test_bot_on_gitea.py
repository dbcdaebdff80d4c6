import json
import uuid

import pytest

from support.fakes import calls, says
from support.gitea import serving
from support.model_server import Stalls
from support.project import wait_until

FIX = calls("edit", path="calc.py", old_string="a - b", new_string="a + b")
SETTINGS = 'setup = "touch from-setup"\ncheck = ["test -e from-setup && grep -q \'a + b\' calc.py"]'


@pytest.fixture(scope="module")
def gitea():
    with serving() as gitea:
        yield gitea


class Repository:
    """A new repository with one bug, and one issue about it."""

    def __init__(self, gitea, project):
        self.gitea, self.project, self.name = gitea, project, f"owner/{uuid.uuid4().hex}"
        gitea.call(
            "owner", "POST", "/user/repos", name=self.name.removeprefix("owner/"), default_branch="main"
        )
        self.call("PUT", "/collaborators/bot", permission="write")
        project.write("calc.py", "def add(a, b):\n    return a - b\n")
        project.write(".handrail.toml", SETTINGS)
        project.commit()
        project.git("remote", "add", "origin", f"{gitea.url}/{self.name}.git")
        self.push("main")
        self.call(
            "POST",
            "/issues",
            "outsider",
            title="add is wrong $(touch ran)",
            body="<!-- hidden -->It subtracts.",
        )
        project.env["GITEA_TOKEN"] = gitea.tokens["bot"]

    def call(self, method, path, user="owner", **body):
        return self.gitea.call(user, method, f"/repos/{self.name}{path}", **body)

    def push(self, branch):
        header = f"http.extraHeader=Authorization: token {self.gitea.tokens['owner']}"
        self.project.git("-c", header, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        wait_until(lambda: branch in [each["name"] for each in self.call("GET", "/branches") or ()])

    def bot(self, *arguments):
        return self.project.handrail("bot", *arguments, "--forge", "gitea")

    def poll(self):
        return self.bot("watch", "--every", "0")

    def says(self, user, text, number=1):
        self.call("POST", f"/issues/{number}/comments", user, body=text)

    def replies(self, number=1):
        return [
            each["body"]
            for each in self.call("GET", f"/issues/{number}/comments")
            if each["user"]["login"] == "bot"
        ]

    @property
    def pulls(self):
        return self.call("GET", "/pulls")

    def proposed(self):
        self.project.git("fetch", "-q", "origin")
        return self.project.git("diff", "--name-only", "origin/main", "origin/handrail/issue-1").split()


@pytest.fixture
def repository(gitea, project, server):
    return Repository(gitea, project)


def test_an_issue_becomes_a_pull_request_whose_check_passes_once_only(project, server, repository):
    server.play(
        calls("bash", command="env; cat .git/config"),
        FIX,
        says("Fixed, @owner."),
    )

    assert [repository.bot("issue", "1").code for _ in range(2)] == [0, 0]

    (pull,), (reply,) = repository.pulls, repository.replies()
    assert not pull["draft"] and "calc.py: passed" in pull["body"] and "Closes #1" in pull["body"]
    assert pull["html_url"] in reply and "@owner" not in reply
    assert repository.proposed() == ["calc.py"]
    assert (
        len(server.requests) == 3
        and "hidden" not in server.requests[0].text.partition("add is wrong")[2][:99]
    )
    stored = "".join(path.read_text() for path in project.state.rglob("*.jsonl"))
    assert project.env["GITEA_TOKEN"] not in server.requests[-1].text + stored


def test_only_a_writer_s_mention_or_label_starts_it_and_a_follow_up_goes_on(server, repository):
    repository.says("outsider", "@handrail fix it")
    repository.poll()
    assert (server.requests, repository.replies()) == ([], [])

    server.play(FIX)
    repository.call("POST", "/labels", name="handrail", color="#00aa00")
    repository.call("POST", "/issues/1/labels", labels=["handrail"])
    repository.poll()
    assert repository.proposed() == ["calc.py"]

    server.play(calls("write", path="NEWS", content="add adds"))
    repository.says("owner", "@handrail also write NEWS", number=2)
    for _ in range(2):
        repository.poll()
    assert repository.proposed() == ["NEWS", "calc.py"]
    assert (len(repository.pulls), len(repository.replies()), len(server.requests)) == (1, 1, 2)


def test_a_failing_check_makes_a_draft_also_after_a_crash(project, server, repository):
    server.play(Stalls())
    crashed = project.start("bot", "issue", "1", "--forge", "gitea")
    wait_until(lambda: server.requests)
    crashed.kill()
    server.play(calls("write", path="notes", content="no fix"))

    assert repository.bot("issue", "1").code == 4
    assert ([pull["draft"] for pull in repository.pulls], len(repository.replies())) == ([True], 1)


def test_a_question_in_a_ci_event_gets_an_answer_and_no_pull_request(project, server, repository):
    repository.says("owner", "@handrail why?")
    event = {"action": "created", "issue": repository.call("GET", "/issues/1")}
    project.env |= {
        "GITHUB_EVENT_PATH": str(project.write("../event.json", json.dumps(event))),
        "GITHUB_REPOSITORY": repository.name,
        "GITHUB_API_URL": f"{repository.gitea.url}/api/v1",
    }
    server.play(says("Because of a typo."))

    assert project.handrail("bot", "event").code == 0
    assert repository.replies()[0].startswith("Because of a typo.") and not repository.pulls


def test_a_review_only_reads_whatever_the_pull_request_s_settings_say(project, server, repository):
    project.write(".handrail.toml", 'mode = "full"')
    project.commit()
    repository.push("topic")
    repository.call("POST", "/pulls", head="topic", base="main", title="Loosen")
    server.play(FIX, says("It lifts the sandbox."))

    assert repository.bot("review").code == 0
    assert '+mode = \\"full\\"' in server.requests[0].text and "read-only" in server.requests[1].results[0]
    assert repository.replies(2)[0].startswith("It lifts the sandbox.")


def test_with_no_sandbox_the_agent_runs_only_in_a_stage_that_lacks_the_token(project, server, repository):
    def stage(name):
        return repository.bot("issue", "1", "--stage", name, "--handover", "../handover").code

    project.env["HANDRAIL_SANDBOX"] = "none"
    server.play(FIX)
    assert (repository.bot("issue", "1").code, stage("prepare"), stage("work"), server.requests) == (
        2,
        0,
        2,
        [],
    )

    token = project.env.pop("GITEA_TOKEN")
    assert stage("work") == 0
    project.env["GITEA_TOKEN"] = token

    assert (stage("publish"), repository.proposed()) == (0, ["calc.py"])
    assert not any(token.encode() in path.read_bytes() for path in project.root.rglob("*") if path.is_file())
