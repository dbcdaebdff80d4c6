"""The MCP client: servers' tools, resources, prompts and instructions."""

from handrail.tools.mcp.offer import McpTools

__all__ = ["McpTools"]
