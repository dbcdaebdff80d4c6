"""The page's server, without a browser. The page itself is tested in `page/`."""

import asyncio
import re
import socket

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from handrail import CheckRun, TurnResult
from handrail.project.journals import Journals
from handrail.project.stored import Stored
from handrail.shells.web import html
from handrail.shells.web.hub import Hub
from handrail.shells.web.routes import web_app
from handrail.shells.web.transcript import Transcript
from support.fakes import calls, submit
from support.project import needs, wait_until


@pytest.fixture
def url(project, server):
    return project.start("web", "--port", "0", "--no-open").stdout.readline().strip()


def test_every_route_is_guarded(url):
    origin = url.rsplit("/", 2)[0]
    with httpx2.Client(trust_env=False) as client:
        for path in ("", "app.js", "settings"):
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
        messages = f"{url}conversations/{client.post(url + 'conversations', json={}).json()}/messages"

        assert client.post(messages, content=b" " * 31_000_000).status_code == 413
        assert client.post(messages, content=b"{").status_code == 400
        assert client.post(messages, json={"text": "x", "images": ["AAAA"]}).status_code == 400
    assert origin.startswith("http://127.0.0.1:")


def test_frames_go_only_to_the_page_itself(url):
    id = httpx2.post(url + "conversations", trust_env=False).json()
    origin, token, _ = url.rsplit("/", 2)
    frames = f"{url}conversations/{id}/frames".replace("http", "ws", 1)

    with connect(frames, origin=origin, proxy=None) as opened:
        assert '"model":"scripted"' in opened.recv()
    for address, site in ((frames, "http://127.0.0.1:1"), (frames.replace(token, "wrong"), origin)):
        with pytest.raises(InvalidStatus, match="403"), connect(address, origin=site, proxy=None):
            pass


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("打开http://localhost:5173/，然后刷新。", ["http://localhost:5173/"]),
        ("See (https://a.invalid/x_y_(z)?q=1&r=2).", ["https://a.invalid/x_y_(z)?q=1&amp;r=2"]),
        ("[http://a.invalid/](http://b.invalid/)", ["http://b.invalid/"]),
        ('http://a.invalid/"onclick="x', ["http://a.invalid/"]),
        ("javascript:alert(1) and a bare http:// too", []),
        ("[a.py](src/a.py) and [b.py](/src/b.py:3)", []),
    ],
)
def test_a_bare_address_is_a_link_and_ends_where_it_should(text, links):
    assert re.findall(r'href="([^"]*)"', html.markdown(text)) == links


def test_a_failed_check_is_never_green():
    check = CheckRun("grep ✓ report.txt", passed=False)
    (transcript := Transcript()).apply(TurnResult("checks_failed", checks=(check,)))

    assert transcript.items[0].view()["checks"] == [[{"html": "✗ grep ✓ report.txt: failed", "tone": "bad"}]]


async def test_a_mode_chosen_on_the_page_outlasts_its_closing_even_against_a_flag(project, server):
    hub = Hub(project.settings(mode="auto"))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(web_app(hub, "t")), base_url="http://web/t/"
    ) as client:
        base = f"conversations/{(await client.post('conversations', json={})).json()}"
        await client.post(f"{base}/mode", json="read-only")
        await client.post(f"{base}/messages", json={"text": "Look."})
        await asyncio.to_thread(wait_until, lambda: server.requests)
        await hub.close_conversations()

        server.play(calls("write", path="a", content="x"))
        await client.post(f"{base}/messages", json={"text": "Write."})
        await asyncio.to_thread(wait_until, lambda: server.requests[1:])
        await hub.close_conversations()

    assert "the mode is read-only" in server.requests[1].results[-1]


async def test_what_was_set_on_the_page_outlasts_its_closing_and_only_the_careful_part_a_restart(
    project, server
):
    hub = Hub(project.settings())
    shown = hub.start(hub.settings)
    await submit(shown.conversation, "Hello.", "/set network on", "/set max_steps 7")
    await hub.close_conversations()

    found = []
    for each in (hub, hub, Hub(project.settings())):
        settings = each.find(shown.id).conversation.settings
        found.append((settings.network, settings.max_steps))
        await each.close_conversations()

    assert found == [(True, 7), (True, 7), (False, 7)]


@pytest.mark.parametrize("command", ["/fork", "/clear"])
async def test_the_mode_the_model_and_what_waits_go_along_to_the_next_conversation(project, server, command):
    hub = Hub(project.settings(mode="auto", model="scripted"))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(web_app(hub, "t")), base_url="http://web/t/"
    ) as client:
        first = (await client.post("conversations", json={})).json()
        for text in ("/mode read-only", "/model other", "First.", command, "Second."):
            await client.post(f"conversations/{first}/messages", json={"text": text})
        await asyncio.to_thread(wait_until, lambda: any("Second." in each.text for each in server.requests))
        await hub.close_conversations()

    journals = Journals(project.settings().project_dir)
    (second,) = [Stored(journals.path(each.id)) for each in journals.list() if each.id != first]
    assert (second.started.mode, second.started.picked_model) == ("read-only", "other")
    assert second.turns[-1].text == "Second."


async def test_a_link_in_a_job_s_log_leads_to_the_job_even_where_its_port_is_taken(project, server):
    needs("bwrap")
    project.write("page.txt", "from the copy")
    hub = Hub(project.settings(mode="auto"))
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(web_app(hub, "t")), base_url="http://web/t/"
    ) as client:
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            command = f"echo http://localhost:{port}/page.txt; python3 -m http.server -b 127.0.0.1 {port}"
            server.play(calls("bash", command=command))
            base = f"conversations/{(await client.post('conversations', json={'worktree': 'side'})).json()}"
            await client.post(f"{base}/messages", json={"text": "Serve."})
            await asyncio.to_thread(wait_until, lambda: server.requests[1:])
            link = re.findall(r'href="([^"]*)"', (await client.get(f"{base}/jobs/1")).json())[0]
            page = await asyncio.to_thread(httpx2.get, link, trust_env=False)
        await hub.close_conversations()

    assert page.text == "from the copy"
