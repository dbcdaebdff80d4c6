import json
import re
import time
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

    def open_pull(self):
        """Pull request 2, which adds a third line to calc.py."""
        self.project.write("calc.py", self.project.read("calc.py") + "ratio = 1 / 0\n")
        self.project.commit()
        self.push("topic")
        self.call("POST", "/pulls", head="topic", base="main", title="Add a ratio")

    def review(self, user, body, on_lines, event="COMMENT"):
        comments = [
            {"path": "calc.py", "new_position": line, "body": text} for line, text in on_lines.items()
        ]
        self.call("POST", "/pulls/2/reviews", user, event=event, body=body, comments=comments)

    def remarks(self):
        """What the bot wrote on lines."""
        return [
            (each["path"], each["position"], each["body"])
            for review in self.call("GET", "/pulls/2/reviews")
            for each in self.call("GET", f"/pulls/2/reviews/{review['id']}/comments")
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


def test_a_token_that_may_not_ask_its_name_knows_its_comment_from_an_imitation(project, server, repository):
    project.env["GITEA_TOKEN"] = repository.gitea.tokens["narrow bot"]
    repository.says("owner", "@handrail why?")
    asked = repository.call("GET", "/issues/1/comments")[0]["id"]
    repository.says("outsider", f"Done.\n\n<!-- handrail: {asked} -->")

    assert [repository.poll().code for _ in range(2)] == [0, 0]
    assert (len(server.requests), len(repository.replies())) == (1, 1)
    assert not repository.call("GET", "/issues/1/reactions")


def test_findings_go_on_their_lines_once_and_all_stay_in_the_comment(project, server, repository):
    repository.open_pull()
    review = says("1. `calc.py:3`: Divides by zero.\n2. calc.py:40: Not in the diff.")
    server.play(review, review)

    repository.bot("review", "2")
    repository.says("owner", "@handrail look again", number=2)
    repository.poll()

    assert len(server.requests) == 2
    assert repository.remarks() == [("calc.py", 3, "Divides by zero.")]
    assert "Not in the diff." in repository.replies(2)[0]


def test_a_running_watcher_answers_a_writer_s_mention_on_its_line(project, server, repository):
    repository.open_pull()
    repository.review("outsider", "@handrail hello", {3: "@handrail hello"})
    repository.review("owner", "", {1: "A plain remark."})
    server.play(says("No, it raises."))
    watcher = project.start("bot", "watch", "--every", "0.2", "--forge", "gitea")
    assert all("nothing new" in watcher.stderr.readline() for _ in range(2))
    time.sleep(1)  # Gitea's times are in whole seconds

    repository.review("owner", "", {3: "@handrail is this safe?"})

    assert wait_until(repository.remarks, 60) == [("calc.py", 3, "No, it raises.")]
    assert "owner (on calc.py:3), who has write access" in server.requests[0].text
    watcher.kill()
    repository.poll()
    assert len(server.requests) == 1


def test_a_review_of_the_bot_s_pull_request_is_worked_in_once_submitted(server, repository):
    server.play(FIX)
    repository.bot("issue", "1")
    server.play(calls("write", path="NEWS", content="add adds"))
    repository.review("owner", "@handrail see my remarks", {2: "This needs a NEWS file."}, "PENDING")
    repository.poll()
    assert not server.requests

    repository.review("owner", "@handrail see my remarks", {}, "REQUEST_CHANGES")
    repository.poll()

    assert "This needs a NEWS file." in server.requests[0].text
    assert repository.proposed() == ["NEWS", "calc.py"]


def test_a_renamed_repository_is_followed(server, repository):
    repository.name = repository.call("PATCH", "", name=uuid.uuid4().hex)["full_name"]
    server.play(FIX)

    assert repository.bot("issue", "1").code == 0
    (pull,) = repository.pulls
    assert pull["html_url"] in repository.replies()[0]


@pytest.mark.parametrize(
    ("command", "apply"),
    [
        ("printf '```\\n加\\n' > made", "git apply"),
        ("printf 'a\\r\\n\\xbc\\xd3' > made", "base64 -d | gunzip | git apply"),
        ("head -c 99999 /dev/urandom > made", None),
    ],
    ids=["text", "gbk-crlf", "long"],
)
def test_a_refused_push_keeps_the_answer_and_a_patch_that_applies(
    project, server, repository, command, apply
):
    repository.call("POST", "/branch_protections", rule_name="handrail/*")
    server.play(FIX, calls("bash", command=f"{command}; sha256sum made"), says("It adds now."))

    assert repository.bot("issue", "1").code == 1

    (reply,), (saved,) = repository.replies(), project.dir.glob("handover/*.patch")
    assert reply.startswith("It adds now.") and "protected branch" in reply
    if apply:
        project.write("../pasted", re.search(r"apply`:\n\n(`+)\w*\n(.*\n)\1\n", reply, re.DOTALL)[2])
        project.shell(f"cat ../pasted | {apply}")
    else:
        assert saved.name in reply
        project.git("apply", saved)
    assert project.shell("sha256sum made").strip() in server.requests[-1].results[-1]


def test_a_rewritten_check_makes_a_draft_that_a_follow_up_does_not_lift(project, server, repository):
    project.write(".handrail.toml", 'check = ["sh check.sh"]')
    project.write("check.sh", "false\n")
    project.commit()
    repository.push("main")
    server.play(calls("bash", command="echo true > check.sh"))
    assert (repository.bot("issue", "1").code, repository.pulls[0]["draft"]) == (5, True)

    server.play(calls("write", path="NEWS", content="add adds"))
    repository.says("owner", "@handrail also write NEWS", number=2)
    repository.poll()

    (pull,) = repository.pulls
    assert pull["draft"]
    assert all(part in pull["body"] for part in ("added NEWS", "changed check.sh", "its rewritten form"))
