"""What the agent may do, and the sandbox that holds it to that."""
