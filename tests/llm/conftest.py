import pytest

from handrail import LLMClient
from support.project import KEY


@pytest.fixture
async def connect(server):
    """Makes clients of the scripted server."""
    clients = []

    def client(protocol="openai", **options):
        given = {"base_url": server.url(protocol), "protocol": protocol, "model": "scripted", "api_key": KEY}
        clients.append(LLMClient(**given | options))
        return clients[-1]

    yield client
    for each in clients:
        await each.aclose()
