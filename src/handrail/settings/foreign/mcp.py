"""The shapes in which `.mcp.json` is written."""

from typing import Any

from handrail.core.language import tr_later
from handrail.settings.foreign import Omission

TABLES = ("mcpservers", "servers")
UNKNOWN_SHAPE = tr_later('MCP servers belong in an object under "mcpServers" or "servers".')

NO_SERVER = tr_later('A server is an object with a "command" or a "url".')


def read_servers(values: dict[str, Any], source: str) -> tuple[dict[str, Any], list[Omission]]:
    """The servers in Claude Code's shape, VS Code's or a plugin's, and what else the file holds."""
    servers: dict[str, Any] = {}
    omissions = []
    for key, value in values.items():
        is_table = isinstance(value, dict)
        if is_table and key.strip().lower().replace("_", "") in TABLES:
            servers |= value
        elif is_table and isinstance(value.get("command", value.get("url")), str):
            servers[key] = value
        elif key not in ("$schema", "inputs"):  # a server that needs an input says so as it starts
            omissions.append(Omission(source, key, UNKNOWN_SHAPE, is_urgent=True))
    for name in [name for name, server in servers.items() if not isinstance(server, dict)]:
        omissions.append(Omission(source, name, NO_SERVER, is_urgent=True))
        del servers[name]
    return servers, omissions
