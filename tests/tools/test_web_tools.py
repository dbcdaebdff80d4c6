import pytest

from handrail import Answer
from handrail.settings.project import take_dropped_rules
from support.fakes import ScriptedUser
from support.project import needs
from support.site import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


other = site


async def test_fetch_gives_markdown_in_pages(call, site):
    page = "<script>x()</script><h1>标题</h1><a href='/b'>next</a>" + "<p>words</p>" * 9000
    site.pages["/"] = (200, {"content-type": "text/html; charset=gbk"}, page.encode("gbk"))

    output = (await call("fetch", url=site.address)).output

    assert f"# 标题\n\n[next]({site.address}/b)" in output and "x()" not in output
    assert output.endswith("use start=20000.]")
    assert not (await call("fetch", url=f"{site.address}/missing")).ok
    assert not (await call("fetch", url="file:///etc/hostname")).ok


async def test_a_redirect_to_another_host_is_asked_about_again(tools_with, site, other):
    site.pages["/"] = (302, {"location": "/a"}, b"")
    site.pages["/a"] = (302, {"location": other.address}, b"")

    result = await tools_with(user := ScriptedUser(True, False))("fetch", url=site.address)

    assert (result.ok, other.visits) == (False, [])
    assert [question.detail for question in user.questions] == [site.address, other.address]


async def test_the_browser_asks_for_a_site_and_keeps_its_pages_from_others(tools_with, site, other):
    needs("chromium")
    site.pages["/"] = (
        f"<h1>Shop</h1><img src='{other.address}/pixel'><img src='/gone'><script>console.error('oops')</script>"
    )
    call = tools_with(ScriptedUser(False, True))

    assert not (await call("browser", action="open", target=site.address)).ok
    output = (await call("browser", action="open", target=site.address)).output

    assert all(words in output for words in ('heading "Shop"', "console error: oops", "HTTP 404", "blocked"))
    assert other.visits == []
    assert (await call("browser", action="screenshot")).images[0].data.startswith(b"\x89PNG")


async def test_the_browser_never_guesses_among_elements_of_one_name(call, site):
    needs("chromium")
    site.pages["/"] = "".join(
        f"<p>{item} <button onclick='this.parentNode.remove()'>Delete</button>" for item in ("milk", "eggs")
    )
    await call("browser", action="open", target=site.address)

    several, none, second = [
        (await call("browser", action="click", target=name)).output
        for name in ("Delete", "Gone!", "Delete #2")
    ]

    assert "2 elements match" in several and "Nothing on the page" in none
    assert "milk" in second and "eggs" not in second


async def test_always_on_a_click_covers_that_site_alone(tools_with, site, other):
    needs("chromium")
    site.pages["/"] = "<button>Buy</button>"
    call = tools_with(user := ScriptedUser(True, Answer(True, always=True)), mode="ask")
    await call("browser", action="open", target=site.address)

    assert [(await call("browser", action="click", target="Buy")).ok for _ in range(2)] == [True, True]
    assert len(user.questions) == 2
    assert (await call("fetch", url=other.address)).denied
    assert (await call("browser", action="open", target=other.address)).denied


async def test_a_stored_rule_for_the_whole_browser_is_dropped_and_named_once(project, tools_with, site):
    (folder := project.settings().project_dir).mkdir(parents=True)
    (folder / "choices.json").write_text('{"format": 1, "allow": ["browser", "bash(make *)"]}')

    assert (await tools_with()("browser", action="open", target=site.address)).denied
    assert [take_dropped_rules(folder), take_dropped_rules(folder)] == [["browser"], []]
    assert "bash(make *)" in (folder / "choices.json").read_text()


async def test_the_browser_selects_and_reports_dialogs_and_logs(call, site):
    needs("chromium")
    site.pages["/"] = (
        "<select aria-label=Filter><option>all<option>open</select>"
        "<button onclick=\"console.log('answer', confirm('Sure?'))\">Clear</button>"
    )
    await call("browser", action="open", target=site.address)

    selected = await call("browser", action="type", target='combobox "Filter"', text="open")
    clicked = await call("browser", action="click", target='- button "Clear"')

    assert 'option "open" [selected]' in selected.output
    assert "Sure?" in clicked.output and "console log: answer true" in clicked.output
