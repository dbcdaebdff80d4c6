import time

import pytest

from handrail.shells.tty.approval import PAUSE_SECONDS
from support.fakes import calls, says
from support.model_server import Stalls
from support.project import KEY, PNG, SERVE, running, wait_until
from support.terminal import Terminal


@pytest.fixture
def start(project, server):
    terminals = []

    def start(*arguments, until="context", **options):
        terminals.append(terminal := Terminal(project, *arguments, **options))
        terminal.shows(until)
        return terminal

    yield start
    for terminal in terminals:
        terminal.close()


def answer(terminal, key, question=1):
    terminal.shows("Why:", question)
    time.sleep(PAUSE_SECONDS * 2)
    terminal.press(key)


def test_a_conversation_with_an_approval_a_paste_two_interrupts_and_an_undo(project, server, start):
    project.write("app.py", "retries = 3\n")
    server.play(
        calls("edit", path="app.py", old_string="3", new_string="30"),
        says("It is **30** now."),
        calls("bash", command=f"echo wait''ing; exec -a {project.root} sleep 300"),
        Stalls(says("The first half\n")),
        says("Still here."),
    )
    terminal = start("--mode", "ask")

    terminal.paste(pasted := "把重试次数改大：\n\t第二行  有空格")
    terminal.press("Enter")
    terminal.shows("+retries = 30")
    answer(terminal, "y")
    terminal.shows("changed app.py +1 -1")
    assert server.requests[0].messages[-1]["content"].endswith(pasted)
    assert "It is 30 now." in terminal.text()

    terminal.enter("Run it.")
    answer(terminal, "y", 2)
    terminal.shows("waiting")
    terminal.press("Escape")
    terminal.shows("Interrupted.")
    wait_until(lambda: not running(project.root))

    terminal.enter("Explain.")
    terminal.shows("The first half")
    terminal.press("C-c")
    terminal.shows("Interrupted.", 2)

    terminal.enter("/undo")
    terminal.shows("restored app.py")
    assert project.read("app.py") == "retries = 3\n"
    terminal.enter("Hello?")
    terminal.shows("Still here.")
    assert "第二行" in server.requests[-1].text
    terminal.press("C-d")
    terminal.shows("restored, exit 0")


def test_keys_typed_ahead_never_answer_and_advice_reaches_the_model(project, server, start):
    server.play(calls("bash", command="touch a"))
    terminal = start("--mode", "ask")

    terminal.enter("Go.")
    wait_until(lambda: server.requests)
    terminal.press("yyy")
    answer(terminal, "t")
    terminal.enter("Use b.")
    terminal.shows("done")

    assert server.requests[-1].results == ["The user declined: Use b."]
    terminal.shows("› yyy")


def test_what_is_typed_meanwhile_arrives_at_the_next_step(project, server, start):
    server.play(calls("bash", command="until [ -e go ]; do sleep .05; done"))
    terminal = start()
    terminal.enter("First.")
    terminal.shows("⏺ bash")

    terminal.enter("Also this.")
    terminal.shows("› Also this.")
    project.write("go", "")

    assert "Also this." in wait_until(lambda: server.requests[1:])[0].text


def test_files_pictures_own_commands_history_and_the_editor(project, server, start):
    project.write("docs/说明.md", "from the file")
    project.write("shot.png", PNG)
    project.env["EDITOR"] = "sed -i s/draft/edited/"
    terminal = start()

    terminal.enter("!echo from the shell | tr a-z A-Z")
    terminal.shows("exit code 0")
    terminal.press("-l", "@shot.png draft @说")
    terminal.shows("docs/说明.md")
    terminal.press("Tab", "C-g")
    terminal.shows("edited")
    terminal.press("Enter")
    terminal.shows("done")

    assert all(
        words in server.requests[0].text for words in ("from the file", "FROM THE", "image/png", "edited")
    )
    terminal.press("C-r", "shell")
    terminal.shows("› !echo", 2)


def test_text_stays_text_and_is_printed_once_at_sixty_columns(project, server, start):
    project.env["NO_COLOR"] = "1"
    code = "\n".join(f"value_{number} = 1" for number in range(200))
    server.play(says(f"[red]plain[/red] \x1b]0;taken\x07 <b>\n```python\n{code}\n```\nThe end."))
    terminal = start(columns=60)

    terminal.enter("Show.")
    terminal.shows("tokens in")
    terminal.tmux("resize-window", "-x", "80")

    assert "[red]plain[/red]" in terminal.text() and "<b>" in terminal.text()
    assert [terminal.text().count(f"value_{number} ") for number in range(200)] == [1] * 200
    assert terminal.text().startswith("handrail ")
    assert "taken" not in terminal.tmux("display", "-p", "#{pane_title}")
    assert "\x1b[3" not in terminal.text("-e").replace("\x1b[39m", "")


def test_the_step_limit_offers_to_go_on_and_resume_has_a_picker(server, start):
    server.play(calls("list_dir"), says("All seen."))
    terminal = start("--max-steps", "1")
    terminal.enter("Look around.")
    answer(terminal, "y")
    terminal.shows("All seen.")

    terminal.enter("/clear")
    terminal.shows("A new conversation.")
    terminal.enter("/resume")
    terminal.shows("Enter opens")
    terminal.press("Enter")

    terminal.shows("All seen.", 2)
    terminal.idle()
    terminal.press("C-c", "C-c")
    terminal.shows("restored, exit 0")


def test_a_dumb_terminal_works(project, server, start):
    project.env["TERM"] = "dumb"
    terminal = start(until=">")

    terminal.enter("Hello.")
    terminal.shows("tokens in")
    terminal.enter("/quit")

    terminal.shows("restored, exit 0")
    assert "\x1b" not in terminal.text("-e")


def test_the_first_run_tries_a_key_and_saves_it_privately(project, server, start):
    project.env = {
        name: value for name, value in project.env.items() if "HANDRAIL" not in name or "HOME" in name
    }
    project.env |= {"OPENAI_BASE_URL": server.url(), "OLLAMA_HOST": server.url("ollama")}
    server.play(calls("ping", word="hello"))
    terminal = start(until="Choose")

    for reply, then in (("1", "Provider"), ("openai", "Model"), ("", "Key"), (KEY, "context")):
        terminal.enter(reply)
        terminal.shows(then)

    saved = project.state / "config.toml"
    assert KEY in saved.read_text() and saved.stat().st_mode & 0o777 == 0o600
    assert KEY not in terminal.text()


def test_a_one_shot_run_asks_and_then_waits_for_its_server(server, start):
    server.play(calls("bash", command=SERVE))
    terminal = start("--mode", "ask", "Serve it.", until="Why:")

    answer(terminal, "y")
    terminal.shows("Serving at http://localhost:")
    terminal.press("C-c")

    terminal.shows("restored, exit 0")


def test_a_command_of_one_s_own_that_wants_input_is_stopped(start):
    terminal = start()

    terminal.enter("!read -r password")

    terminal.shows("cannot get")


def test_esc_twice_picks_a_message_to_go_back_to(project, server, start):
    server.play(says("One."), calls("bash", command="echo x > a"))
    terminal = start()
    terminal.enter("First.")
    terminal.shows("tokens in")
    terminal.enter("Second.")
    terminal.shows("tokens in", 2)
    terminal.idle()

    terminal.press("Escape", "Escape")
    terminal.shows("Second.  [a +1 -0]")
    terminal.press("Enter")
    terminal.shows("Only the files")
    terminal.press("Enter")

    terminal.shows("removed a")
    terminal.shows("› Second.", 2)
    assert not (project.dir / "a").exists()


def test_what_was_queued_comes_back_to_the_input_when_the_turn_is_stopped(server, start):
    server.play(Stalls(says("Thinking\n")))
    terminal = start()
    terminal.enter("First.")
    terminal.shows("Thinking")
    terminal.enter("Also this.")

    terminal.press("Escape")

    terminal.shows("Interrupted.")
    terminal.shows("› Also this.", 2)


def test_the_first_letter_of_a_sentence_never_answers(project, server, start):
    server.play(calls("bash", command="touch a"))
    terminal = start("--mode", "ask")
    terminal.enter("Go.")

    answer(terminal, "and then")

    terminal.shows("› and then")
    answer(terminal, "n")
    terminal.shows("done")
    assert not (project.dir / "a").exists()
