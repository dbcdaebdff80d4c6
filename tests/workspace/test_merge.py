"""Bringing a worktree's work back."""

import shutil

import pytest

from handrail.core.errors import HandrailError
from handrail.workspace.checkpoints.disk import DRAFT
from handrail.workspace.checkpoints.history import Checkpoints
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.worktrees.merge import Conflict
from handrail.workspace.worktrees.source import Source
from handrail.workspace.worktrees.worktree import Worktree
from support.trees import tree

LINES = "".join(f"第 {number} 行\r\n" for number in range(20))
FIRST, LAST = "{ echo first; cat %s; } > t; cat t > %s; rm t", "echo last >> %s"


@pytest.fixture
def copy(project):
    project.write("a", LINES.encode("gbk"))
    project.write("d/b", "".join(f"b{number}\n" for number in range(20)))
    project.write("binary", b"\0one")
    (project.dir / "link").symlink_to("a")
    return Source(project.settings()).lasting("功能/x")


def run(project, folder, command):
    project.shell(f"cd '{folder}' && {command}")


@pytest.mark.parametrize(
    ("theirs", "ours", "both"),
    [
        (FIRST % ("a", "a"), LAST % "a", None),
        ("chmod +x binary", "printf '\\0two' > binary", None),
        ("ln -sf d link; rm binary; mkdir binary empty; touch binary/in", LAST % "a", None),
        ("touch -- '-n' 'new\nline' \"$(printf '\\326\\320')\"", LAST % "a", None),
        ("rm -r d; echo file > d", "rm a", None),
        (LAST % "a", LAST % "a", LAST % "a"),
        (
            "mv a moved; " + FIRST % ("moved", "moved"),
            LAST % "a",
            "mv a moved; " + FIRST % ("moved", "moved") + "; " + LAST % "moved",
        ),
        (LAST % "d/b", "mv d e", "mv d e; " + LAST % "e/b"),
        ("mv d e", LAST % "d/b", "mv d e; " + LAST % "e/b"),
        ("mv a c; " + LAST % "c", "mv a c", "mv a c; " + LAST % "c"),
        ("rm -r d", "touch d/mine", "rm d/b; touch d/mine"),
        ("touch d/new", "rm -r d", "rm d/b; touch d/new"),
    ],
)
def test_both_sides_changes_are_kept_and_undo_takes_back_the_copy_s(project, copy, theirs, ours, both):
    project.shell("cp -a . ../expected")
    run(project, project.root / "expected", both or f"{theirs}; {ours}")
    run(project, copy.path, theirs)
    run(project, project.dir, ours)
    before = tree(project.dir)

    applied = copy.apply("apply")

    assert tree(project.dir) == tree(project.root / "expected") and copy.work().changes == []
    if applied.changes:
        Checkpoints(project.settings()).undo()
        assert copy.work().changes
    assert tree(project.dir) == before


@pytest.mark.parametrize(
    ("theirs", "ours", "paths"),
    [
        ("echo theirs >> a", "echo ours >> a", ["a"]),
        ("printf '\\0two' > binary", "printf '\\0three' > binary", ["binary"]),
        ("rm a; ln -sf d link", "echo ours >> a; ln -sf binary link", ["a", "link"]),
        ("echo theirs >> a", "rm a", ["a"]),
        ("echo theirs > new", "echo ours > new", ["new"]),
        ("mv a one", "mv a two", ["a"]),
        ("touch d/new", "mv d ../outside; ln -s ../outside d", ["d"]),
        ("rm -r d; touch d", "touch d/mine", ["d"]),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_files(project, copy, theirs, ours, paths):
    run(project, copy.path, f"{theirs}; touch harmless")
    run(project, project.dir, ours)
    before, work = tree(project.dir), tree(copy.path)

    with pytest.raises(Conflict) as conflict:
        copy.apply("apply")

    assert list(conflict.value.paths) == paths and (tree(project.dir), tree(copy.path)) == (before, work)


def test_a_second_apply_brings_only_what_is_new(project, copy):
    run(project, copy.path, "echo one >> d/b; touch junk")
    copy.apply("apply")
    run(project, project.dir, "rm junk; " + FIRST % ("d/b", "d/b"))
    run(project, copy.path, "echo two >> d/b")

    again = Worktree.named(project.settings(), "功能/x")
    changes = again.apply("apply").changes

    assert [(change.path, change.added) for change in changes] == [("d/b", 1)]
    assert project.read("d/b").startswith("first\n") and project.read("d/b").endswith("b19\none\ntwo\n")
    assert not (project.dir / "junk").exists() and again.apply("apply").changes == ()


@pytest.mark.parametrize("how", ["by hand", "by an undo that is forgotten"])
def test_work_that_was_taken_back_is_unapplied_again(project, copy, how):
    original = project.read("d/b")
    run(project, copy.path, "echo one >> d/b")
    copy.apply("apply")
    if how == "by hand":
        project.write("d/b", original)
    else:
        Checkpoints(project.settings()).undo()
        shutil.rmtree(Store(project.settings()).folder)
    run(project, project.dir, FIRST % ("d/b", "d/b"))

    assert [change.path for change in copy.apply("apply").changes] == ["d/b"]
    assert project.read("d/b") == f"first\n{original}one\n"


@pytest.mark.parametrize("later", [FIRST % ("d/b", "d/b"), "sed -i.old s/one/uno/ d/b", "rm d/b"])
def test_work_that_was_built_on_stays_applied_without_its_checkpoint(project, copy, later):
    run(project, copy.path, "echo one >> d/b")
    copy.apply("apply")
    run(project, project.dir, later)
    shutil.rmtree(Store(project.settings()).folder)

    assert copy.work().changes == [] and copy.was_applied


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_edits_to_utf_16_text_are_merged(project, encoding):
    project.write("a", f"\ufeff{LINES}".encode(encoding))
    copy = Source(project.settings()).lasting("side")
    (copy.path / "a").write_bytes(f"\ufeff上\r\n{LINES}".encode(encoding))
    project.write("a", f"\ufeff{LINES}😀".encode(encoding))

    copy.apply("apply")

    assert (project.dir / "a").read_bytes() == f"\ufeff上\r\n{LINES}😀".encode(encoding)


def test_no_link_into_the_worktree_is_applied(project):
    project.write("a", "inside")
    project.write("large.bin", "x" * 2_000_000)
    copy = Source(project.settings(checkpoint_limit=1_000_000)).lasting("side")
    run(project, copy.path, 'ln -s "$PWD/a" link; mv large.bin moved.bin')

    applied = copy.apply("apply")

    assert [change.path for change in applied.changes] == ["link"] and copy.work().changes == []
    assert (project.dir / "link").readlink() == project.dir / "a"
    assert applied.left == ["large.bin", "moved.bin"]


def test_an_apply_that_was_killed_is_completed_and_can_be_undone(project, copy):
    run(project, copy.path, "mv a moved; echo one >> d/b")
    run(project, project.dir, LAST % "a")
    before, store = tree(project.dir), Store(project.settings())
    copy.apply("apply")
    after = tree(project.dir)
    with store.locked() as timeline:  # as it is after the removals, with a file half written
        timeline.replacing = timeline.done[-1]
        store.save_timeline(timeline)
    run(project, project.dir, "mv moved .handrail-undo.tmp")

    assert copy.apply("apply").changes == () and tree(project.dir) == after
    Checkpoints(project.settings()).undo()
    assert tree(project.dir) == before


def test_a_write_that_fails_takes_the_others_back(project, copy):
    run(project, copy.path, "echo one >> a; echo two >> d/b")
    (project.dir / "d" / DRAFT).mkdir()
    before = tree(project.dir)

    with pytest.raises(HandrailError, match="d/b could not be written"):
        copy.apply("apply")

    assert tree(project.dir) == before and len(copy.work().changes) == 2
