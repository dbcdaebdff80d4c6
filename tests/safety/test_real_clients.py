"""Real programs find the proxy from inside the sandbox."""

import pytest

from support.fakes import ScriptedUser
from support.hosts import with_tls
from support.project import needs
from support.registry import CLIENTS, Registry, trusting


@pytest.mark.parametrize(
    ("client", "scheme"), [*((client, "https") for client in CLIENTS), ("npm", "http"), ("node", "http")]
)
async def test_a_download_takes_one_question(project, tools_with, internet, client, scheme):
    if client != "pip":
        needs(client)
    # The user's own proxy, which commands cannot reach, is named in the tools' files too.
    (project.home / ".npmrc").write_text("proxy=http://127.0.0.1:1\nhttps-proxy=http://127.0.0.1:1\n")
    (project.home / ".gitconfig").write_text("[http]\nproxy = http://127.0.0.1:1\n")
    (project.home / ".pip").mkdir()
    (project.home / ".pip/pip.conf").write_text("[global]\nproxy = http://127.0.0.1:1\n")
    registry = Registry(project, 300_000)
    if scheme == "https":
        project.env |= trusting(with_tls(registry, project.dir, "registry.test"))
    internet.serve("registry.test", registry)
    call = tools_with(user := ScriptedUser(True), mode="auto")

    with registry:
        result = await call(
            "bash", command=CLIENTS[client].format(url=f"{scheme}://registry.test"), timeout=150
        )

    assert result.output.endswith("[exit code 0]"), result.output
    assert [question.always for question in user.questions] == ["host(registry.test)"]
    assert registry.payload in [file.read_bytes() for file in project.dir.rglob("payload") if file.is_file()]
