"""The proxy alone. Names come from a fake resolver, and every connection ends at a server of the test's own."""

import asyncio
import hashlib
import random

import pytest

from handrail.core.hosts import Address, Obstacle
from handrail.safety.proxy.routes import Router
from handrail.safety.proxy.server import Proxy
from support.hosts import HttpProxy, Internet, SocksProxy, with_tls
from support.loopback import Loopback, QuietHandler
from support.site import Site


@pytest.fixture
def internet():
    return Internet()


@pytest.fixture
def site(internet):
    with Site() as site:
        site.pages["/"] = "the page"
        internet.serve("one.test", site)
        yield site


@pytest.fixture
async def proxy_with(internet):
    """Makes a proxy that admits every host but `refused.test`."""
    made = []

    async def admit(address):
        return Obstacle("unattended", address.whole) if address.name == "refused.test" else address

    def make(**environ):
        router, obstacles = Router(environ, True, internet.resolve, internet.dial), []
        made.append(proxy := Proxy(admit, obstacles.append, router))
        proxy.obstacles = obstacles
        return proxy

    yield make
    for proxy in made:
        proxy.close()


async def curl(proxy, *arguments):
    process = await asyncio.create_subprocess_exec(
        "curl", "-qsS", "-x", proxy.url, "--noproxy", "", *arguments, stdout=-1, stderr=-2
    )
    return (await process.communicate())[0].decode()


async def raw(proxy, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(request.encode())
    writer.write_eof()
    reply = await reader.read()
    writer.close()
    return reply.decode()


class Echo(QuietHandler):
    """Keeps connections alive, and answers with its port and what it got."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers["transfer-encoding"] and (size := int(self.rfile.readline().strip() or b"1", 16)):
            body += self.rfile.read(size + 2)[:-2]
        if self.headers["transfer-encoding"]:
            self.rfile.readline()
        digest = hashlib.md5(body).hexdigest()
        reply = f"{self.server.server_port} {self.headers['host']} {self.path} {digest}\n".encode()
        self.send_response(200)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST


async def test_each_request_on_a_kept_connection_goes_to_its_own_host(proxy_with, internet):
    with Loopback(Echo) as one, Loopback(Echo) as two:
        internet.serve("one.test", one)
        internet.serve("two.test", two)
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy_with().port)
        replies = []
        for url in ("one.test/a?b=c", "one.test", "TWO.test.:81/b", "refused.test/"):
            writer.write(f"GET http://{url} HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\n")
            replies.append((await reader.readline()).decode())
        writer.close()

    assert [reply.split()[:3] for reply in replies[:3]] == [
        [str(one.server_port), "one.test", "/a?b=c"],
        [str(one.server_port), "one.test", "/"],
        [str(two.server_port), "two.test:81", "/b"],
    ]
    assert "--allow 'host(refused.test)'" in replies[3] and len(internet.dialled) == 2


@pytest.mark.parametrize("how", [[], ["-H", "Transfer-Encoding: chunked"], ["-p"]])
async def test_large_bodies_arrive_whole_both_ways(proxy_with, internet, site, tmp_path, how):
    (tmp_path / "up").write_bytes(data := random.Random(1).randbytes(5_000_000))
    site.pages["/big"] = (200, {}, data)
    with Loopback(Echo) as echo:
        internet.serve("echo.test", echo)
        sent = await curl(proxy_with(), *how, "--data-binary", f"@{tmp_path}/up", "http://echo.test/")
    await curl(proxy_with(), *how, "-o", tmp_path / "down", "http://one.test/big")

    assert hashlib.md5(data).hexdigest() in sent and (tmp_path / "down").read_bytes() == data


@pytest.mark.parametrize(
    "addresses",
    [
        ["127.0.0.1"],
        ["127.8.9.1"],
        ["::1"],
        ["::ffff:127.0.0.1"],
        ["169.254.1.1"],
        ["fe80::1%eth0"],
        ["100.100.100.200"],
        ["192.0.2.1", "127.0.0.1"],
    ],
)
@pytest.mark.parametrize("environ", [{}, {"all_proxy": "http://users-proxy.test:3128"}])
async def test_an_allowed_name_never_leads_inward(proxy_with, internet, addresses, environ):
    internet.names = {"inward.test": addresses, "users-proxy.test": ["192.0.2.9"]}
    proxy = proxy_with(**environ)

    replies = [await curl(proxy, *how, "http://inward.test/") for how in (["-i"], ["-p"])]

    assert all("403" in reply for reply in replies) and internet.dialled == []
    assert {obstacle.cause for obstacle in proxy.obstacles} == {"address"}


async def test_a_name_with_no_address_is_refused_unless_the_users_proxy_looks_it_up(
    proxy_with, internet, site
):
    internet.names["filtered.test"] = ["0.0.0.0"]
    assert "loopback" in await curl(proxy_with(), "http://filtered.test/") and internet.dialled == []
    with HttpProxy(site) as users:
        assert await curl(proxy_with(http_proxy=users.address), "http://filtered.test/") == "the page"


async def test_a_fake_address_is_reached_by_name_only(proxy_with, internet, site):
    internet.serve("clash.test", site, "198.18.0.7")

    assert await curl(proxy_with(), "http://clash.test/") == "the page"
    assert "403" in await curl(proxy_with(), "-i", "http://198.18.0.7/")
    assert internet.dialled == ["198.18.0.7"]


async def test_the_next_address_is_tried_and_a_dead_host_is_not_called_refused(proxy_with, internet, site):
    internet.names["one.test"].insert(0, "2001:db8::1")
    proxy = proxy_with()

    assert await curl(proxy, "http://one.test/") == "the page"
    assert "502" in await curl(proxy, "https://unknown.test/")
    assert proxy.obstacles == [
        Obstacle("unreachable", Address("unknown.test", 443), "Name or service not known")
    ]


async def test_it_chains_to_an_http_proxy_with_its_login_and_honours_no_proxy(proxy_with, site):
    with HttpProxy(site) as users:
        url = users.address.replace("//", "//me:p%40ss@")
        proxy = proxy_with(HTTP_PROXY=url, https_proxy=url, NO_PROXY="10.0.0.0/8, *.one.test, 192.0.2.0/24")
        for arguments in (["far.test"], ["-p", "far.test:443"], ["one.test"], ["192.0.2.1"]):
            assert await curl(proxy, *arguments) == "the page"

    assert users.asked == [("GET", "http://far.test/", "me:p@ss"), ("CONNECT", "far.test:443", "me:p@ss")]


async def test_it_chains_to_a_proxy_that_speaks_tls(proxy_with, site, tmp_path, monkeypatch):
    users = HttpProxy(site)
    monkeypatch.setenv("SSL_CERT_FILE", str(with_tls(users, tmp_path, "localhost")))
    with users:
        proxy = proxy_with(all_proxy=f"https://localhost:{users.server_port}")
        assert await curl(proxy, "http://far.test/") == "the page"


@pytest.mark.parametrize("scheme", ["socks", "socks5", "socks5h"])
async def test_it_chains_to_a_socks_proxy_by_name(proxy_with, site, scheme):
    with SocksProxy(site) as users:
        proxy = proxy_with(ALL_PROXY=f"{scheme}://127.0.0.1:{users.server_port}/")
        assert [await curl(proxy, *how, "http://far.test:81/") for how in ([], ["-p"])] == ["the page"] * 2

    assert users.asked == [("far.test", 81)] * 2


async def test_a_broken_proxy_variable_is_named_without_its_password(proxy_with):
    dead = await curl(proxy_with(http_proxy="http://me:hunter2@gone.test:3128"), "http://far.test/")
    odd = await curl(proxy_with(http_proxy="ftp://me:hunter2@gone.test"), "http://far.test/")

    assert "proxy at gone.test:3128" in dead and "should look like" in odd and "hunter2" not in dead + odd


@pytest.mark.parametrize(
    "line",
    [
        "GET /",
        "GET ftp://one.test/",
        "CONNECT *.test:443",
        "CONNECT a)'b:443",
        "CONNECT one.test:99999",
        "\x16",
    ],
)
async def test_what_is_no_proxy_request_gets_an_error(proxy_with, internet, line):
    assert (await raw(proxy_with(), f"{line} HTTP/1.0\r\n\r\n")).startswith("HTTP/1.1 400")
    assert internet.dialled == []


@pytest.mark.parametrize(
    ("pattern", "address", "is_covered"),
    [
        ("Example.COM.", "example.com:443", True),
        ("example.com", "a.example.com:443", False),
        ("example.com", "example-com:443", False),
        ("*.example.com", "a.b.example.com:80", True),
        ("*.example.com", "badexample.com:80", False),
        ("example.com:443", "example.com:22", False),
        ("例子.测试", "xn--fsqu00a.xn--0zwm56d:80", True),
        ("192.0.2.1", "3221225985:80", True),
        ("localhost:80", "[::1]:80", True),
        ("localhost:80", "127.1:81", False),
        ("*", "0x7f.1:80", False),
        ("*", "app.localhost:80", False),
    ],
)
def test_a_rule_covers_a_host_however_it_is_spelled(pattern, address, is_covered):
    assert Address.parse(pattern).covers(Address.parse(address)) == is_covered
