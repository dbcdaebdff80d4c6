import asyncio
import base64
import re

import httpx2
import pytest
from playwright.async_api import async_playwright, expect

from handrail import CheckRun, TurnResult
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.shells.web.routes import WebApp
from handrail.shells.web.transcript import Transcript
from support.fakes import calls, says
from support.model_server import Stalls
from support.project import PNG, SERVE, needs, wait_until

PASTE = """data => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], "a.png", {type: "image/png"}));
    document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""
expect.set_options(timeout=20_000)


@pytest.fixture
def url(project, server):
    return project.start("web", "--port", "0", "--no-open").stdout.readline().strip()


@pytest.fixture
async def page(url):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=needs("chromium"))
        page, errors = await (await browser.new_context()).new_page(), []
        page.on("pageerror", errors.append)
        await page.goto(url)
        await expect(page.get_by_label("Model")).to_have_value("scripted")
        yield page
        assert not errors


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_a_task_with_a_picture_an_approval_a_reload_a_diff_and_an_undo(project, server, page):
    project.write("app.py", "retries = 3\n")
    server.play(calls("edit", path="app.py", old_string="3", new_string="30"), says("It is **30** now."))
    await page.get_by_label("Mode", exact=True).select_option("ask")
    await page.get_by_label("Message").focus()
    await page.evaluate(PASTE, base64.b64encode(PNG).decode())
    await expect(page.get_by_alt_text("Remove this picture")).to_be_visible()

    await say(page, "Retry more.")
    await expect(page.get_by_label("Approval")).to_contain_text("retries = 30")
    await page.reload()
    second = await page.context.new_page()
    await second.goto(page.url)
    await expect(second.get_by_label("Approval")).to_be_visible()
    await button(page, "Yes").click()

    for tab in (page, second):
        await expect(tab.locator(".answer strong")).to_have_text("30")
        await expect(tab.locator(".receipt")).to_contain_text("changed app.py +1 -1")
        await expect(tab.get_by_label("Approval")).to_be_hidden()
    assert base64.b64encode(PNG).decode() in server.requests[0].text

    await button(page, "Changes").click()
    await expect(page.locator("#turns .added")).to_have_text("retries = 30")
    await page.get_by_label("Side by side").check()
    await expect(page.locator("#turns tr:has(.added):has(.removed)")).to_have_count(1)
    await button(page, "Undo").click()
    await expect(page.get_by_role("status")).to_contain_text("restored app.py")
    assert project.read("app.py") == "retries = 3\n"
    await button(page, "Redo").click()
    await expect(page.get_by_role("status")).to_contain_text("Redid")


async def test_jobs_have_links_logs_and_a_stop_and_so_does_a_turn(server, page):
    server.play(calls("bash", command=SERVE), Stalls(says("Half a thought")))
    await say(page, "Serve it.")
    await expect(page.get_by_role("log")).to_contain_text("Half a thought")

    await button(page, "Stop").click()
    await expect(page.get_by_role("log")).to_contain_text("Interrupted.")
    await button(page, "Jobs (1)").click()

    await expect(page.locator("#jobs a")).to_have_attribute("href", re.compile(r"http://localhost:\d+"))
    await expect(page.locator("#jobs pre")).to_contain_text("Serving HTTP")
    await button(page, "Stop job").click()
    await expect(page.locator("#jobs")).to_contain_text("Ended")


async def test_text_stays_text_and_nothing_remote_is_loaded(project, server, page, url):
    hostile, requests = "<img src=x onerror=alert(1)>", []
    page.on("request", lambda request: requests.append(request.url))
    server.play(
        calls("write", path=hostile, content=hostile),
        says(f"{hostile} ![pixel](http://127.0.0.1:9/p.png) [link](javascript:alert(1))"),
    )

    await say(page, hostile)
    await expect(page.locator(".receipt")).to_contain_text(hostile)
    await button(page, "Changes").click()
    await expect(page.locator("#turns .added")).to_have_text(hostile)

    await expect(page.locator("img, a[href^=javascript]")).to_have_count(0)
    assert all(each.startswith(url) for each in requests)


async def test_enter_during_composition_does_not_send(server, page):
    await page.get_by_label("Message").fill("nihao")
    await page.get_by_label("Message").dispatch_event("keydown", {"key": "Enter", "isComposing": True})

    await say(page, "你好")

    await expect(page.locator(".answer")).to_have_text("done")
    await expect(page.locator(".user")).to_have_text("你好")


async def test_a_conversation_from_the_terminal_opens_and_goes_on_at_a_phone_s_width(project, server, page):
    server.play(calls("bash", command="echo from the command"), says("word " * 300 + "x" * 300))
    project.handrail("From the terminal.")
    await page.set_viewport_size({"width": 375, "height": 700})
    await page.reload()

    await button(page, "Conversations").click()
    await page.get_by_role("link", name="From the terminal.").click()
    await page.locator(".call summary").click()
    await expect(page.locator(".call")).to_contain_text("[exit code 0]")
    await say(page, "Go on.")

    await expect(page.locator(".answer").last).to_have_text("done")
    assert await page.evaluate("document.documentElement.scrollWidth") == 375


def test_every_route_is_guarded(url):
    origin = url.rsplit("/", 2)[0]
    with httpx2.Client(trust_env=False) as client:
        for path in ("", "app.js", "conversations"):
            assert (
                "default-src 'none'"
                in client.get(url + path).raise_for_status().headers["content-security-policy"]
            )
            refused = [
                client.get(f"{origin}/{path}"),
                client.get(f"{origin}/wrong/{path}"),
                client.get(url + path, headers={"host": "rebound.invalid"}),
                client.post(url + path, headers={"origin": "http://127.0.0.1:1"}),
            ]
            assert [response.status_code for response in refused] == [403] * 4
        messages = f"{url}conversations/{client.post(url + 'conversations').json()}/messages"

        assert client.post(messages, content=b" " * 31_000_000).status_code == 413
        assert client.post(messages, content=b"{").status_code == 400
        assert client.post(messages, json={"text": "x", "images": ["AAAA"]}).status_code == 400
    assert origin.startswith("http://127.0.0.1:")


async def test_rewind_is_picked_with_buttons_and_fills_the_box(project, server, page):
    server.play(calls("write", path="a", content="x"))
    await say(page, "Write a.")
    await expect(page.locator(".receipt")).to_be_visible()

    await say(page, "/rewind")
    await page.get_by_role("button", name="Write a.  [a +1 -0]").click()
    await button(page, "Take back the words and the files").click()

    await expect(page.get_by_label("Message")).to_have_value("Write a.")
    await expect(page.get_by_role("log")).to_contain_text("removed a")
    await expect(page.locator(".user")).to_have_count(0)
    assert not (project.dir / "a").exists()


async def test_a_fork_opens_beside_its_origin_in_the_same_mode(server, page):
    await page.get_by_label("Mode", exact=True).select_option("read-only")
    await say(page, "First.")
    await expect(page.locator(".receipt")).to_be_visible()
    origin = page.url

    await say(page, "/fork Side road.")

    await expect(page.locator(".user")).to_have_text(["First.", "Side road."])
    await expect(page.get_by_label("Mode", exact=True)).to_have_value("read-only")
    await say(page, f"/resume {origin.rpartition('#')[2]}")
    await expect(page.locator(".user")).to_have_text(["First."])


def test_a_failed_check_is_never_green():
    check = CheckRun("grep ✓ report.txt", passed=False)
    (transcript := Transcript()).apply(TurnResult("checks_failed", checks=(check,)))

    assert '<li class="bad">✗ grep ✓ report.txt: failed' in transcript.render(0)


async def test_a_mode_chosen_on_the_page_outlasts_its_closing_even_against_a_flag(project, server):
    app = WebApp(project.settings(mode="auto"))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app.app("t")), base_url="http://web/t/"
    ) as client:
        base = f"conversations/{(await client.post('conversations')).json()}"
        await client.post(f"{base}/mode", json="read-only")
        await client.post(f"{base}/messages", json={"text": "Look."})
        await asyncio.to_thread(wait_until, lambda: server.requests)
        await app.close_conversations()

        server.play(calls("write", path="a", content="x"))
        await client.post(f"{base}/messages", json={"text": "Write."})
        await asyncio.to_thread(wait_until, lambda: server.requests[1:])
        await app.close_conversations()

    assert "the mode is read-only" in server.requests[1].results[-1]


@pytest.mark.parametrize("command", ["/fork", "/clear"])
async def test_the_mode_the_model_and_what_waits_go_along_to_the_next_conversation(project, server, command):
    app = WebApp(project.settings(mode="auto", model="scripted"))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app.app("t")), base_url="http://web/t/"
    ) as client:
        first = (await client.post("conversations")).json()
        for text in ("/mode read-only", "/model other", "First.", command, "Second."):
            await client.post(f"conversations/{first}/messages", json={"text": text})
        await asyncio.to_thread(wait_until, lambda: any("Second." in each.text for each in server.requests))
        await app.close_conversations()

    journals = Journals(project.settings().project_dir)
    (second,) = [Stored(journals.path(each.id)) for each in journals.list() if each.id != first]
    assert (second.started.mode, second.started.picked_model) == ("read-only", "other")
    assert second.turns[-1].text == "Second."
