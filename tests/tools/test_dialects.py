import json

import pytest

from support.fakes import ScriptedModel, ScriptedUser, calls, run_turn

PETS = "*** Update File: pets.txt\n@@\n-cat\n+owl\n dog\n"


def patch(*sections):
    return f"*** Begin Patch\n{''.join(sections)}*** End Patch"


async def outputs(agent):
    await run_turn(agent)
    return [result.output for result in agent.llm.results]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("apply_patch", {"patch": patch(PETS)}),
        ("shell", {"command": ["apply_patch", patch(PETS)]}),
        ("shell", {"command": ["bash", "-lc", f"cd . && apply_patch <<'EOF'\n{patch(PETS)}\nEOF\n"]}),
        ("exec_command", {"cmd": f"cat <<'P' | apply_patch\n{patch(PETS)}\nP", "yield_time_ms": 1000}),
        ("MultiEdit", {"file_path": "pets.txt", "edits": [{"oldText": "cat", "newText": "owl"}]}),
        (
            "str_replace_editor",
            {"command": "str_replace", "path": "pets.txt", "old_str": "cat", "new_str": "owl"},
        ),
    ],
)
async def test_every_dialect_makes_the_same_edit_after_the_same_question(project, talk, tool, arguments):
    project.write("pets.txt", "cat\r\ndog")
    user = ScriptedUser(True)

    await run_turn(talk(calls(tool, **arguments), mode="ask", user=user))

    assert project.read("pets.txt") == "owl\r\ndog"
    assert ["-cat\n+owl" in question.detail for question in user.questions] == [True]


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        (
            "str_replace_editor",
            {"command": "view", "path": "a.txt", "view_range": [2, -1]},
            "2\tBeta\n3\tgamma",
        ),
        ("read_file", {"path": "a.txt", "start_line": 3, "end_line": 3}, "3\tgamma"),
        ("Grep", {"pattern": "beta", "-i": True, "output_mode": "files_with_matches"}, "a.txt"),
        ("Grep", {"pattern": "a$", "output_mode": "count", "type": "txt", "head_limit": 5}, "a.txt:3"),
        ("Grep", {"pattern": "Beta.*gamma", "multiline": True}, "a.txt:2:Beta\na.txt:3:gamma"),
        ("Grep", {"pattern": "Beta", "glob": "src/*.md,*.txt"}, "a.txt:2:Beta"),
        ("Grep", {"pattern": "Beta", "glob": ["!*.md", "!*.py"], "-o": True}, "a.txt:2:Beta"),
        ("update_plan", {"plan": [{"step": "Go", "status": "completed"}]}, "Plan shown: 1 of 1 done."),
        ("write", {"path": "b.json", "content": {"a": 1}}, "Created b.json."),
    ],
)
async def test_other_agents_arguments_are_understood(project, talk, tool, arguments, told):
    project.write("a.txt", "alpha\r\nBeta\r\ngamma\r\n")

    assert await outputs(talk(calls(tool, **arguments))) == [told]


async def test_a_patch_adds_moves_and_deletes_all_or_nothing(project, call):
    project.write("pets.txt", "cat\ndog\n").chmod(0o755)
    project.write("old.txt", "x\n")
    sections = ["*** Add File: a/new.txt\n+hi\n", "*** Delete File: old.txt\n"]
    move = "*** Update File: pets.txt\n*** Move to: zoo.txt\n@@\n-{}\n+owl\n"

    assert not (await call("apply_patch", input=patch(*sections, move.format("cow")))).ok
    assert sorted(path.name for path in project.dir.iterdir()) == ["old.txt", "pets.txt"]
    assert (await call("apply_patch", input=patch(*sections, move.format("dog")))).ok
    assert sorted(path.name for path in project.dir.iterdir()) == ["a", "zoo.txt"]
    assert (project.read("zoo.txt"), project.read("a/new.txt")) == ("cat\nowl\n", "hi\n")
    assert (project.dir / "zoo.txt").stat().st_mode & 0o777 == 0o755


async def test_a_hunk_that_fits_twice_needs_an_anchor(project, call):
    project.write("a.py", "def a():\n    pass\ndef b():\n    pass\n")
    section = "*** Update File: a.py\n@@{}\n-    pass\n+    return\n"

    assert "lines 2, 4" in (await call("apply_patch", input=patch(section.format("")))).output
    await call("apply_patch", input=patch(section.format(" def b():")))
    assert project.read("a.py") == "def a():\n    pass\ndef b():\n    return\n"


@pytest.mark.parametrize("rule", ["edit", "write(pets.txt)"])
async def test_a_rule_against_editing_binds_a_patch(project, tools_with, rule):
    project.write("pets.txt", "cat\ndog\n")

    assert (await tools_with(deny=[rule])("apply_patch", input=patch(PETS))).denied


async def test_several_edits_are_all_made_or_none(project, call):
    project.write("a.txt", "a b\n")
    edits = [{"old_string": "a", "new_string": "c"}, {"old_string": "z", "new_string": "d"}]

    assert "number 2" in (await call("edit", path="a.txt", edits=edits)).output
    assert project.read("a.txt") == "a b\n"


async def test_a_command_is_told_what_it_missed(project, talk):
    project.write("多agent文档.md", "")
    steps = [
        calls("bash", command=command) for command in ("export A=1", "cat '多 agent 文档.md'", "cd . && ls")
    ]

    exported, missed, listed = await outputs(talk(*steps))

    assert "will not last" in exported and "will not last" not in listed
    assert "The real name is 多agent文档.md" in missed


async def test_a_cycle_of_three_calls_is_stopped(talk):
    steps = [calls("read", path=name) for _ in range(10) for name in "abc"]

    result = (await run_turn(talk(*steps)))[-1]

    assert (result.status, result.steps) == ("limit", 15)


async def test_each_profile_offers_its_tools_within_the_budget(talk, monkeypatch):
    def offered(**options):
        prefix = talk(**options).prefix
        size = len(prefix.system.encode()) + len(json.dumps(prefix.tools, separators=(",", ":")))
        assert size < 6000
        return {tool["name"] for tool in prefix.tools}

    assert offered(prompt_size="minimal") == {"bash", "edit"}
    assert offered() & {"edit", "apply_patch"} == {"edit"}
    monkeypatch.setattr(ScriptedModel, "name", "openai/gpt-5.2", raising=False)
    assert offered() & {"edit", "apply_patch"} == {"apply_patch"}


async def test_the_first_message_describes_the_project_in_a_kilobyte(project, talk):
    for name in ("uv.lock", ".venv/bin/x", "test_a.py", *(f"file-{number}.txt" for number in range(300))):
        project.write(name, "")
    agent = talk()

    await run_turn(agent)

    note = agent.llm.notes[0]
    assert len(note.encode()) <= 1000
    assert all(fact in note for fact in ("manager: uv", "led by .venv/bin", "pytest", "file-0.txt"))


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("a:\n r\nb:\n s\nc:\n r\n", "@@ b:\n- s\n+ S\n@@ a:\n- r\n+ R\n", "a:\n R\nb:\n S\nc:\n r\n"),
        ("a\nb\nc\n", "@@\n-c\n+C\n\n@@\n-a\n+A\n", "A\nb\nC\n"),
        ("a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C\n", "A\nb\nC\n"),
        ("a\nb\n", "@@\n-a\n+A\n@@\n-a\n+B\n", "a\nb\n"),
        ("a\nb", "@@\n-b\n\\ No newline at end of file\n+B\n@@\n+c\n", "a\nB\nc"),
    ],
)
async def test_hunks_land_where_they_are_meant_in_any_order(project, call, before, hunks, after):
    project.write("a.txt", before)

    await call("apply_patch", input=patch(f"*** Update File: a.txt\n{hunks}"))

    assert project.read("a.txt") == after


async def test_nothing_runs_of_a_command_that_holds_a_patch_among_others(project, call):
    result = await call("bash", command=f"apply_patch <<'EOF'\n{patch(PETS)}\nEOF\ntouch tested")

    assert "apply_patch alone" in result.output and not (project.dir / "tested").exists()
