"""Whether this machine and these settings are ready for work."""

import re
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

import msgspec

from handrail.core.errors import HandrailError, ModelError
from handrail.core.text import printable
from handrail.core.tools import ToolRegistry
from handrail.llm.client import LLMClient
from handrail.llm.endpoint import resolve
from handrail.llm.http import open_client
from handrail.safety.boundary import Boundary
from handrail.safety.environment import own_program
from handrail.safety.sandbox import choose_sandbox
from handrail.settings.table import Settings
from handrail.settings.values import table

REMEDIES = {
    "git": "Install git; without it there is no undo.",
    "rg": "Install ripgrep, or reinstall handrail, which ships it.",
}


class Finding(NamedTuple):
    ok: bool
    text: str


def settings_in_force(settings: Settings) -> Iterator[str]:
    yield f"workspace {settings.workdir}\nconfig    {settings.config_dir / 'config.toml'}\nstate     {settings.home}\n"
    for name in table():
        value = getattr(settings, name)
        if name == "api_key":
            shown = masked(value)
        elif name in ("headers", "providers", "mcp_servers"):
            shown = f"[{', '.join(value)}]"  # their values hold keys
        else:
            shown = re.sub(r"//[^/@]*@", "//…@", msgspec.json.encode(value, enc_hook=str).decode())
        origin = settings.origins.get(name, "default").replace("options", "flag")
        if origin != "default" or value:
            yield f"{name} = {shown}  ({origin})"
    if settings.untrusted:
        yield f"Ignored until `handrail trust`: {', '.join(settings.untrusted)}"


def masked(key: str) -> str:
    return "none" if not key else f"…{key[-4:]}" if len(key) >= 20 else "…"


async def try_model(settings: Settings) -> str:
    """Have the model make one real tool call. Raises `HandrailError` if it does not."""

    def ping(word: str) -> None:
        """Send a word."""

    tools = ToolRegistry()
    tools.register(ping)
    llm = LLMClient(
        msgspec.structs.replace(settings, retries=0, stall_timeout=min(settings.stall_timeout, 120))
    )
    try:
        reply = await llm.chat("Call the ping tool with the word hello.", tools.to_schemas())
    finally:
        await llm.aclose()
    if not any(call.name == "ping" for call in reply.tool_calls):
        raise ModelError(
            f"{llm.name} answered, but made no tool call. Try --protocol text, or another model."
        )
    endpoint = llm.endpoint
    key = f", key {masked(endpoint.key)} from {endpoint.key_source}" if endpoint.key else ""
    return f"{llm.name} at {endpoint.host} made a tool call ({endpoint.protocol}, window {endpoint.window:,}{key})"


async def ollama_models(settings: Settings) -> list[str]:
    """The models of the Ollama that runs here, if one does."""
    import httpx2

    url = resolve(msgspec.structs.replace(settings, model="ollama/any")).base_url + "/api/tags"
    try:
        async with open_client(url, settings.environ, 2) as client:
            return [printable(model["name"]) for model in (await client.get(url)).json()["models"]]
    except (httpx2.HTTPError, ValueError, KeyError, TypeError):
        return []


async def examine(settings: Settings) -> AsyncIterator[Finding]:
    for program, remedy in REMEDIES.items():
        path = own_program(program, settings)
        yield Finding(bool(path), f"{program}: {path or f'not found. {remedy}'}")
    sandbox = choose_sandbox(msgspec.structs.replace(settings, sandbox="auto"), Boundary(settings))
    if sandbox.name == "none":
        yield Finding(
            False, f"sandbox: none ({sandbox.passed_over}). Install bubblewrap and allow user namespaces."
        )
    else:
        better = f". For a full one, mend this: {sandbox.passed_over}." * bool(sandbox.passed_over)
        yield Finding(True, "; ".join([f"sandbox: {sandbox.name}", *sandbox.gaps]) + better)
    try:
        yield Finding(True, f"model: {await try_model(settings)}")
    except HandrailError as error:
        yield Finding(False, f"model: {error}")
