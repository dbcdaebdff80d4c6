import pytest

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
