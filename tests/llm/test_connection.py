import asyncio
import base64
import gzip
import json

import pytest

from handrail import ModelError, SettingsError
from handrail.llm.connection import address
from handrail.llm.handshake import early_handshake
from support.fakes import calls, says
from support.hosts import HttpProxy, with_tls
from support.model_server import Fails, ModelServer, Raw
from support.project import free_port, wait_until

REPLY = {"choices": [{"message": {"role": "assistant", "content": "你好"}, "finish_reason": "stop"}]}


@pytest.fixture
def secure(project):
    """A scripted model over HTTPS, which the project's command trusts and is pointed at."""
    server = ModelServer()
    project.env["SSL_CERT_FILE"] = str(with_tls(server, project.root, "localhost", "model.invalid"))
    project.connect(f"https://localhost:{server.server_port}/v1")
    with server:
        yield server


def test_a_task_sends_all_its_requests_on_the_connection_that_it_opened_early(project, secure):
    secure.play(calls("glob", pattern="*"), says("Nothing."))

    run = project.handrail("Look.")

    assert (run.stdout, len(secure.requests), secure.connections) == ("Nothing.\n", 2, 1)


def test_a_command_of_the_users_does_not_contact_the_provider(project, secure):
    assert (project.handrail("!echo hi").code, secure.connections) == (0, 0)


def test_a_certificate_that_is_not_trusted_gets_no_request(project, secure):
    del project.env["SSL_CERT_FILE"]

    run = project.handrail("Hi")

    assert (run.code, secure.requests, secure.connections) == (1, [], 1)
    assert "cannot be trusted" in run.stderr and "SSL_CERT_FILE" in run.stderr


def test_an_early_connection_that_the_server_has_closed_is_made_again(project, secure):
    secure.idle_seconds = 0.5
    hook = {"hooks": [{"type": "command", "command": "sleep 2"}]}
    project.write("hooks.json", json.dumps({"hooks": {"SessionStart": [hook]}}))

    run = project.handrail("--config", "hooks.json", "--retries", "0", "Hi")

    assert (run.stdout, secure.connections) == ("done\n", 2)


async def test_a_redirect_is_named_and_not_followed(server, connect):
    server.play(Fails(308, "Moved", headers={"location": "https://model.invalid/v2?key=hunter2"}))

    with pytest.raises(ModelError, match=r"redirects to https://model.invalid/v2\. The key"):
        await connect().chat("Hi")


async def test_a_proxy_that_is_down_is_named_without_its_login(connect):
    proxy = f"127.0.0.1:{free_port()}"
    environ = {"ALL_PROXY": f"http://me:hunter2@{proxy}"}

    with pytest.raises(ModelError, match=f"through the proxy at {proxy}"):
        await connect(base_url="http://model.invalid/v1", environ=environ, retries=0).chat("Hi")


async def test_a_reply_may_start_with_a_byte_order_mark(server, connect):
    server.play(Raw(f"\ufeffdata: {json.dumps(REPLY)}\n\n".encode()))

    assert (await connect(retries=0).chat("Hi")).text == "你好"


def test_a_proxy_with_a_login_carries_the_request_and_nothing_goes_around_it(project, secure):
    project.connect("https://model.invalid/v1")
    with HttpProxy(secure) as proxy:
        project.env["HTTPS_PROXY"] = f"http://me:p%40ss@127.0.0.1:{proxy.server_port}"
        run = project.handrail("Hi")

    assert (run.stdout, proxy.asked) == ("done\n", [("CONNECT", "model.invalid:443", "me:p@ss")])


async def test_a_handshake_starts_with_no_request_and_is_dropped_if_none_comes(secure):
    async with early_handshake(address(f"https://localhost:{secure.server_port}").origin):
        await asyncio.to_thread(wait_until, lambda: secure.connections)

    assert (secure.connections, secure.requests, len(asyncio.all_tasks())) == (1, [], 1)


async def test_a_handshake_that_failed_is_reported_as_any_failure_to_connect(connect):
    url = f"https://127.0.0.1:{free_port()}/v1"

    async with early_handshake(address(url).origin):
        with pytest.raises(ModelError, match=r"(?i)cannot|could not"):
            await connect(base_url=url, retries=0).chat("Hi")


async def test_a_login_and_chinese_in_the_base_url_are_sent_as_http_wants_them(server, connect):
    await connect(base_url=server.url().replace("//", "//me:p%40ss@") + "/网关 1?to=北京&a=%2F").chat("Hi")

    (request,) = server.requests
    assert request.headers["authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert request.path == "/v1/%E7%BD%91%E5%85%B3%201/chat/completions?to=%E5%8C%97%E4%BA%AC&a=%2F"


async def test_a_compressed_reply_is_unpacked_and_a_damaged_one_asked_for_again(server, connect):
    packed = {"content-encoding": "gzip"}
    server.play(
        Raw(b"not gzip", headers=packed), Raw(gzip.compress(json.dumps(REPLY).encode()), headers=packed)
    )

    assert (await connect().chat("Hi")).text == "你好"


@pytest.mark.parametrize(
    "url", ["http://a..b/v1", "http://host:99999/v1", "http://ho\x01st/v1", "ftp://host"]
)
def test_a_base_url_that_leads_nowhere_is_refused(connect, url):
    with pytest.raises(SettingsError, match="should look like"):
        connect(base_url=url)


@pytest.mark.parametrize("proxy", ["socks4://127.0.0.1:1", "http://127.0.0.1:port", "http://"])
async def test_a_proxy_that_cannot_be_used_is_named(connect, proxy):
    with pytest.raises(SettingsError, match="proxy variable"):
        await connect(base_url="http://model.invalid/v1", environ={"ALL_PROXY": proxy}).chat("Hi")


@pytest.mark.parametrize(
    "url",
    ["http://me:hunter2@host:x/v1", "me:hunter2@host", "https://me:hunter2#?@host/v1", "host/v1?key=hunter2"],
)
def test_a_refused_base_url_is_shown_without_its_secrets(connect, url):
    with pytest.raises(SettingsError, match=r"host.* should look like") as raised:
        connect(base_url=url)

    assert "hunter2" not in str(raised.value)


async def test_a_fragment_in_the_base_url_does_not_swallow_the_route(server, connect):
    await connect(base_url=f"{server.url()}#chat").chat("Hi")

    assert server.requests[0].path == "/v1/chat/completions"


async def test_a_server_that_hangs_up_in_the_handshake_is_not_said_to_time_out(connect):
    async def hang_up(reader, writer):
        await reader.read(65536)
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        with pytest.raises(ModelError, match="it closed the connection"):
            await connect(base_url=url, retries=0).chat("Hi")


async def test_a_proxy_that_wants_a_login_is_not_taken_for_the_provider_refusing(server, connect):
    server.play(Fails(407, "Proxy Authentication Required"))

    with pytest.raises(ModelError, match=r"Cannot reach .*Proxy Authentication Required"):
        await connect(retries=0).chat("Hi")


@pytest.mark.parametrize("name", ["missing.pem", "junk.pem"])
def test_a_certificate_file_that_cannot_be_read_is_named(project, name):
    project.write("junk.pem", "junk")
    project.connect(f"https://127.0.0.1:{free_port()}/v1")
    project.env["SSL_CERT_FILE"] = name

    run = project.handrail("Hi")

    assert run.code and f"SSL_CERT_FILE names {name}" in run.stderr
