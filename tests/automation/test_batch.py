import json
import os
import signal

import distributed
import pytest

from handrail import Usage
from support.fakes import calls, says
from support.model_server import Stalls
from support.project import HANDRAIL, free_port, listens, running, wait_until


def write_tasks(project, count, **fields):
    project.write("repo/a.txt", "old\n")
    lines = [json.dumps({"id": f"t{n}", "repo": "repo", "task": f"Task {n}", **fields}) for n in range(count)]
    project.write("tasks.jsonl", "\ufeff" + "\r\n\r\n".join(lines))


def lines_of(project, name="results"):
    return [json.loads(line) for line in project.read(f"out/{name}.jsonl").splitlines()]


def editing(request):
    return (
        says("done") if request.results else calls("edit", path="a.txt", old_string="old", new_string="new")
    )


def dimes(count):
    """Steps that cost ten cents each at the price 1,1."""
    usage = Usage(90_000, 0, 10_000)
    return [says("", tool_calls=calls("glob", pattern=str(n)).tool_calls, usage=usage) for n in range(count)]


def start_cluster(project, size):
    """A scheduler's address, and its workers."""
    dask, address = HANDRAIL.with_name("dask"), f"tcp://127.0.0.1:{(port := free_port())}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    project.start("scheduler", "--port", str(port), *local, program=dask)
    wait_until(lambda: listens(port))
    worker = ["worker", address, "--nthreads=1", "--no-nanny", *local]
    return address, [project.start(*worker, program=dask) for _ in range(size)]


def test_each_task_leaves_a_patch_a_journal_and_a_line_and_is_not_run_twice(project, server):
    write_tasks(project, 3, setup="touch built", check="test -e built", grade="grep -q new a.txt")
    server.play(*[editing] * 6)

    runs = [project.handrail("batch", "tasks.jsonl", "--out", "out") for _ in range(2)]

    assert [run.code for run in runs] == [0, 0] and "done, passed  3" in runs[1].stdout
    assert len(server.requests) == 6 and "grep -q" not in server.requests[-1].text
    assert "+new" in project.read("out/patches/t0.patch") and "built" not in project.read(
        "out/patches/t0.patch"
    )
    assert "Task 1" in project.read("out/journals/t1.jsonl")
    assert project.read("repo/a.txt") == "old\n"


def test_a_task_s_check_runs_even_if_nothing_changed(project, server):
    write_tasks(project, 1, check="grep -q new a.txt")
    server.play(says("Fixed."), says("It is fixed."))

    project.handrail("batch", "tasks.jsonl", "--out", "out")

    assert lines_of(project)[0]["status"] == "checks_failed"


def test_swe_bench_s_fields_go_in_and_its_predictions_come_out(project, server):
    project.write("repo/a.txt", "old\n")
    project.commit(repo := project.dir / "repo")
    base = project.git("rev-parse", "HEAD", cwd=repo).strip()
    project.write("repo/a.txt", "later\n")
    project.commit(repo)
    task = {
        "instance_id": "x__x-1",
        "repo": "repo",
        "base_commit": base,
        "problem_statement": "Fix",
        "patch": "?",
    }
    project.write("tasks.jsonl", json.dumps(task))
    server.play(editing, editing)

    project.handrail("batch", "tasks.jsonl", "--out", "out")

    (prediction,) = lines_of(project, "predictions")
    assert prediction["instance_id"] == "x__x-1" and "-old\n+new" in prediction["model_patch"]


@pytest.mark.parametrize(
    "line",
    ["{", '{"id": "t0", "repo": "repo", "task": "again"}', '{"id": "../x", "repo": "repo", "task": "x"}'],
)
def test_a_malformed_line_is_named_before_anything_starts(project, server, line):
    write_tasks(project, 1)
    project.write("tasks.jsonl", f"{project.read('tasks.jsonl')}\n{line}")

    run = project.handrail("batch", "tasks.jsonl", "--out", "out")

    assert (run.code, server.requests) == (2, []) and "line 2" in run.stderr


def test_the_total_cost_holds_to_within_each_running_task_s_last_step(project, server):
    write_tasks(project, 6)
    server.play(*dimes(99))

    run = project.handrail(
        "batch", "tasks.jsonl", "--out", "out", "--workers", "2", "--price", "1,1", "--total-cost", "1"
    )

    assert run.code == 3 and "not_started" in run.stdout
    assert 10 <= len(server.requests) <= 12


def test_a_killed_worker_of_a_separate_cluster_loses_no_task_and_leaves_no_process(project, server):
    write_tasks(project, 4)
    address, workers = start_cluster(project, 2)
    server.play(calls("bash", command=f"exec -a {project.root} sleep 300"), *[editing] * 9)
    batch = project.start("batch", "tasks.jsonl", "--out", "out", "--scheduler", address)

    (sleeper,) = wait_until(lambda: running(project.root), 60)
    next(worker for worker in workers if worker.pid in [each.pid for each in sleeper.parents()]).kill()

    assert project.finish(batch).code == 0
    assert sorted((row["id"], row["status"]) for row in lines_of(project)) == [
        (f"t{n}", "done") for n in range(4)
    ]
    assert not running(project.root)


CAPPED = ("batch", "tasks.jsonl", "--out", "out", "--price", "1,1", "--total-cost", "0.55")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_batch_s_spending_counts_in_the_next_run_which_clears_its_folders(project, server, number):
    write_tasks(project, 1)
    (temporary := project.root / "tmp").mkdir()
    project.env["TMPDIR"] = str(temporary)
    server.play(*dimes(3), Stalls())
    stopped = project.start(*CAPPED)
    wait_until(lambda: len(server.requests) == 4, 90)
    wait_until((project.dir / "out/spending.jsonl").exists)
    wait_until(lambda: "270000" in project.read("out/spending.jsonl"))
    os.killpg(stopped.pid, number)
    project.finish(stopped)
    server.play(*dimes(9))

    assert project.handrail(*CAPPED).code == 3

    (row,) = lines_of(project)
    assert (len(server.requests), row["status"], row["cost_usd"]) == (3, "over_budget", pytest.approx(0.6))
    assert not list(temporary.iterdir())


def test_a_killed_worker_s_task_runs_again_on_what_is_left_of_its_share(project, server):
    write_tasks(project, 1)
    address, workers = start_cluster(project, 2)
    server.play(*dimes(3), calls("bash", command=f"exec -a {project.root} sleep 300"), *dimes(9))
    batch = project.start(*CAPPED, "--scheduler", address)

    (sleeper,) = wait_until(lambda: running(project.root), 90)
    next(worker for worker in workers if worker.pid in [each.pid for each in sleeper.parents()]).kill()

    assert project.finish(batch).code == 3
    assert (len(server.requests), lines_of(project)[0]["cost_usd"]) == (7, pytest.approx(0.6, abs=0.01))


def test_a_separate_cluster_stops_spending_when_its_batch_is_killed(project, server):
    write_tasks(project, 1)
    address, _ = start_cluster(project, 1)
    batch = project.start(*CAPPED, "--scheduler", address)

    def kill_the_batch(request):
        batch.kill()
        return calls("bash", command="sleep 2")

    server.play(kill_the_batch, *dimes(9))
    batch.wait(90)
    with distributed.Client(address) as client:
        client.submit(int).result(60)  # the worker's one thread is free again

    assert len(server.requests) <= 2


def test_the_answer_for_a_grade_is_not_written_through_a_link(project, server):
    notes = project.write("../home/notes", "mine")
    write_tasks(project, 1, grade='grep -q 42 "$ANSWER"')
    server.play(calls("bash", command=f'ln -s {notes} "$TMPDIR/../answer"'), says("42"))

    project.handrail("batch", "tasks.jsonl", "--out", "out")

    assert notes.read_text() == "mine" and lines_of(project)[0]["passed"]
