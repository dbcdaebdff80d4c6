"""Asking a provider which models it has."""

import asyncio
import re
from collections.abc import Mapping

from handrail.llm.endpoint import Endpoint
from handrail.llm.http import open_client
from handrail.llm.protocols import wire_for

SECONDS = 4
ROUTES = {"anthropic": "/v1/models", "ollama": "/api/tags"}
NOT_FOR_CHAT = r"embed|rerank|whisper|\btts\b|transcribe|realtime|moderation|dall-e|gpt-image|imagen"


async def list_models(endpoint: Endpoint, environ: Mapping[str, str]) -> list[str]:
    """The names of the chat models at the endpoint. Empty if it does not say, as many gateways do not."""
    import httpx2

    url = endpoint.url_of(ROUTES.get(endpoint.protocol, "/models"))
    if endpoint.protocol == "anthropic" and "?" not in url:
        url += "?limit=1000"
    headers = wire_for(endpoint).headers()
    try:
        async with asyncio.timeout(SECONDS), open_client(url, environ, SECONDS) as client:
            body = (await client.get(url, headers=headers)).json()
        if endpoint.protocol == "ollama":
            names = [model["name"] for model in body["models"]]
        else:
            names = [model["id"] for model in body["data"]]
        return [name for name in names if _is_chat_model(name)]
    except (httpx2.HTTPError, TimeoutError, ValueError, KeyError, TypeError):
        return []


def _is_chat_model(name: str) -> bool:
    is_one_word = re.fullmatch(r"\S+", name) and name.isprintable()
    return bool(is_one_word) and not re.search(NOT_FOR_CHAT, name, re.IGNORECASE)
