"""The MCP client: servers' tools, resources, prompts and instructions."""
