import json
import shutil
from pathlib import Path

from handrail.conversation.resuming import LATEST
from handrail.project.stored import Stored
from support.fakes import submit

SAMPLE = Path(__file__).parents[1] / "knowledge/stored/format-1.tar.gz"


async def test_the_model_is_told_when_an_old_turn_is_undone(project, converse):
    shutil.unpack_archive(SAMPLE, project.state, filter="data")
    (project.state / "projects/sample").rename(project.settings().project_dir)
    project.write("app.py", "retries = 30\n")
    conversation = converse(resume=LATEST)

    await submit(conversation, "/undo", "Go on.")

    assert project.read("app.py") == "retries = 3\n"
    assert any("ran undo" in note and "app.py" in note for note in conversation.runtime.agent.llm.notes)


def test_an_undo_that_was_only_told_in_a_note_marks_its_turn(tmp_path):
    note = "The user ran undo, so read these files again before using them.\nUndid: Write a.\n  removed a"
    events = [
        {"type": "user", "text": "Write\na."},
        {"type": "result", "status": "done"},
        {"type": "user", "text": "Next.", "notes": [note]},
    ]
    lines = (json.dumps({"format": 1, "time": time, "event": event}) for time, event in enumerate(events))
    (path := tmp_path / "old.jsonl").write_text("\n".join(lines))

    assert [turn.undone for turn in Stored(path).turns] == [True, False]
