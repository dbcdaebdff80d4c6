"""What the agent knows beyond the conversation: instructions, skills, memory and MCP servers."""
