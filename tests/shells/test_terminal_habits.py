import subprocess
import sys
import time

import pytest
from rich.text import Text

from handrail import Answer, Asked, Question, TurnResult
from handrail.conversation.updates import Answered
from handrail.core.events import ToolStarted, TurnStarted
from handrail.core.messages import ToolCall, ToolResult
from handrail.shells.terminal.attention import BELL, Attention
from handrail.shells.terminal.view import View
from handrail.shells.tty.approval import PAUSE_SECONDS
from support.fakes import calls, says
from support.project import wait_until
from support.terminal import Terminal


@pytest.fixture
def terminal(project, server):
    project.env |= {"EDITOR": "sed -i s/draft/edited/", "PAGER": f"tee {project.root}/paged"}
    terminal = Terminal(project)
    terminal.shows("context")
    yield terminal
    terminal.close()


def last_message(server):
    return wait_until(lambda: server.requests)[-1].messages[-1]["content"]


def test_shift_tab_plans_and_the_edited_plan_is_carried_out(project, server, terminal):
    server.play(says("1. The draft step"), calls("write", path="a", content="x"))
    terminal.press("BTab")
    terminal.shows("plan, then auto")
    terminal.enter("Add a.")

    for asked, key in enumerate("ey", 1):
        terminal.shows("Carry out this plan?", asked)
        time.sleep(PAUSE_SECONDS * 2)
        assert (
            terminal.tmux("display", "-p", "#{pane_title} #{window_bell_flag}").strip()
            == "Waiting for you · handrail · project 1"
        )
        terminal.press(key)

    terminal.shows("added a")
    assert "The edited step" in terminal.text() and "1. The edited step" in server.requests[1].text


@pytest.mark.parametrize("bracketing", [["-p"], []], ids=["bracketed", "bare"])
def test_a_long_paste_is_folded_and_sent_whole(project, server, terminal, bracketing):
    text = "\n".join(f"第{number}行\tand more" for number in range(2000))
    terminal.tmux("load-buffer", str(project.write("log", text)))

    terminal.tmux("paste-buffer", *bracketing)
    terminal.shows("› [2000 lines pasted]")
    terminal.press("C-a", "x", "Enter")

    assert last_message(server).endswith(f"x{text}") and len(server.requests) == 1
    assert "第7行" not in terminal.text()


def test_the_model_is_found_by_searching_and_the_answer_is_copied(server, terminal):
    server.models = [f"model-{number}" for number in range(40)]
    server.play(says("你好"))
    terminal.tmux("set", "-g", "set-clipboard", "on")

    terminal.enter("/model")
    terminal.shows("1/41")
    terminal.press("-l", "37")
    terminal.shows("1/1 ")
    terminal.press("Enter")
    terminal.shows("The model is model-37.")
    terminal.enter("Hello.")
    terminal.shows("tokens in")
    terminal.enter("/copy")

    assert server.requests[0].body["model"] == "model-37"
    assert wait_until(lambda: terminal.tmux("list-buffers", "-F", "#{buffer_sample}").strip()) == "你好"


def test_only_a_long_diff_goes_to_the_pager(project, server, terminal):
    paged = project.root / "paged"
    for turn, lines in enumerate((3, 100), 1):
        server.play(calls("write", path=f"file{lines}", content="line\n" * lines))
        terminal.enter("Write.")
        terminal.shows("tokens in", turn)
        assert not paged.exists()
        terminal.enter("/diff")
        terminal.shows(f"+++ b/file{lines}")

    wait_until(lambda: paged.exists() and paged.read_text().count("+line") == 100)


@pytest.mark.parametrize(
    ("seconds", "last", "rings", "bells"),
    [
        (2, TurnResult("done"), True, 0),
        (60, TurnResult("failed"), True, 1),
        (60, TurnResult("interrupted"), True, 0),
        (0, Asked("1", Question("Go?", "")), True, 1),
        (0, Asked("1", Question("Go?", "")), False, 0),
        (60, Answered("1", Answer(True)), True, 0),
    ],
)
def test_the_bell_is_for_a_question_or_a_long_turn_s_end(seconds, last, rings, bells):
    written = []
    attention = Attention(written.append, "odd\afolder", rings, iter([0, seconds]).__next__)

    attention.observe(TurnStarted("1"))
    attention.observe(last)

    assert "".join(written).count(BELL) == bells


def test_less_is_told_the_encoding_that_a_missing_locale_cannot_tell_it(project, server):
    project.env |= {"LC_ALL": "xx_XX.UTF-8", "PAGER": "printenv LESSCHARSET"}
    server.play(calls("write", path="a", content="行\n" * 100))
    terminal = Terminal(project)
    try:
        terminal.shows("context")
        terminal.enter("Write.")
        terminal.shows("tokens in")
        terminal.enter("/diff")
        terminal.shows("utf-8")
    finally:
        terminal.close()


def drawn(result):
    written = []
    view = View(written.append)
    view.show(ToolStarted(ToolCall(result.id, result.name, {})))
    view.show(result)
    return Text.from_ansi("".join(written))


def test_each_file_of_a_patch_is_drawn_as_a_file_even_if_it_was_clipped():
    first, second = (f"--- {name}\n+++ {name}\n@@ -1 +1 @@\n-old\n+new\n" for name in "ab")

    text = drawn(ToolResult("1", "apply_patch", True, "", diff=f"{first}{second}--- c\n+++ c\n@@ -"))

    coloured = [
        text.plain[span.start : span.end] for span in text.spans if span.style.color and not span.style.bold
    ]
    assert [line for line in coloured if line[0] in "+-"] == ["-old", "+new", "-old", "+new"]
    assert "+++ b" in text.plain and "+++ c" in text.plain


def test_a_note_after_the_exit_code_is_shown():
    text = drawn(ToolResult("1", "bash", True, "out\n[exit code 0]\n[A note.]", exit_code=0))

    assert text.plain.split("\n")[1:3] == ["  out", "  [A note.]"]


def test_the_prompt_does_not_wait_for_rich():
    code = "import sys, handrail.shells.terminal.chat; assert 'rich' not in sys.modules"

    subprocess.run([sys.executable, "-c", code], check=True)
