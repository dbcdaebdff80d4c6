import re

from playwright.sync_api import expect

from support.fakes import calls, says
from support.page import button, run_turn, say
from support.project import wait_until

NUMBERS = "".join(f"line {number}\n" for number in range(1, 41))


def turns(*commands):
    return [step for command in commands for step in (calls("bash", command=command), says("Changed."))]


def file(page, path):
    return page.get_by_role("region", name=path, exact=True)


def test_undo_and_overwriting_name_their_turn_and_happen_once(project, server, page):
    server.play(*turns("echo 1 > a", "echo 2 > b; echo 2 > c", "echo 3 > d"))
    run_turn(page, "First.")
    run_turn(page, "Second.")
    project.write("b", "mine")
    expect(button(page.locator(".receipt").last, "Undo")).to_be_visible()
    expect(button(page, "Undo")).to_have_count(1)

    button(page, "Undo").dblclick(delay=150)
    expect(page.locator(".moved")).to_contain_text("left alone b")
    page.route("**/turns", lambda route: route.abort())  # so that the offer goes stale
    expect(button(page.locator(".moved"), "Overwrite them too")).to_be_visible()
    run_turn(page, "Third.")
    button(page.locator(".moved"), "Overwrite them too").click()

    expect(page.get_by_role("alert")).to_contain_text("no longer possible")
    assert {path.name: path.read_text() for path in project.dir.iterdir()} == {
        "a": "1\n",
        "b": "mine",
        "d": "3\n",
    }
    page.unroute("**/turns")
    page.reload()
    project.write("d", "mine")
    button(page, "Undo").click()
    button(page.locator(".moved"), "Overwrite them too").dblclick(delay=150)
    expect(page.locator(".moved").last).to_contain_text("removed d")
    expect(page.locator(".moved")).to_have_count(3)
    assert project.read("a") == "1\n"


def test_every_turn_file_and_line_can_be_reached_and_the_place_is_kept(project, server, page):
    project.write("long.txt", "".join(f"old {number}\n" for number in range(20_000)))
    many = (
        "mkdir src; for n in $(seq 100 399); do echo file $n > src/$n.txt; done; sed -i s/old/new/ long.txt"
    )
    server.play(
        *turns(many),
        *(step for n in range(21) for step in (calls("write", path=f"{n}", content="x"), says("ok"))),
    )
    for number in range(22):
        run_turn(page, f"Turn {number}.")
    expect(button(page, "Undo")).to_be_enabled()
    button(page, "Changes").click()

    page.get_by_label("What to compare").select_option(label="Turn 0.")
    expect(file(page, "long.txt").get_by_text("new 0", exact=True)).to_be_in_viewport()
    page.get_by_role("navigation", name="Files").get_by_role("button", name="399.txt").click()
    expect(page.get_by_text("file 399")).to_be_in_viewport()
    file(page, "long.txt").evaluate("file => file.scrollIntoView(false)")
    expect(page.get_by_text("new 19999")).to_be_attached()
    (line := page.get_by_text("old 19900")).evaluate("line => line.scrollIntoView()")

    with page.expect_response("**/review?*"):
        page.evaluate("dispatchEvent(new Event('focus'))")
    page.get_by_label("Side by side").check()

    expect(page.locator(".diff-row", has=line)).to_contain_text("new 19900")
    expect(page.get_by_text("old 19905")).to_be_in_viewport()


def test_a_diff_is_readable_and_names_the_kind_of_change(project, server, page):
    project.write("converted", "目录\n旧的\n".encode("gbk"))
    project.write("gbk", f"这是一个用国标编码保存的说明文件\n{NUMBERS}目录\n".encode("gbk"))
    project.write("ends", "a\r\n")
    project.write("run", "a\n").chmod(0o644)
    server.play(
        *turns(
            "printf '目录\\n新的\\n' > converted; echo more >> gbk; echo a > ends; chmod 755 run;"
            " touch empty; printf '\\0\\1' > binary"
        )
    )
    run_turn(page, "Change them.")
    button(page, "Review").click()

    expect(file(page, "converted").locator(".cell code")).to_have_text(["目录", "旧的", "新的"])
    for path, words in {
        "binary": "New binary file of 2 bytes.",
        "converted": "from GBK to UTF-8",
        "empty": "New empty file.",
        "ends": "from CRLF to LF",
        "gbk": "目录",
        "run": "from 644 to 755",
    }.items():
        file(page, path).scroll_into_view_if_needed()
        expect(file(page, path)).to_contain_text(words)
    expect(file(page, "ends").locator(".cell")).to_have_count(0)


def test_a_hunk_and_a_file_are_taken_back_and_comments_are_sent(project, server, page):
    project.write("a.txt", NUMBERS)
    project.commit()
    project.write("mine.txt", "by hand\n")
    server.play(*turns("sed -i 's/^line 2$/two/; s/^line 39$/late/' a.txt"))
    run_turn(page, "Change it.")
    button(page, "Review").click()

    button(page, "Take back hunk").first.click()
    expect(file(page, "a.txt").locator(".hunk").first).to_contain_text("Taken back")
    assert project.read("a.txt") == NUMBERS.replace("line 39", "late")

    page.get_by_label("What to compare").select_option(label="Since a git ref")
    button(file(page, "mine.txt"), "Take back file").click()
    expect(file(page, "mine.txt")).to_be_hidden()
    button(page.locator(".moved").last, "Undo").click()
    expect(file(page, "mine.txt")).to_contain_text("by hand")

    button(page, "Comment on line 39").click()
    page.get_by_role("textbox", name="Comment").fill("Too vague.")
    button(page, "Send 1 comment").click()
    expect(page.locator(".bubble").last).to_contain_text(
        re.compile(r"a.txt:39\s+```\s+late\s+```\s+Too vague.")
    )
    expect(page.get_by_role("textbox", name="Comment")).to_be_hidden()
    wait_until(lambda: "Too vague." in server.requests[-1].text)


def test_attempts_stand_side_by_side_and_another_is_applied(project, server, visit):
    def attempt(request):
        return (
            says("Set.")
            if request.results
            else calls("bash", command=f"echo {request.body['model']} > value")
        )

    server.play(*[attempt] * 20)
    page = visit("--check", "grep -q right value", "--attempt-model=right", "--attempt-model=wrong")
    run_turn(page, "Set it.")
    winner, loser = page.locator(".attempt").all()
    expect(winner).to_contain_text(re.compile("Applied.*✓ grep"))
    expect(loser).to_contain_text("✗ grep")
    assert winner.bounding_box()["y"] == loser.bounding_box()["y"]

    button(loser, "Diff").click()
    expect(page.locator(".cell.added code")).to_have_text("wrong")
    button(loser, "Apply").click()

    expect(loser).to_contain_text("Applied")
    assert project.read("value") == "wrong\n"


def test_a_plan_is_edited_and_carried_out_in_a_worktree_which_is_reviewed_and_applied(
    project, server, site, page
):
    server.play(says("1. Write a."), *turns("echo copy > a"))
    button(page, "Start in a worktree").click()
    page.get_by_label("Worktree name").fill("side")
    page.keyboard.press("Enter")
    expect(page.get_by_text("In the worktree side", exact=True)).to_be_visible()
    page.get_by_label("Mode", exact=True).select_option("plan")
    expect(page.get_by_label("Mode", exact=True)).to_have_value("plan")
    run_turn(page, "Plan it.")
    button(page, "Edit the plan").click()
    page.get_by_label("Plan", exact=True).fill("1. Write a, briefly.")
    button(page, "Yes").click()
    expect(button(page, "Review")).to_be_visible()
    assert "briefly" in server.requests[1].text and not (project.dir / "a").exists()

    site.restart(page)

    expect(page.get_by_role("link", name="Plan it.")).to_contain_text("side")
    button(page, "Review").click()
    expect(file(page, "a")).to_contain_text("copy")
    button(page, "Apply to the project").click()
    wait_until((project.dir / "a").exists)
    assert project.read("a") == "copy\n"


def test_a_comment_outlasts_a_command_and_a_change_of_its_diff(project, server, page):
    project.write("a.txt", NUMBERS)
    server.play(*turns("sed -i 's/^line 2$/two/; s/^line 39$/late/' a.txt"))
    run_turn(page, "Change it.")
    refused = []
    page.on("response", lambda response: response.ok or refused.append(response.url))
    button(page, "Changes").click()
    button(page, "Comment on line 39").click()
    page.get_by_role("textbox", name="Comment").fill("Too vague.")

    say(page, "/cost")
    expect(page.locator(".output")).to_contain_text("This conversation")
    button(page, "Take back hunk").first.click()

    expect(page.locator(".cell.added code")).to_have_text(["late"])
    expect(page.get_by_role("textbox", name="Comment")).to_have_value("Too vague.")
    assert not refused


def test_a_rename_is_one_file_and_is_taken_back_with_its_name_or_by_hunk(project, server, page):
    project.write("old/a.txt", NUMBERS)
    project.write("b.txt", "just moved\n")
    server.play(*turns("mv old new; sed -i 's/^line 2$/two/' new/a.txt; mv b.txt c.txt; echo other > d.txt"))
    run_turn(page, "Rename.")
    button(page, "old/a.txt").click()
    edited, moved = file(page, "new/a.txt"), file(page, "c.txt")

    expect(edited.locator(".name")).to_contain_text(re.compile(r"old/a.txt → new/a.txt\s*Renamed\s*\+1\s*−1"))
    expect(edited.locator(".added code, .removed code")).to_have_text(["line 2", "two"])
    expect(page.locator(".file")).to_have_count(3)
    button(edited, "Take back hunk").click()
    wait_until(lambda: project.read("new/a.txt") == NUMBERS)
    expect(edited.get_by_text("Taken back")).to_be_visible()
    project.write("new/a.txt", f"{NUMBERS}mine\n")
    button(edited, "Take back file").click()
    expect(button(edited, "Take back file")).to_have_count(0)
    assert project.read("old/a.txt") == f"{NUMBERS}mine\n" and not (project.dir / "new/a.txt").exists()

    project.write("b.txt", "another\n")
    button(moved, "Take back file").click()
    expect(page.get_by_role("alert")).to_contain_text("b.txt exists")
    assert (project.read("b.txt"), project.read("c.txt")) == ("another\n", "just moved\n")
    button(page.locator(".moved").last, "Undo").click()
    wait_until(lambda: not (project.dir / "old/a.txt").exists() and (project.dir / "new/a.txt").exists())
    assert project.read("new/a.txt") == f"{NUMBERS}mine\n"


def test_a_check_lists_all_its_tests_a_part_at_a_time_and_the_journal_holds_none(project, server, visit):
    cases = "".join(f'<testcase name="case_{number}"/>' for number in range(20_000))
    project.write("given", f'<testsuite>{cases}<testcase name="later"><skipped/></testcase></testsuite>')
    server.play(*turns("echo 1 > a"))
    page = visit("--check", "cp given report.xml")
    run_turn(page, "Change it.")
    page.locator(".check summary").click()
    page.get_by_text("All 20001 tests").click()

    rows = page.locator(".all-tests li")
    expect(rows).to_have_count(501)
    expect(rows.first).to_have_text("– later")
    button(page, "Show more (19501 left)").click()
    expect(rows).to_have_count(1001)
    page.get_by_label("Filter tests").fill("CASE_19999")
    expect(rows).to_have_text(["✓ case_19999"])
    (journal,) = project.settings().project_dir.glob("conversations/*.jsonl")
    assert "case_1" not in journal.read_text()
