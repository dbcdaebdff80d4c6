"""Every path is covered, disposable or guarded."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from handrail import HandrailError
from handrail.core.approval import Answer
from handrail.core.messages import ToolResult
from handrail.core.reports import Remainder
from handrail.workspace.checkpoints.capture import choose_guarded
from handrail.workspace.checkpoints.snapshot import Trees
from handrail.workspace.checkpoints.store import Store
from support.fakes import ScriptedUser, calls, only, run_turn
from support.project import needs
from support.trees import tree

TAG = "Signature: 8a477f597d28d172789f06886806bc55"
BUILDS = '{"scripts": {"build": "vite build"}}'
SMALL = {"mode": "auto", "checkpoint_limit": "100 kB"}


@pytest.fixture
def weights(project):
    needs("bwrap")
    project.write("weights/small", "small")
    return project.write("weights/model.bin", bytes(200_000))


@pytest.mark.parametrize(
    ("folder", "evidence", "is_disposable"),
    [
        ("env", {"env/pyvenv.cfg": ""}, True),
        ("env", {}, False),
        ("env", {"env/pyvenv.cfg": "", "env/main.py": ""}, False),
        ("out", {"out/CACHEDIR.TAG": TAG}, True),
        ("out", {"out/CACHEDIR.TAG": "", "package.json": BUILDS, ".gitignore": "out/"}, False),
        ("node_modules", {"package.json": "{}"}, True),
        ("node_modules", {}, False),
        ("dist", {"package.json": BUILDS, ".gitignore": "/dist\r\n"}, True),
        ("dist", {"package.json": "{}", ".gitignore": "dist"}, False),
        ("build", {"package.json": BUILDS, ".gitignore": "dist"}, False),
        ("build", {"package.json": BUILDS, ".gitignore": "build", "build/signing.p12": ""}, False),
        ("__pycache__", {}, False),
    ],
)
async def test_only_evidence_makes_a_folder_disposable(
    project, turn, checkpoints, folder, evidence, is_disposable
):
    for name, text in evidence.items():
        project.write(name, text)
    file = project.write(f"{folder}/lib/file", "old")

    result = await turn(f"echo new > {file}")
    checkpoints.undo()

    assert result.remainders == ((Remainder("disposable", f"{folder}/"),) if is_disposable else ())
    assert file.read_text() == ("new\n" if is_disposable else "old")


async def test_a_turn_cannot_make_a_folder_disposable_behind_undo_s_back(project, turn, checkpoints):
    project.write("data/rows", "rows")
    before = tree(project.dir)

    await turn(f"echo '{TAG}' > data/CACHEDIR.TAG; rm data/rows")
    checkpoints.undo()

    assert tree(project.dir) == before


@pytest.mark.parametrize("name", ["node_modules/x/index.js", "weights/model.bin", "../outside"])
async def test_file_tools_save_a_file_wherever_it_is(project, turn, checkpoints, name):
    project.write("package.json", "{}")
    file = project.write(name, old := "old\n" + "line\n" * 40_000)

    result = await turn(calls("edit", path=name, old_string="old", new_string="new"), checkpoint_limit=1000)
    checkpoints.undo()

    assert (len(result.changes), result.remainders, file.read_text()) == (1, (), old)


async def test_an_added_folder_is_covered(project, turn, checkpoints):
    library = project.write("../library/a", "old").parent.resolve()

    result = await turn(f"rm {library}/a; touch {library}/b", add_dirs=[library])
    checkpoints.undo()

    assert result.changed_files == (f"{library}/a", f"{library}/b")
    assert os.listdir(library) == ["a"]


async def test_what_git_holds_does_not_count_against_the_limit(project, turn, checkpoints):
    project.write("tracked", data := os.urandom(300_000))
    project.write(".gitattributes", "*.txt text\n")
    project.write("converted.txt", "a\r\n")
    project.commit()

    result = await turn("rm -rf .git tracked converted.txt", checkpoint_limit=100_000)
    checkpoints.undo()

    assert not result.remainders and project.git("status", "--short") == ""
    assert ((project.dir / "tracked").read_bytes(), project.read("converted.txt")) == (data, "a\r\n")


async def test_what_does_not_fit_is_read_only_and_the_model_is_told_why(project, talk, weights):
    commands = [
        "echo x > weights/small",
        "echo > weights/model.bin",
        "mv weights free",
        "rm weights/model.bin",
    ]
    events = await run_turn(
        talk(*(calls("bash", command=each) for each in commands), check=["rm -f */*.bin"], **SMALL)
    )

    results = only(ToolResult, events)
    assert [result.ok for result in results] == [True, False, False, False]
    assert "No checkpoint can hold weights/model.bin" in results[0].output
    assert f"write({weights})" in results[-1].output
    assert weights.stat().st_size == 200_000


async def test_an_approved_write_goes_through_and_undo_keeps_what_may_be_its_only_copy(
    project, turn, checkpoints, weights
):
    user = ScriptedUser(True)
    command = "gzip weights/model.bin"

    result = await turn(calls("bash", command=command, access=["write(weights/)"]), user=user, **SMALL)

    assert "undo cannot bring back weights" in user.questions[0].reason
    assert result.remainders == (Remainder("uncovered", "weights/model.bin"),)
    assert checkpoints.undo().left == ("weights/model.bin.gz",)


@pytest.mark.parametrize("path", ["weights/model.bin", "weights"])
async def test_what_is_approved_can_be_deleted(turn, weights, path):
    await turn(
        calls("bash", command=f"rm -r {path}", access=[f"write({path})"]), user=ScriptedUser(True), **SMALL
    )

    assert not weights.exists()


async def test_where_nothing_can_guard_the_user_is_asked_and_always_is_remembered(project, turn, weights):
    options = SMALL | {"sandbox": "none", "allow": ["bash"]}
    assert (await turn("touch a", **options)).denied
    user = ScriptedUser(Answer(True, always=True))

    await turn("touch a", "touch b", user=user, **options)

    assert len(user.questions) == 1 and "weights/model.bin" in user.questions[0].reason
    assert (await turn("touch c", **options)).changed_files == ("c",)


@pytest.mark.parametrize("option", [{"mode": "full"}, {"checkpoints": False}])
async def test_nothing_is_guarded_in_full_or_without_checkpoints(turn, weights, option):
    await turn("rm weights/model.bin", **SMALL | option)

    assert not weights.exists()


async def test_with_no_checkpoint_at_all_the_first_write_is_asked_about(project, turn, checkpoints):
    thesis = project.write("thesis", "years")
    options = {"mode": "auto", "environ": project.env | {"PATH": "/nowhere"}}
    write = calls("edit", path="thesis", old_string="years", new_string="")

    refused = await turn(write, **options)
    assert "git is not installed" in refused.denied[0].reason and thesis.read_text() == "years"
    with pytest.raises(HandrailError, match="nothing to undo"):
        checkpoints.undo()

    await turn(write, user=ScriptedUser(True), **options)
    assert checkpoints.undo().remainders == (Remainder("unrecorded"),)


async def test_a_huge_output_costs_the_turn_nothing_else(project, turn, checkpoints):
    project.write("precious", "kept")
    project.write("grown", "small")

    result = await turn("rm precious; truncate -s 50G grown output")
    undone = checkpoints.undo()

    assert result.remainders == (Remainder("uncovered", "output"),)
    assert (project.read("precious"), project.read("grown")) == ("kept", "small")
    checkpoints.restore(undone.replaced)
    assert (project.dir / "grown").stat().st_size == 50 << 30


def test_many_small_files_are_guarded_by_their_folder():
    sizes = {f"data/train/{kind}/{n}": 10 for kind in range(20) for n in range(50)}
    sizes |= {"data/labels.csv": 5, "main.py": 5, "model.bin": 900}

    assert choose_guarded(sizes, 500, [""]) == ["data/train", "model.bin"]
    assert choose_guarded(sizes, 10_500, [""]) == ["model.bin"]


def test_snapshots_that_run_at_once_keep_each_object_whole(project):
    Store(project.settings()).objects.git.prepare()
    files = [project.write(f"{number:02}", bytes([number]) * 500_000) for number in range(40)]

    def keep(file):
        objects = Store(project.settings()).objects
        assert objects.link(str(file), f"pack/{file.name}", copy=True)
        return objects.read(f"pack/{file.name}") == file.read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(keep, files))


def test_a_snapshot_is_whole_after_trimming_a_store_that_no_turn_needs(project):
    project.write("a/b/same", "1")
    project.write("a/c/changed", "2")
    store = Store(project.settings(), cap=1)
    store.snapshot()
    with store.locked() as timeline:
        store.save_timeline(timeline)
        store.trim(timeline)
    project.write("a/c/changed", "three")

    versions = Trees(store.objects).versions(store.snapshot())

    with store.objects:
        found = {path: store.objects.read(each.blob) for path, each in versions.items() if each.blob}
    assert found == {"a/b/same": b"1", "a/c/changed": b"three"}
