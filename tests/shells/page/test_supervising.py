import base64
import json
import re

from playwright.sync_api import expect

from handrail.core.events import TurnResult, TurnStarted
from handrail.core.messages import AssistantMessage, UserMessage
from handrail.project.journal import encode
from handrail.project.journals import Journals
from support.fakes import calls, says, tool_call
from support.model_server import Endless, Fails, Stalls
from support.page import box, button, paste, run_turn, say, start_another
from support.project import PNG, SERVE, wait_until

SILENT = Stalls(says(""), events=0)


def approval(page):
    return page.get_by_role("region", name="Approval")


def test_a_double_click_approves_one_call_and_a_denied_call_is_not_a_failed_one(project, server, visit):
    project.write("data/keep", "x")
    both = (tool_call("bash", command="touch a; false"), tool_call("bash", command="rm -r data"))
    server.play(AssistantMessage(tool_calls=both))
    page = visit("--mode", "ask")
    say(page, "Go.")
    expect(button(page, "Yes")).to_be_enabled()
    place = button(page, "Yes").bounding_box()

    page.mouse.click(place["x"] + 9, place["y"] + 9)
    expect(approval(page)).to_contain_text("rm -r data")
    expect(button(page, "Yes")).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(page, "No").click()

    expect(page.locator(".call.denied")).to_contain_text("You said no")
    expect(page.locator(".call.failed")).to_have_count(1)
    assert project.read("data/keep") == "x"


def test_the_keyboard_approves_advises_and_stops_and_each_card_starts_at_its_top(project, server, visit):
    long = "".join(f"line {number}\n" for number in range(200))
    server.play(calls("write", path="a", content=long), calls("write", path="b", content=long), SILENT)
    page = visit("--mode", "ask")
    say(page, "Go.")
    approval(page).get_by_text("line 199").scroll_into_view_if_needed()
    expect(button(page, "Yes")).to_be_enabled()
    button(page, "Yes").press("Enter")

    expect(approval(page)).to_contain_text("write(b)")
    expect(approval(page)).to_be_focused()
    expect(approval(page).get_by_text("line 0")).to_be_in_viewport()
    button(page, "No, with advice").press("Enter")
    expect(page.get_by_label("What to do instead")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_label("What to do instead")).to_be_hidden()
    expect(approval(page)).to_be_focused()
    button(page, "No, with advice").press("Enter")
    page.get_by_label("What to do instead").fill("Use c.")
    page.keyboard.press("Enter")
    expect(box(page)).to_be_focused()

    expect(page.get_by_text("nothing new for")).to_be_visible()
    button(page, "Stop").press("Enter")
    expect(page.locator(".receipt")).to_contain_text("Interrupted")
    expect(box(page)).to_be_focused()
    assert "Use c." in server.requests[2].results[-1]


def test_a_stopped_answer_a_queued_message_and_a_draft_outlast_a_restart(server, site, page):
    server.play(Stalls(says("Half a thought")), SILENT)
    say(page, "Think.")
    expect(page.locator(".answer")).to_have_text("Half a thought")
    button(page, "Stop").click()
    expect(page.locator(".receipt")).to_be_visible()
    say(page, "Again.")
    wait_until(lambda: server.requests[1:])
    say(page, "And this.")
    expect(page.locator(".queued")).to_contain_text("And this.")
    paste(page, PNG, "Look here")
    expect(button(page, "Remove this picture")).to_be_visible()

    site.restart(page)

    expect(page.locator(".answer")).to_have_text("Half a thought")
    expect(box(page)).to_have_value("Look here")
    button(page, "Send now").click()
    expect(page.locator(".answer").last).to_have_text("done")
    assert "And this." in server.requests[-1].text
    button(page, "Send").click()
    expect(page.locator(".said img")).to_be_visible()
    wait_until(lambda: base64.b64encode(PNG).decode() in server.requests[-1].text)


def test_a_turn_that_was_killed_shows_as_interrupted_with_its_receipt(project, server, site, page):
    server.play(calls("bash", command="echo x > made; sleep 60"))
    say(page, "Go.")
    wait_until((project.dir / "made").exists)

    site.restart(page, kill=True)

    expect(page.locator(".call.interrupted")).to_be_visible()
    expect(page.locator(".receipt")).to_contain_text(re.compile("Interrupted.*made"))
    expect(page.get_by_role("link", name="Go. Interrupted")).to_be_visible()
    button(page, "Undo").click()
    expect(page.locator(".moved")).to_contain_text("removed made")


def test_seven_tabs_work_and_show_each_conversation_s_state_and_draft(server, visit):
    server.play(Fails(400, "Bad request."), says("Fine."), SILENT, calls("write", path="a", content="x"))
    page = visit("--mode", "ask")
    for task in ("Fail.", "Finish."):
        run_turn(page, task)
        box(page).fill(f"Draft after {task}")
        start_another(page)
    expect(box(page)).to_have_value("")
    say(page, "Stall.")
    wait_until(lambda: server.requests[2:])
    tabs = [page.context.new_page() for _ in range(6)]
    for tab in tabs:
        tab.goto(page.url)

    start_another(tabs[-1])
    say(tabs[-1], "Ask.")

    states = ["Ask.Waiting for you", "Stall.Working", "Finish.Done", "Fail.Failed"]
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(states)
    expect(page).to_have_title(re.compile("Waiting for you"))
    page.get_by_role("link", name="Fail.").click()
    expect(box(page)).to_have_value("Draft after Fail.")


def test_the_view_follows_what_is_sent_and_a_table_scrolls_on_a_phone(server, page):
    row = "| internationalization | 1280 | src/components/settings/NotificationPreferences.tsx |"
    server.play(says("word\n\n" * 60), says(f"|a|b|c|\n|-|-|-|\n{row}"), says("Last answer."))
    run_turn(page, "First.")
    page.locator(".history").evaluate("box => box.scrollTop = 0")
    expect(button(page, "Go to the end")).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 700})

    run_turn(page, "line\n" * 9)
    expect(page.get_by_role("cell", name="1280")).to_be_in_viewport(ratio=1)
    assert page.locator("tbody tr").bounding_box()["height"] < 40
    assert page.locator("table").evaluate("table => table.scrollWidth > table.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    button(page, "Changes").click()
    run_turn(page, "With a pane open.")
    expect(page.get_by_text("Last answer.")).to_be_visible()
    say(page, "/nothing")
    expect(page.get_by_text("There is no command")).to_be_in_viewport()


def test_a_long_conversation_opens_at_its_end_and_its_start_can_be_reached(project, visit):
    events = [TurnStarted("t"), UserMessage("Go."), *(says(f"Step {number}.") for number in range(600))]
    path = Journals(project.settings().project_dir).new()
    path.parent.mkdir(parents=True)
    path.write_bytes(b"".join(encode(event, 1) for event in [*events, TurnResult("done")]))
    page = visit()

    page.get_by_role("link", name="Go.").click()

    expect(page.locator(".answer")).to_have_count(600)
    expect(page.get_by_text("Step 599.")).to_be_in_viewport()
    page.locator(".history").press("Home")
    expect(page.get_by_text("Step 0.")).to_be_in_viewport()


def test_a_log_follows_and_running_jobs_come_first_with_their_owner(project, server, page):
    busy = "until [ -e go ]; do sleep 0.1; done; seq 200"
    server.play(
        calls("bash", command=f"({busy}) & {SERVE}", timeout=0.5), says("Up."), calls("bash", command=SERVE)
    )
    run_turn(page, "Serve it.")
    expect(page.locator(".serving a")).to_have_attribute("href", re.compile(r"http://localhost:\d+"))
    start_another(page)
    run_turn(page, "Serve more.")
    button(page, "Jobs 2").click()

    button(page.locator(".job", has_text="Serve more."), "Stop job").click()

    expect(page.locator(".job .owner")).to_have_text(["Serve it.", "Serve more."])
    expect(page.locator(".job").last).to_contain_text("Ended")
    expect(page.locator(".serving")).to_be_hidden()
    project.write("go", "")
    expect(page.locator(".log").first).to_contain_text("199 200")
    at_end = "log => log.scrollTop > 500 && log.scrollHeight - log.scrollTop - log.clientHeight < 5"
    wait_until(lambda: page.locator(".log").first.evaluate(at_end))


def test_reasoning_opens_while_it_streams_and_offline_a_message_stays_in_the_box(server, site, page):
    chunk = json.dumps({"choices": [{"delta": {"reasoning_content": "hmm "}}]})
    server.play(Endless(f"data: {chunk}\n\n".encode(), pause=0.01))
    say(page, "Think.")

    page.get_by_text("Reasoning").click(delay=300)
    expect(page.locator(".reasoning")).to_contain_text("hmm " * 60)

    page.route("**/messages", lambda route: route.abort())
    say(page, "Are you there?")
    expect(page.get_by_role("alert")).to_contain_text("handrail cannot be reached")
    expect(box(page)).to_have_value("Are you there?")


def test_text_stays_text_and_nothing_remote_is_loaded(server, site, page):
    hostile, requests = "<img src=x onerror=alert(1)>", []
    page.on("request", lambda request: requests.append(request.url))
    server.play(
        calls("write", path=hostile, content=hostile),
        says(f"{hostile} ![pixel](http://127.0.0.1:9/p.png) [link](javascript:alert(1))", reasoning=hostile),
    )

    run_turn(page, hostile)
    page.locator(".call summary").click()
    button(page, "Review").click()

    expect(page.locator(".cell.added code")).to_have_text([hostile, hostile])
    expect(page.locator("img, a[href^=javascript]")).to_have_count(0)
    assert all(each.startswith(site.url) for each in requests)


def test_commands_and_files_are_completed_and_a_picture_is_picked(project, server, page):
    project.write("src/说明 书.md", "the manual")
    box(page).fill("/cos")
    expect(page.get_by_role("listbox")).to_contain_text("/cost")
    page.keyboard.press("Tab")
    expect(box(page)).to_have_value("/cost ")

    box(page).fill("看看@说")
    expect(page.get_by_role("listbox")).to_contain_text("说明 书.md")
    page.keyboard.press("Enter")
    box(page).dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    with page.expect_file_chooser() as picking:
        button(page, "Attach a picture").click()
    picking.value.set_files(project.write("a.png", PNG))
    expect(button(page, "Remove this picture")).to_be_visible()
    box(page).press("Enter")

    expect(page.locator(".bubble:has(img)")).to_have_text('看看@"src/说明 书.md"')
    assert "the manual" in wait_until(lambda: server.requests)[0].text


def test_a_message_is_rewound_or_forked_from(project, server, page):
    server.play(says("Hello."), calls("write", path="a", content="x"))
    run_turn(page, "First.")
    run_turn(page, "Write a.")
    origin = page.url

    button(page, "Fork").last.click()
    expect(box(page)).to_have_value("Write a.")
    expect(page.locator(".bubble")).to_have_text(["First."])
    assert page.url != origin and project.read("a") == "x"

    page.goto(origin)
    expect(page.locator(".bubble")).to_have_count(2)
    button(page, "Rewind").last.click()
    button(page, "Words and files").click()
    expect(box(page)).to_have_value("Write a.")
    expect(page.locator(".bubble")).to_have_text(["First."])
    assert not (project.dir / "a").exists()


def test_buttons_stand_for_flags_and_a_check_opens_to_its_whole_output(server, visit):
    server.play(
        *(step for name in "abc" for step in (calls("write", path=name, content="x"), says("Tried.")))
    )
    page = visit("--mode", "read-only")
    run_turn(page, "Write a.")
    button(page, "Switch to ask mode").click()
    expect(page.get_by_label("Mode", exact=True)).to_have_value("ask")
    page.get_by_label("Mode", exact=True).select_option("auto")
    expect(page.get_by_label("Mode", exact=True)).to_have_value("auto")

    run_turn(page, "Write b.")
    button(page, "Choose a check").click()
    page.get_by_placeholder("Command to run after each change").fill("seq 9000")
    page.keyboard.press("Enter")
    expect(page.get_by_text("this check runs")).to_be_visible()
    run_turn(page, "Write c.")
    page.locator(".check summary").click()

    expect(page.locator(".check pre")).to_contain_text("4499 4500 4501")
    expect(page.get_by_role("log")).not_to_contain_text("--")


def test_a_conversation_from_the_terminal_goes_on_in_chinese(project, server, visit):
    server.play(calls("bash", command="echo from the command"), says("**注意：**这是"))
    project.handrail("From the terminal.")
    project.env["LANG"] = "zh_CN.UTF-8"
    page = visit()

    page.get_by_role("link", name="From the terminal.").click()
    page.locator(".call summary").click()
    expect(page.locator(".call")).to_contain_text("[exit code 0]")
    expect(page.locator(".answer strong")).to_have_text("注意：")
    page.get_by_role("textbox", name="消息").fill("继续")
    button(page, "发送").click()

    expect(page.locator(".answer").last).to_have_text("done")


def test_tabs_share_a_draft_and_a_failed_command_or_a_rewind_gives_back_its_picture(page):
    paste(page, PNG, "/tmp is full")
    expect(button(page, "Remove this picture")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_text("There is no command")).to_be_visible()
    expect(box(page)).to_have_value("/tmp is full")
    run_turn(page, "Look.")
    expect(page.locator(".said img")).to_have_count(1)
    box(page).fill("One tab")
    other = page.context.new_page()
    other.goto(page.url)
    expect(box(other)).to_have_value("One tab")

    box(other).fill("Two tabs")
    expect(box(page)).to_have_value("Two tabs")
    button(page, "Rewind").click()
    button(page, "Only the words").click()

    for tab in (page, other):
        expect(box(tab)).to_have_value("Look.\nTwo tabs")
        expect(button(tab, "Remove this picture")).to_have_count(1)


def test_an_edited_plan_and_advice_outlast_a_reload(server, page):
    server.play(says("1. Write a."))
    say(page, "/plan Plan it.")
    button(page, "Edit the plan").click()
    page.get_by_label("Plan", exact=True).fill("1. Write b.")
    button(page, "No, with advice").click()
    page.get_by_label("What to do instead").fill("Shorter.")

    page.reload()

    expect(page.get_by_label("Plan", exact=True)).to_have_value("1. Write b.")
    expect(page.get_by_label("What to do instead")).to_have_value("Shorter.")
