import json

import pytest

from handrail.automation.batch.dispatch import for_workers
from handrail.llm.endpoint import resolve
from support.fakes import calls, says
from support.forges import TOKEN, GitHub
from support.project import HANDRAIL, KEY, free_port, listens, needs, wait_until

SECRET = "dummy-5c1f8e2a7b9d4036"


def resolve_issue(project):
    """Run the bot, and return its exit code and all that it published."""
    project.commit()
    with GitHub(project.dir.as_uri()) as forge:
        project.env |= {"HANDRAIL_FORGE_TOKEN": TOKEN, "NPM_TOKEN": SECRET, "HANDRAIL_PASS_ENV": "NPM_TOKEN"}
        run = project.handrail(
            "bot", "issue", "1", "--forge=github", "--repo=team/app", "--api", forge.address
        )
    bodies = [post["body"] for post in (*forge.comments, *forge.pulls)]
    return run.code, "\n".join([*bodies, project.git("log", "-p", "--all")])


def test_the_bot_posts_no_secret_and_no_escape_code(project, server):
    answer = f"\x1b[31mIt\x1b[0m used {SECRET} and {TOKEN} at https://ci:hunter2@host.\x1b\x07"
    server.play(calls("write", path="fix.txt", content="fixed"), says(answer))

    code, published = resolve_issue(project)

    assert code == 0 and "+fixed" in published and "It used [masked:NPM_TOKEN]" in published
    assert [each for each in (SECRET, TOKEN, "hunter2", "\x1b", "\x07") if each in published] == []


@pytest.mark.parametrize("command", ["env > dump", 'printf "\\0%s" $NPM_TOKEN > dump', "touch $NPM_TOKEN"])
def test_the_bot_refuses_to_push_a_secret(project, server, command):
    server.play(calls("bash", command=command))

    code, published = resolve_issue(project)

    assert code == 1 and "would publish a secret: NPM_TOKEN" in published
    assert SECRET not in published and "handrail/issue-1" not in project.git("branch")


def test_a_batch_s_results_hold_no_secret(project, server):
    project.env |= {"NPM_TOKEN": SECRET, "HANDRAIL_PASS_ENV": "NPM_TOKEN"}
    project.write("repo/a.txt", "a")
    tasks = [{"id": "dump"}, {"id": "setup", "setup": "echo $NPM_TOKEN; false"}]
    project.write(
        "tasks.jsonl", "\n".join(json.dumps(task | {"repo": "repo", "task": "Go"}) for task in tasks)
    )
    server.play(calls("bash", command="env | tee dump"), says(f"It is {SECRET}."))

    project.handrail("batch", "tasks.jsonl", "--out", "out", "--workers", "1")

    written = "".join(path.read_text() for path in (project.dir / "out").rglob("*") if path.is_file())
    assert "would publish a secret" in written and "setup command failed" in written and SECRET not in written


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"DEEPSEEK_API_KEY": KEY}, {"model": "deepseek"}),
        ({"HANDRAIL_API_KEY": KEY}, {}),
        ({"MINE": KEY}, {"model": "mine/m", "api_key": SECRET}),
    ],
)
def test_workers_are_sent_only_the_key_in_use(project, variables, options):
    address = {"base_url": "http://127.0.0.1:9"}
    providers = {"mine": address | {"key_variable": "MINE"}, "other": address | {"api_key": SECRET}}
    environ = project.env | {"ANTHROPIC_API_KEY": SECRET} | variables
    settings = project.settings(environ=environ, providers=providers, **options)

    sent_options, sent_variables = for_workers(settings)

    assert SECRET not in repr([sent_options, sent_variables])
    there = resolve(project.settings(environ=project.env | sent_variables, **sent_options))
    assert (there.key, there.url) == (KEY, resolve(settings).url)


def test_a_scheduler_is_reached_with_dask_s_tls_settings(project, server):
    project.shell(
        f"{needs('openssl')} req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    )
    project.write("repo/a.txt", "a")
    project.write("tasks.jsonl", json.dumps({"id": "a", "repo": "repo", "task": "Go"}))
    address = f"tls://127.0.0.1:{(port := free_port())}"
    batch = ["batch", "tasks.jsonl", "--out", "out", "--scheduler"]
    without_certificates = project.handrail(*batch, address)
    own = {"key": f"{project.dir}/key.pem", "cert": f"{project.dir}/cert.pem"}
    tls = {"ca-file": own["cert"], "client": own, "scheduler": own, "worker": own}
    comm = {"require-encryption": True, "default-scheme": "tls", "tls": tls}
    project.write("../home/.config/dask/tls.json", json.dumps({"distributed": {"comm": comm}}))
    dask, local = HANDRAIL.with_name("dask"), ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    project.start("scheduler", "--port", str(port), *local, program=dask)
    wait_until(lambda: listens(port))
    project.start("worker", address, "--nthreads=1", "--no-nanny", *local, program=dask)

    in_clear = project.handrail(*batch, address.replace("tls:", "tcp:"))
    encrypted = project.handrail(*batch, address)

    assert all("distributed.comm" in run.stderr for run in (without_certificates, in_clear))
    assert (encrypted.code, len(server.requests)) == (0, 1)
