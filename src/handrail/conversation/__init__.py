"""What every shell can do with a conversation."""
