"""What the agent knows beyond the conversation: instructions, skills and memory."""
