"""Whether this machine and these settings are ready for work."""

import contextlib
import re
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from handrail.core.errors import HandrailError, ModelError
from handrail.core.language import tr, tr_both, tr_later
from handrail.core.registry import ToolRegistry
from handrail.core.text import printable
from handrail.knowledge.inventory import Inventory
from handrail.llm.client import LLMClient
from handrail.safety.environment import own_program
from handrail.safety.sandbox import Sandbox
from handrail.safety.sandbox.obstacles import obstacles
from handrail.safety.secrets import redactor_for
from handrail.settings.table import Settings
from handrail.settings.values import table
from handrail.text.columns import padded
from handrail.text.privacy import trust_warnings
from handrail.text.sandbox import bubblewrap_steps
from handrail.workspace.workspace import Workspace

REMEDIES = {
    "git": tr_later("Install git; without it there is no undo."),
    "rg": tr_later("Install your system's ripgrep package; without it the model cannot search."),
}
TRIAL_SECONDS = 20


class Finding(NamedTuple):
    ok: bool
    text: str


def settings_in_force(settings: Settings) -> Iterator[str]:
    yield f"{padded(tr('workspace'), 9)} {settings.workdir}"
    yield f"{padded(tr('config'), 9)} {settings.config_dir / 'config.toml'}"
    yield f"{padded(tr('state'), 9)} {settings.home}\n"
    for name in table():
        value = getattr(settings, name)
        if name == "api_key":
            shown = masked(value)
        elif name in ("headers", "providers", "mcp_servers", "hooks"):
            shown = f"[{', '.join(value)}]"  # their values hold keys
        else:
            shown = re.sub(r"//[^/@]*@", "//…@", msgspec.json.encode(value, enc_hook=str).decode())
        origin = settings.origins.get(name, "")
        if origin or value:
            yield f"{name} = {shown}  ({tr('flag') if origin == 'options' else origin or tr('default')})"
    yield from map(str, trust_warnings(settings.untrusted))
    yield from _set_up(settings)


def _set_up(settings: Settings) -> Iterator[str]:
    inventory, redact = Inventory(settings), redactor_for(settings)
    redact.refresh()
    for title, found in ((tr("Taken over:"), inventory.taken()), (tr("Not used:"), inventory.left())):
        if lines := [f"  {printable(redact(line))}" for line in found]:
            yield "\n".join(["", title, *lines])


def masked(key: str) -> str:
    if not key:
        return "none"
    return f"…{key[-4:]}" if len(key) >= 20 else "…"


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
            tr_both(
                "{name} answered, but made no tool call. Try --protocol text, or another model.",
                name=llm.name,
            )
        )
    endpoint = llm.endpoint
    facts = [endpoint.protocol, tr("window {tokens:,}", tokens=endpoint.window)]
    if endpoint.key:
        facts.append(tr("key {key} from {source}", key=masked(endpoint.key), source=endpoint.key_source))
    return tr(
        "{model} at {host} made a tool call ({facts})",
        model=llm.name,
        host=endpoint.host,
        facts=tr(", ").join(facts),
    )


def _describe_sandbox(sandbox: Sandbox, settings: Settings) -> Finding:
    reason = sandbox.fallback_reason
    if settings.sandbox == "none":
        return Finding(True, tr("sandbox: none ({reason})", reason=reason))
    if sandbox.name == "none":
        return Finding(False, tr("sandbox: none ({reason}).", reason=reason) + _steps_to_bubblewrap(settings))
    text = tr("; ").join([tr("sandbox: {name}", name=sandbox.name), *map(tr, sandbox.gaps)])
    if reason:
        text = tr("{finding}. For a full one, mend this: {reason}.", finding=text, reason=reason)
        text += _steps_to_bubblewrap(settings)
    return Finding(True, text)


def _steps_to_bubblewrap(settings: Settings) -> str:
    if sys.platform != "linux":
        return ""
    bwrap = own_program("bwrap", settings) or Path("/usr/bin/bwrap")
    return "".join(f"\n    {step}" for step in bubblewrap_steps(obstacles(settings), bwrap.resolve()))


async def _try_command(workspace: Workspace, folder: Path) -> Finding:
    """Run one command as the model's are run: through the keeper, in the sandbox and its network."""
    grant = workspace.gate.standing_grant()
    try:
        job = await workspace.jobs.run("echo $((6 * 7))", folder, grant, TRIAL_SECONDS)
    except (HandrailError, OSError) as error:
        return Finding(False, tr("commands: {error}", error=error))
    code, output = job.shell_code, job.output.everything() or tr("nothing")
    if code == 0 and "42" in output.split():
        if grant.sandboxed and workspace.sandbox.name != "none":
            return Finding(True, tr("commands: one ran in the sandbox"))
        return Finding(True, tr("commands: one ran with no sandbox"))
    if code is None:
        text = tr_later("commands: `echo` did not end in {seconds} s, and printed: {output}")
    else:
        text = tr_later("commands: `echo` ended with exit code {code}, and printed: {output}")
    return Finding(False, tr(text, seconds=TRIAL_SECONDS, code=code, output=output))


async def examine(settings: Settings) -> AsyncIterator[Finding]:
    for program, remedy in REMEDIES.items():
        path = own_program(program, settings)
        yield Finding(bool(path), f"{program}: {path or tr('not found. {remedy}', remedy=tr(remedy))}")
    try:
        workspace = Workspace(msgspec.structs.replace(settings, keep_jobs=False))
    except HandrailError as error:
        yield Finding(False, tr("sandbox: {name}", name=error) + _steps_to_bubblewrap(settings))
    else:
        async with contextlib.aclosing(workspace.jobs):
            yield _describe_sandbox(workspace.sandbox, settings)
            yield await _try_command(workspace, settings.workdir)
    try:
        yield Finding(True, tr("model: {value}", value=await try_model(settings)))
    except HandrailError as error:
        yield Finding(False, tr("model: {error}", error=error))
